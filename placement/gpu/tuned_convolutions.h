#pragma once

#include <map>
#include <string>

#include "graph/passes/rewriting.h"
#include "kernels/portable/convolution.h"

namespace octavo {

// An operand that a tuned kernel is to do without.
ValueId AbsentInput(StepGraph& step, DType dtype);
ValueId AbsentOutput(StepGraph& step, DType dtype);

// Emits a tuned kernel that ends in a GradientOperands. Either of `addend` and `mask` may be kNone.
void EmitGradient(StepGraph& step, const std::string& op, Values inputs, ValueId addend,
                  ValueId mask, ValueId dx, const Attributes& attributes = {});

// Emits the tuned forms of an integer convolution's three passes, with the kernels that align their
// operands. Each function returns false, and emits nothing, if the node has no tuned form.
class TunedConvolutions {
 public:
  TunedConvolutions(StepGraph& step, Rewriting& old) : step_(step), old_(old) {}

  bool Accumulators(const Node& node);
  bool InputGradient(const Node& node);
  // It adds to the fixed-point sums itself, and so takes over the `accumulate` that follows.
  bool WeightGradient(const Node& node);

 private:
  // An input whose pixels are whole vectors, and the window that slides over that.
  struct AlignedInput {
    ValueId x;
    Window window;
  };

  AlignedInput AlignInput(ValueId x, ValueId qparams, const ConvShape& shape);
  // A gradient whose channels are whole vectors.
  ValueId AlignGradient(ValueId dy);
  // Emit, unless an equal node is there already.
  ValueId EmitOnce(const std::string& op, const Values& inputs, const TensorType& output,
                   const Attributes& attributes = {});

  StepGraph& step_;
  Rewriting& old_;
  std::map<std::pair<Values, std::string>, ValueId> emitted_;
};

}  // namespace octavo
