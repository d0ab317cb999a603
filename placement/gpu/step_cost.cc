#include "placement/gpu/step_cost.h"

#include "graph/ir/serialize.h"

namespace octavo {

absl::StatusOr<GpuCost> StepCost(const pb::Plan& plan) {
  StepGraph step;
  OCTAVO_CHECK_OK(ReadGraph(plan.graph(), step));
  GpuCost total = {.bytes = plan.allreduce_bytes()};
  for (const Node& node : step.nodes()) {
    if (node.op == kView || node.op == kToDevice || step.value(node.outputs[0]).on_host) continue;
    const KernelSpec spec = step.SpecOf(node);
    GpuCost cost = LaunchCost(spec);
    // What a kernel updates in place, it reads as well.
    for (const ValueId id : node.outputs) {
      if (step.value(id).role != Role::kComputed) cost.bytes += step.type(id).bytes();
    }
    total.Add(cost, node.phase == Phase::kMicroBatch ? plan.shares(0).count() : 1);
    total.Add(SetWeightsCost(spec));
  }
  if (plan.fast_bytes() > 0 && plan.shares_size() > 1) {
    const TensorType sums = {DType::kInt64, {plan.fast_bytes() / SizeOf(DType::kInt64)}};
    total.Add(LaunchCost({"pack_sums", {sums}, {sums.As(DType::kBFloat16)}}), 2);
  }
  return total;
}

}  // namespace octavo
