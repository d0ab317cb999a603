// What an op is: its shape, its float kernels, its place in the integer model, and the gradients
// of its kernels. Each file in ops/ holds all of that for a family of ops.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/ir/model_graph.h"
#include "graph/ir/step_graph.h"
#include "graph/ops/attributes.h"
#include "kernels/portable/quant_params.h"

namespace octavo {

// Whose integer kernels are followed.
enum class Arithmetic { kLiteRt, kXnnpack, kMicro, kOnnx };

// The step graph that a model's ops are being turned into.
struct Lowering {
  StepGraph& graph;
  bool dropout = false;
  // Whether a batch norm takes its statistics from the micro-batch, and records them. It is given
  // the name of the layer's count of updates. If empty, none does.
  std::function<bool(const std::string&)> live_statistics;
  // These are for the ops that read no activation, which would tell them.
  int64_t samples = 1;
  DType dtype = DType::kFloat32;
  Arithmetic arithmetic = Arithmetic::kLiteRt;

  bool is_for_xnnpack() const { return arithmetic == Arithmetic::kXnnpack; }
  // The name of a kernel's own form, such as "tanh_table:micro", if it has one for this arithmetic.
  std::string NameOf(const std::string& kernel) const;
};

// y = x * factor + shift, per channel. The factor may be kNone.
struct Affine {
  ValueId factor, shift;
};

// Accumulators, and the MultiplierTable that takes them to the output's scale.
struct Accumulators {
  ValueId accumulators, multipliers;
  bool in_float = false;  // Whether the table holds float32 factors.
};

enum class QuantRule {
  kWeighted,     // A convolution of inputs x and w, under the node's attributes.
  kAccumulated,  // Adds quantized values in int32; see OpDef::accumulators.
  kAffine,       // Folds into the weights before it; see OpDef::affine.
  kClamp,        // Folds into the requantization before it, by its attributes `low` and `high`.
  kSameQParams,  // OpDef::lower also takes quantized values, and keeps their scale and zero point.
  kMapped,       // Has an integer kernel (OpDef::integer), or a decomposition into ops that do.
  kStored,       // Its values are those of its last input, which is quantized like an activation.
  kFloatOnly,    // Has no integer form.
  kOnRegions,    // Works on real values in every model: see regions.h.
};

// The inputs of batch_norm, and up to kFactor those of affine.
enum BatchNormInput { kFactor = 1, kShift, kRunningMean, kRunningVariance, kUpdates };

// Of a quantized activation that is stored in that type.
inline WidthAttrs WidthOf(DType storage) { return {storage == DType::kInt16 ? 16 : 8}; }

// The type of the table that rescales accumulators of that shape.
TensorType MultipliersFor(const Shape& output);

// An input of an op that is the same for every sample.
struct FixedInput {
  enum Kind {
    kWeights,     // The op's shape rule checks them.
    kPerChannel,  // A learned float32 value for each channel of the first input.
    kStatistic,   // The same, but not learned.
    kCounter,     // One int64 value.
  };
  const char* name;  // The end of its tensor's name, as in PyTorch.
  Kind kind = kPerChannel;
  float initial = 0;
};

// The output of an op's own integer kernel, with any weights that it has quantized and their scale.
// A table that the export must hold counts as weights.
struct IntegerResult {
  ValueId output, weights = kNone, scale = kNone;
};

// Hooks that take a graph and a node find the node's inputs in that graph.
struct OpDef {
  static constexpr int kAnyNumber = -1;

