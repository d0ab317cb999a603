#include "quant/frozen_model.h"

#include "graph/passes/lower.h"
#include "kernels/cpu/cpu_backend.h"
#include "quant/lowering.h"
#include "quant/state.h"

namespace octavo {
namespace {

// For each value of the step that does not depend on its inputs, its tensor.
absl::StatusOr<std::vector<Tensor>> EvaluateConstants(const StepGraph& step,
                                                      const TensorMap& tensors) {
  std::vector<Tensor> constants;
  for (const Value& value : step.values()) {
    if (value.persistent() &&
        (!tensors.contains(value.name) || tensors.at(value.name).type() != value.type))
      return BadInput("The checkpoint has no tensor '%s' of shape %s, which its graph needs.",
                      value.name, ToString(value.type.shape));
    constants.push_back(value.persistent() ? tensors.at(value.name) : value.data);
  }
  const std::unique_ptr<Backend> cpu = NewCpuBackend(nullptr);
  const std::unique_ptr<Queue> queue = cpu->NewQueue(Backend::QueueKind::kMain);
  for (const Node& node : step.nodes()) {
    if (node.phase != Phase::kPrepare) continue;
    if (node.op == kView) {
      constants[node.outputs[0]] =
          Tensor(step.type(node.outputs[0]), constants[node.inputs[0]].data());
      continue;
    }
    std::vector<void*> operands;
    for (ValueId id : node.inputs) operands.push_back(constants[id].data());
    for (ValueId id : node.outputs)
      operands.push_back((constants[id] = Tensor(step.type(id))).data());
    ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, cpu->NewKernel(step.SpecOf(node)));
    kernel->Launch(*queue, operands);
  }
  RETURN_IF_ERROR(queue->Finish());
  return constants;
}

std::map<ValueId, Affine> EmitFloatAffines(const QuantizedModel& model, StepGraph& step) {
  const ValueMap map(model.graph(), step);
  std::map<ValueId, Affine> affines;
  for (const FusedLayer& layer : model.layers()) {
    if (layer.form == FusedLayer::kFloat && layer.rule() == QuantRule::kAffine)
      affines[layer.output()] = DefOf(layer.first()).affine(step, map.Translate(layer.first()));
  }
  return affines;
}

}  // namespace

TensorMap WithDefaultRanges(const QuantizedModel& model, TensorMap tensors) {
  constexpr float kReach = 8;
  for (const auto& [name, range] : model.ranges()) {
    Interval all = {0, 0};
    for (const ValueId id : range.values) {
      const ClampAttrs clamp =
          model.MakerOf(id) != nullptr ? model.MakerOf(id)->activation() : ClampAttrs();
      all = Hull(all, {std::max(clamp.low, -kReach), std::min(clamp.high, kReach)});
    }
    tensors.try_emplace(name, FloatVector({all.low, all.high}));
  }
  return tensors;
}

absl::StatusOr<FrozenModel> Freeze(const QuantizedModel& model, const TensorMap& tensors) {
  StepGraph step;
  Values inputs;
  for (const ValueId id : model.graph().inputs())
    inputs.push_back(
        step.Named(Role::kInput, model.graph().value(id).name, model.graph().type(id)));
  const LoweredModel lowered = LowerQuantized(model, step, inputs, QuantizedUse::kInference);
  const std::map<ValueId, Affine> affines = EmitFloatAffines(model, step);
  ASSIGN_OR_RETURN(std::vector<Tensor> constants, EvaluateConstants(step, tensors));

  FrozenModel frozen = {model, tensors};
  for (const auto* forms : {&lowered.quantized, &lowered.converted}) {
    for (const auto& [id, quantized] : *forms)
      frozen.qparams[{id, step.type(quantized).dtype}] =
          constants[step.value(quantized).qparams].values<QuantParams>()[0];
  }
  for (const auto& [id, weights] : lowered.weights) {
    frozen.weights[id] = {std::move(constants[weights.quantized]), constants[weights.scales],
                          weights.bias == kNone ? Tensor() : constants[weights.bias],
                          weights.unrounded == kNone ? Tensor() : constants[weights.unrounded]};
  }
  for (const auto& [id, affine] : affines) {
    frozen.affines[id].shift = constants[affine.shift];
    if (affine.factor != kNone) frozen.affines[id].factor = constants[affine.factor];
  }
  return frozen;
}

}  // namespace octavo
