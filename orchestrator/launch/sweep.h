// One job, submitted once for each combination of some of its keys' values.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "orchestrator/launch/run_status.h"
#include "orchestrator/launch/submit.h"

namespace octavo {

struct Sweep {
  Path folder;
  std::vector<Submitted> trials;
};

// Each of `lists` is KEY=[A,B]. Every trial is checked before the first is submitted. Those that
// have finished or are active are left alone, and the others resume.
absl::StatusOr<Sweep> SubmitSweep(const TrainRequest& request,
                                  const std::vector<std::string>& lists, bool dry_run);

// For each key in which the trials' jobs differ, its value in each.
using SweepColumns = std::map<std::string, std::vector<std::string>>;
SweepColumns DifferingKeys(const std::vector<RunStatus>& trials);

// By the first metric, and then by the loss. Those that have failed or have no score come last.
void SortBestFirst(std::vector<RunStatus>& trials);

}  // namespace octavo
