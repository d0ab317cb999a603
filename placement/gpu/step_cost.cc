#include "placement/gpu/step_cost.h"

#include "graph/ir/serialize.h"
#include "placement/devices.h"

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
  for (const pb::Plan::Bucket& bucket : plan.buckets()) {
    if (bucket.narrow() && plan.shares_size() > 1)
      total.Add({1, (bucket.end() - bucket.begin()) * 3 / 2}, 2);
  }
  return total;
}

// A step has twice the forward pass's products in bf16, and those of that pass at half their cost.
double PlannedSeconds(const GpuCost& cost, int64_t forward_multiply_adds, const std::string& card) {
  constexpr double kOperationsOfProduct = 5, kShareOfArithmetic = 0.4, kShareOfBandwidth = 0.75,
                   kSecondsOfLaunch = 2e-6;
  const Gpu& gpu = KnownGpus().at(card);
  return kOperationsOfProduct * static_cast<double>(forward_multiply_adds) /
             (kShareOfArithmetic * gpu.bf16_teraflops * 1e12) +
         static_cast<double>(cost.bytes) / (kShareOfBandwidth * gpu.gigabytes_per_second * 1e9) +
         static_cast<double>(cost.launches) * kSecondsOfLaunch;
}

}  // namespace octavo
