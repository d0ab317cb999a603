#include "quant/channel_factors.h"

namespace octavo {
namespace {

// One for each place along the value's last axis.
ValueId FactorsInStep(const QuantizedModel& model, StepGraph& step, ValueId id) {
  const int64_t columns = model.graph().type(id).columns();
  const std::string* name = model.FactorsOf(id);
  if (name == nullptr) return step.Constant(FloatVector(std::vector(columns, 1.0F)));
  const int64_t count = model.graph().type(model.SourceOf(id)).columns();
  const ValueId factors = step.Named(Role::kState, *name, Floats(count));
  if (count == columns) return factors;
  return step.View(
      step.EmitMove("broadcast", {step.View(factors, {1, count})}, {columns / count, count}),
      {columns});
}

ValueId InverseFactorsInStep(const QuantizedModel& model, StepGraph& step, ValueId id) {
  const ValueId factors = FactorsInStep(model, step, id);
  return step.Emit("reciprocal", {factors}, step.type(factors));
}

ValueId TimesEachChannel(StepGraph& step, ValueId x, ValueId factors) {
  return step.Emit("affine", {x, factors, step.Constant(Tensor(step.type(factors)))}, step.type(x));
}

}  // namespace

ValueId MultiplyByFactors(const QuantizedModel& model, StepGraph& step, ValueId id, ValueId x) {
  return model.FactorsOf(id) == nullptr ? x
                                        : TimesEachChannel(step, x, FactorsInStep(model, step, id));
}

ValueId DivideByFactors(const QuantizedModel& model, StepGraph& step, ValueId id, ValueId x) {
  return model.FactorsOf(id) == nullptr
             ? x
             : TimesEachChannel(step, x, InverseFactorsInStep(model, step, id));
}

ValueId EqualizeWeights(const QuantizedModel& model, StepGraph& step, const FusedLayer& layer,
                        ValueId weights) {
  const ValueId x = layer.first().inputs[0], y = layer.output();
  if (model.FactorsOf(x) == nullptr && model.FactorsOf(y) == nullptr) return weights;
  return step.Emit("scale_channels",
                   {weights, FactorsInStep(model, step, x), InverseFactorsInStep(model, step, y)},
                   step.type(weights));
}

ValueId EqualizeBias(const QuantizedModel& model, StepGraph& step, const FusedLayer& layer,
                     ValueId bias) {
  if (model.FactorsOf(layer.output()) == nullptr) return bias;
  return step.Emit("mul", {bias, InverseFactorsInStep(model, step, layer.output())},
                   step.type(bias));
}

}  // namespace octavo
