#pragma once

#include <memory>

#include "placement/devices.h"
#include "placement/ops.h"
#include "worker/worker.h"

namespace octavo {

// This rank's worker, among all the others.
struct Assembly {
  pb::Cluster cluster;  // The leader's knows how much memory each GPU has free.
  PlacementRules rules;
  std::unique_ptr<Worker> worker;
};

// The leader gathers what each rank has and assigns devices; each rank then opens its own and
// connects to the others. `threads` is 0 unless the user has chosen. Errors are agreed on.
absl::StatusOr<Assembly> Assemble(Communicator& communicator, int threads,
                                  const pb::Placement& placement);

// Gives every rank the leader's message.
absl::Status BroadcastMessage(Communicator& communicator, google::protobuf::Message& message);

}  // namespace octavo