  // The inputs are so many activations, and then the fixed ones.
  int activations = 1;
  std::vector<FixedInput> fixed;
  std::vector<std::string> attributes;
  // The shape of the one output, or what is wrong with the inputs or attributes and how to fix it.
  absl::StatusOr<Shape> (*shape)(const Graph&, const Node&);
  // Emits the op's kernels. If null, there is one, named like the op.
  ValueId (*lower)(Lowering&, const Node&, const TensorType& output) = nullptr;
  QuantRule quant;
  Affine (*affine)(StepGraph&, const Node&) = nullptr;
  Accumulators (*accumulators)(Lowering&, const Node&, const Shape& output,
                               ValueId output_qparams) = nullptr;
  // For a weighted op that is no plain convolution: emits the inputs of the one that it equals.
  Node (*as_conv)(StepGraph&, const Node&) = nullptr;
  // Emits the quantized output. Its gradient is that of the float op on the same inputs.
  IntegerResult (*integer)(Lowering&, const Node&, ValueId output_qparams) = nullptr;
  // For a target that lacks the op: adds other ops with the same result, and returns their output.
  ValueId (*decompose)(ModelGraph&, const Node&) = nullptr;
  // The same for a layer that has 16 bits, in place of the target's choice.
  ValueId (*decompose_in_int16)(ModelGraph&, const Node&) = nullptr;
  std::optional<QuantParams> fixed_qparams;  // Of the output, where runtimes prescribe them.
  int64_t most_integer_channels = kMaxElements, most_int16_channels = kMaxElements;
  bool averages = false;  // It keeps its scale and zero point, but rounds.
  bool gives_probabilities = false;
  bool takes_indices = false;     // Its first input is a model's input of int32 values.
  bool multiplies = false;        // The scale of its accumulators is the product of its inputs'.
  bool takes_any_scales = false;  // Its integer form needs no multiplier from input to output.
  bool exports_table = false;     // LiteRT has no operator for it, so its outputs are looked up.
  // Whether multiplying a channel of its inputs by a positive factor does just that to its output.
  bool passes_factors = false;
};

// One kernel's turn in the backward pass. The gradient of integers is that of the real values they
// stand for.
struct Backward {
  StepGraph& graph;
  const Node& node;
  Values dy;                // Per output; kNone where the loss does not depend on it.
  DType integer_gradients;  // The type of the gradients of integer activations.

  // The type that the gradient of an input must have.
  TensorType GradientType(int input) const;
};

// Returns the gradients of a kernel's first inputs, or kNone for those that have none.
using GradientRule = Values (*)(const Backward&);

struct OpTable {
  std::map<std::string, OpDef> ops;
  std::map<std::string, GradientRule> gradients;  // By kernel.
};

const OpTable& Ops();

// An op's or a kernel's key in the table: its name up to any colon.
inline std::string Family(const std::string& name) { return name.substr(0, name.find(':')); }
inline const OpDef& DefOf(const Node& node) { return Ops().ops.at(Family(node.op)); }

// The shape of the output of a model's node, after checking its inputs and attributes against its
// op. An error is a sentence about "it".
absl::StatusOr<Shape> InferShape(const ModelGraph& model, const Node& node);

// The layout of such an output.
Layout InferLayout(const ModelGraph& model, const Node& node, const Shape& output);

// Adds an op to a model, after checking its inputs.
absl::StatusOr<ValueId> Apply(ModelGraph& model, const std::string& op, Values inputs,
                              Attributes attributes = {});

// The same, where the inputs are known to fit.
ValueId MustApply(ModelGraph& model, const std::string& op, Values inputs,
                  Attributes attributes = {});

// Emits the kernels of `node`, a model's node whose inputs are values of the step graph.
ValueId Lower(Lowering& to, const Node& node);

// The shape of the output of such a node.
Shape OutputShape(const Graph& graph, const Node& node);

// Of a step's value: itself, or the whole table that an embedding has picked it from.
ValueId WithUnpickedValues(const StepGraph& step, ValueId x);
// Whether the last axis of a weighted op's weights counts its outputs, and not the first.
inline bool HasFiltersLast(const Node& node) {
  return node.op == "conv_transpose" || node.attrs<DenseAttrs>().transposed;
}
// For one sample.
int64_t MultiplyAddsOf(const ModelGraph& model, const Node& node);
// Whether rounding its input to zero would make its output infinite.
bool HasPole(const Node& node);
// The input of a mean, as images whose pixels are the values that it averages.
Shape AsPooled(const Shape& x, const MeanAttrs& mean);

// For rules: dy[0] is the gradient of the first input, as it is.
Values PassGradient(const Backward& b);

}  // namespace octavo
