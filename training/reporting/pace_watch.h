#pragma once

#include <set>
#include <vector>

#include "base/stopwatch.h"
#include "worker/comm/communicator.h"

namespace octavo {

// Names, once, each rank that is steadily slower than the others.
class PaceWatch {
 public:
  explicit PaceWatch(Communicator& communicator)
      : communicator_(communicator), slow_rounds_(communicator.size()) {}

  // All ranks call this after each step, with Trainer::Result::own_pace.
  absl::Status Add(double pace);

 private:
  void Judge(const std::vector<double>& paces);

  Communicator& communicator_;
  std::vector<double> own_;  // Of this round.
  Stopwatch round_;
  std::vector<std::pair<int, double>>
      slow_rounds_;  // Per rank: how many in a row, and their seconds.
  std::set<int> named_;
};

}  // namespace octavo
