// From a model's ops to a step's kernels.
#pragma once

#include "graph/ops/op.h"

namespace octavo {

// Which value of a step graph stands for each value of a model.
class ValueMap {
 public:
  // Adds the model's parameters, state and constants to `step`.
  ValueMap(const ModelGraph& model, StepGraph& step);

  ValueId operator[](ValueId in_model) const { return ids_[in_model]; }
  void Set(ValueId in_model, ValueId in_step) { ids_[in_model] = in_step; }
  // A model's node, with its inputs in the step graph.
  Node Translate(const Node& node) const;

 private:
  Values ids_;
};

// Emits the float model on `inputs`, a micro-batch of the type of each of its own, with activations
// of type `dtype`. Returns its outputs as float32. `made` hears of each op's output, in the model
// and in the step.
Values LowerFloat(const ModelGraph& model, Lowering to, const Values& inputs, DType dtype,
                  const std::function<void(ValueId, ValueId)>& made = nullptr);

}  // namespace octavo
