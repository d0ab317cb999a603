#include "orchestrator/launch/attempt.h"

#include <csignal>
#include <cstdio>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/stopwatch.h"

namespace octavo {
namespace {

// Finds the first line that says why the ranks failed: octavo's own, or that of mpirun.
class CauseFinder {
 public:
  void Add(const std::string& text) {
    rest_ += text;
    for (size_t end = 0; (end = rest_.find('\n')) != std::string::npos; rest_.erase(0, end + 1)) {
      const std::string line = rest_.substr(0, end);
      const bool ours = line.starts_with("error: ");
      if (cause_.empty() && (ours || absl::StrContains(line, "exited on signal") ||
                             line.starts_with("Cannot run "))) {
        cause_ = line.substr(ours ? std::strlen("error: ") : 0, kLongest);
        since_ = {};
      }
    }
  }
  void Forget() { cause_.clear(); }
  const std::string& cause() const { return cause_; }
  double SecondsSince() const { return cause_.empty() ? 0 : since_.Seconds(); }

 private:
  static constexpr size_t kLongest = 2000;
  std::string rest_, cause_;
  Stopwatch since_;
};

class PulseWatch {
 public:
  PulseWatch(const RunFolder& folder, double timeout_seconds)
      : folder_(folder), timeout_seconds_(timeout_seconds), last_(Read()) {}

  // Empty while all is well. The ranks' own deadline comes first, since they can say more.
  std::string Trouble() {
    constexpr double kMargin = 4, kStartSeconds = 10;
    if (pb::Pulse now = Read(); now.beat() != last_.beat()) {
      last_ = std::move(now);
      began_ = true;
      since_ = {};
    }
    if (since_.Seconds() < timeout_seconds_ + (began_ ? kMargin : kStartSeconds)) return "";
    return absl::StrFormat(
        "%s for %.0f seconds. If it is only slow, raise launch.timeout_seconds.",
        began_ ? "No word from rank 0 on " + last_.host() : "The ranks have not started",
        since_.Seconds());
  }

  double SilentSeconds() { return since_.Seconds(); }

 private:
  pb::Pulse Read() const { return folder_.ReadPulse(); }

  const RunFolder& folder_;
  double timeout_seconds_;
  pb::Pulse last_;
  bool began_ = false;
  AwakeStopwatch since_;
};

AttemptResult Watch(Child& ranks, PulseWatch pulse, const std::function<bool()>& stop) {
  // mpirun may never end once a host is gone.
  constexpr double kSecondsToEnd = 10;
  CauseFinder finder;
  for (std::optional<Stopwatch> asked;;) {
    const std::optional<int> exit = ranks.ExitStatus();
    const std::string text = ranks.Read(exit ? 0 : 0.1);
    std::fwrite(text.data(), 1, text.size(), stderr);
    finder.Add(text);
    if (exit && text.empty())
      return {*exit, finder.cause().empty() ? absl::StrCat("mpirun ended with status ", *exit, ".")
                                            : finder.cause()};
    if (finder.SecondsSince() > kSecondsToEnd) {
      if (pulse.SilentSeconds() > kSecondsToEnd / 4) return {1, finder.cause()};
      finder.Forget();
    }
    if (const std::string trouble = pulse.Trouble(); !trouble.empty() && finder.cause().empty())
      return {1, trouble};
    // Ranks that are not yet started miss it.
    if (stop() && (!asked || asked->Seconds() > kSecondsToEnd)) {
      ranks.Signal(SIGUSR1);
      asked.emplace();
    }
  }
}

}  // namespace

AttemptResult RunAttempt(const Words& command, const RunFolder& folder, double timeout_seconds,
                         const std::function<bool()>& stop) {
  const PulseWatch pulse(folder, timeout_seconds);
  absl::StatusOr<std::unique_ptr<Child>> ranks = Child::Start(command, /*orphan_signal=*/SIGUSR1);
  if (!ranks.ok()) return {1, std::string(ranks.status().message())};
  AttemptResult result = Watch(**ranks, pulse, stop);
  // SIGTERM lets mpirun end the ranks on other hosts.
  (*ranks)->Signal(SIGTERM);
  for (const Stopwatch waited; !(*ranks)->ExitStatus() && waited.Seconds() < 4;)
    (*ranks)->Read(0.1);
  ranks->reset();
  KillChildren();
  return result;
}

}  // namespace octavo
