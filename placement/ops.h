// Soft placement: each kernel runs on the rank's GPU if it can, and on the host otherwise.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "graph/passes/verify.h"
#include "placement/devices.h"

namespace octavo {

struct PlacementRules {
  pb::Placement job;
  bool on_gpus = false;
  std::string why_cpu;
  bool tuned_kernels = false;
  bool cpu_fusions = false, bf16 = false;  // Whether every rank's CPU has those.

  // The backend's own passes.
  std::vector<StepPass> Fusions() const;
};

// Whether every rank runs on a CPU that has the kernels of cpu_fusions.h.
bool FusesOnCpus(const pb::Cluster& cluster);

PlacementRules RulesFor(const pb::Cluster& cluster, const pb::Placement& placement);

// Marks the values that live on the host, and copies each value that the other device reads, once.
// Only the work on micro-batches moves: weights, their gradients' sums and their updates stay on
// the device. On CPUs there is one device, and nothing changes.
void PlaceOps(StepGraph& step, const PlacementRules& rules);

// Runs PlaceOps and then the backend's fusions.
void PlaceAndFuse(StepGraph& step, const PlacementRules& rules);

struct LayerPlace {
  std::string layer;
  bool on_gpu;
  std::string reason;
  bool against_pin = false;
};

// Where PlaceOps puts each layer of a step.
std::vector<LayerPlace> ExplainPlaces(const StepGraph& step, const PlacementRules& rules);

}  // namespace octavo
