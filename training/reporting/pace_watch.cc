#include "training/reporting/pace_watch.h"

#include <algorithm>
#include <numeric>

#include "base/log.h"

namespace octavo {

absl::Status PaceWatch::Add(double pace) {
  constexpr size_t kStepsInRound = 16;
  if (communicator_.size() == 1) return absl::OkStatus();
  own_.push_back(pace);
  if (own_.size() < kStepsInRound) return absl::OkStatus();
  const double sum = std::accumulate(own_.begin(), own_.end(), 0.0);
  own_.clear();
  ASSIGN_OR_RETURN(const std::vector<std::string> texts,
                   communicator_.Gather(absl::StrFormat("%f", sum)));
  std::vector<double> paces(texts.size());
  std::ranges::transform(texts, paces.begin(),
                         [](const std::string& text) { return std::stod(text); });
  Judge(paces);
  return absl::OkStatus();
}

void PaceWatch::Judge(const std::vector<double>& paces) {
  constexpr double kSlow = 1.5, kSteadySeconds = 5;
  constexpr int kSteadyRounds = 4;
  const double seconds = std::exchange(round_, {}).Seconds();
  std::vector<double> busy = paces;
  std::erase(busy, 0.0);
  if (busy.empty()) return;
  std::ranges::sort(busy);
  const double usual = busy[(busy.size() - 1) / 2];
  for (int rank = 0; rank < std::ssize(paces); ++rank) {
    auto& [rounds, lasted] = slow_rounds_[rank];
    std::tie(rounds, lasted) =
        paces[rank] > kSlow * usual ? std::pair(rounds + 1, lasted + seconds) : std::pair(0, 0.0);
    if (rounds >= kSteadyRounds && lasted > kSteadySeconds && named_.insert(rank).second)
      Warn(
          "Every step waits for %s, which takes %.1f times as long as the others. Look for other "
          "work on its cores, or a slow disk.",
          communicator_.NameOf(rank), paces[rank] / usual);
  }
}

}  // namespace octavo
