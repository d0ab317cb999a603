// Keeps the jobs of all of a machine's users off one another's devices.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/gpu_library.h"
#include "proto/job.pb.h"

namespace octavo {

// What a job on this machine asks for: so many of these GPUs, or of these cores.
struct Demand {
  std::vector<Gpu> gpus;
  std::vector<int> cores;
  int count = 0;
  int ranks = 1;
};

Demand DemandOf(const pb::JobSpec& job);

// Waits behind the jobs that asked earlier until the devices are free, and then holds them for as
// long as this process lives. It and its children see no others. `go_on` hears now and then what it
// waits for, and ends the wait by returning false; so does this.
absl::StatusOr<bool> Lease(const Demand& demand,
                           const std::function<bool(const std::string&)>& go_on);

}  // namespace octavo
