// Soft placement: each kernel runs on the rank's GPU if it can, and on the host otherwise.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/graph.h"
#include "placement/devices.h"

namespace octavo {

// Nodes that copy their input to the other side.
inline constexpr char kToHost[] = "to_host", kToDevice[] = "to_device";

struct PlacementRules {
  pb::Placement job;
  // Empty if the ranks run on CPUs, for the reason `why_cpu`.
  std::function<bool(const KernelSpec&)> gpu_has_kernel;
  std::string why_cpu;
};

// `library` may be null on CPUs.
PlacementRules RulesFor(const pb::Cluster& cluster, const GpuLibrary* library,
                        const pb::Placement& placement);

// Marks the values that live on the host, and copies each value that the other side reads, once.
// Only the work on micro-batches moves: weights, their gradients' sums and their updates stay on
// the device. On CPUs there is one side, and nothing changes.
void PlaceOps(Graph& step, const PlacementRules& rules);

struct LayerPlace {
  std::string layer;
  bool on_gpu;
  std::string reason;
  bool against_pin = false;
};

// Where PlaceOps puts each layer of a step.
std::vector<LayerPlace> ExplainPlaces(const Graph& step, const PlacementRules& rules);

}  // namespace octavo
