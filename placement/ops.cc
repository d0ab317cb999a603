#include "placement/ops.h"

#include <algorithm>

#include "kernels/cpu/anchor_ops.h"
#include "kernels/cpu/region_matching.h"
#include "kernels/cpu/suppression.h"
#include "kernels/gpu_cost.h"
#include "kernels/tuned_shapes.h"
#include "models/patterns.h"
#include "placement/cpu_fusions.h"
#include "placement/gpu/fusions.h"

namespace octavo {
namespace {

const pb::Placement::Pin* PinOf(const std::string& layer, const PlacementRules& rules) {
  return LastMatch(rules.job.pin(), layer);
}

bool MayMove(const StepGraph& step, const Node& node) {
  return node.phase == Phase::kMicroBatch && node.op != kView &&
         step.value(node.outputs[0]).role == Role::kComputed;
}

bool BelongsOnHost(const StepGraph& step, const Node& node, const PlacementRules& rules) {
  if (!MayMove(step, node)) return false;
  const pb::Placement::Pin* pin = PinOf(node.layer, rules);
  return (pin != nullptr && pin->value() == pb::Placement::Pin::CPU) ||
         !GpuHasKernel(step.SpecOf(node));
}

}  // namespace

std::vector<StepPass> PlacementRules::Fusions() const {
  if (on_gpus) return GpuFusions(tuned_kernels);
  return cpu_fusions ? CpuFusions(bf16) : std::vector<StepPass>();
}

bool FusesOnCpus(const pb::Cluster& cluster) {
  return !OnGpus(cluster) && std::ranges::all_of(cluster.ranks(), &pb::RankReport::fuses);
}

PlacementRules RulesFor(const pb::Cluster& cluster, const pb::Placement& placement) {
  if (!OnGpus(cluster))
    return {.job = placement,
            .why_cpu = cluster.why_cpu(),
            .cpu_fusions = FusesOnCpus(cluster),
            .bf16 = std::ranges::all_of(cluster.ranks(), &pb::RankReport::bf16)};
  const int oldest = std::ranges::min(cluster.gpus(), {}, &pb::Gpu::capability).capability();
  return {.job = placement,
          .on_gpus = true,
          .tuned_kernels = placement.tuned_kernels() && oldest >= kOldestTunedCapability};
}

void PlaceOps(StepGraph& step, const PlacementRules& rules) {
  if (!rules.on_gpus) return;
  std::map<ValueId, ValueId> copies;
  std::vector<bool> read(step.values().size());
  // Fusions count on finding the context on the device.
  if (const ValueId context = step.Find(StepGraph::kContext); context != kNone)
    read[context] = true;
  for (Node& node : step.TakeNodes()) {
    const bool on_host =
        node.op == kView ? step.value(node.inputs[0]).on_host : BelongsOnHost(step, node, rules);
    step.SetLayer(node.layer);
    for (ValueId& id : node.inputs) {
      // An input starts on the device of its first reader.
      if (step.value(id).role == Role::kInput && !read[id] && on_host) step.MoveToHost(id);
      read[id] = true;
      if (step.value(id).on_host == on_host) continue;
      if (!copies.contains(id)) {
        copies[id] = step.Emit(on_host ? kToHost : kToDevice, {id}, step.type(id));
        if (on_host) step.MoveToHost(copies[id]);
      }
      id = copies[id];
    }
    for (const ValueId id : node.outputs) {
      if (on_host) step.MoveToHost(id);
    }
    step.EmitInto(node.op, std::move(node.inputs), std::move(node.outputs),
                  std::move(node.attributes));
  }
}

void PlaceAndFuse(StepGraph& step, const PlacementRules& rules) {
  PlaceOps(step, rules);
  AfterPass("place", step);
  for (const StepPass& pass : rules.Fusions()) {
    pass.run(step);
    AfterPass(pass.name, step);
  }
}

std::vector<LayerPlace> ExplainPlaces(const StepGraph& step, const PlacementRules& rules) {
  std::vector<LayerPlace> places;
  for (const Node& node : step.nodes()) {
    if (!MayMove(step, node)) continue;
    const pb::Placement::Pin* pin = PinOf(node.layer, rules);
    const bool wants_gpu = pin != nullptr && pin->value() == pb::Placement::Pin::GPU;
    LayerPlace place = {node.layer, true, "there are GPU kernels"};
    if (IsAnchorOp(node.op) || IsRegionMatching(node.op) || IsSuppression(node.op)) {
      place = {node.layer, false, "searching among boxes is for the host alone", wants_gpu};
    } else if (!rules.on_gpus) {
      place = {node.layer, false, rules.why_cpu, wants_gpu};
    } else if (pin != nullptr && !wants_gpu) {
      place = {node.layer, false, "it is pinned by '" + pin->key() + "'"};
    } else if (BelongsOnHost(step, node, rules)) {
      place = {node.layer, false, "its op " + node.op + " has no GPU kernel", wants_gpu};
    }
    const auto known = std::ranges::find(places, node.layer, &LayerPlace::layer);
    if (known == places.end()) {
      places.push_back(place);
    } else if (known->on_gpu) {
      *known = place;
    }
  }
  return places;
}

}  // namespace octavo
