#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "training/steps.h"
#include "worker/executor.h"

namespace octavo {

// The error of a run whose numbers have grown without bound, as `cause` shows.
absl::Status Diverged(int64_t step, const std::string& cause);
bool IsDivergence(const absl::Status& status);

// Runs steps [first_step, end_step) of a plan on the stream of shuffled epochs.
class Trainer {
 public:
  struct Requests {
    bool stop = false, checkpoint = false;
  };
  struct Step {
    double learning_rate;
    Requests requests;
    std::optional<double> average_share;  // Under train.ema.
  };
  struct Result {
    double loss;
    Requests requested;     // By any rank.
    int64_t skipped;        // Samples.
    double waited_seconds;  // For samples, by the average rank.
    // What one micro-batch and the wait for samples took on this rank; 0 if that is not known.
    double own_pace;
  };

  // A GPU may work on one batch while the next is on its way.
  static int HeldBatches(bool on_gpu) { return on_gpu ? 2 : 1; }

  Trainer(std::unique_ptr<Executor> executor, SourcePtr source, uint64_t seed, int64_t first_step,
          int64_t end_step);

  // For a TrainingStep. All ranks get the same result; if the run has diverged,
  // the state is of no use. A broken sample is agreed on too; any other error is this rank's alone.
  //
  // All ranks give a `next` step, or none does. On a GPU that may be started at once, and the next
  // call then ignores its own `step`. The state is not to be touched in between, so requests are
  // reported only by a call that leaves no step under way.
  absl::StatusOr<Result> Train(const Step& step, const std::optional<Step>& next);
  bool step_under_way() const { return !under_way_.empty(); }
  // For a step without settings.
  absl::Status Run();

  const Executor& executor() const { return *executor_; }

  void ProfileInto(Profile* profile) { executor_->ProfileInto(profile_ = profile); }

 private:
  absl::Status Start(const Step& step);
  absl::Status Start(TensorMap settings, Requests requests);
  absl::Status Collect();
  int64_t Signalled(Signal signal) const { return Output(kSignals).values<int64_t>()[signal]; }
  absl::Status CheckFaults(double loss) const;
  const Tensor& Output(const char* name) const;

  std::unique_ptr<Executor> executor_;
  uint64_t seed_;
  double waited_seconds_ = 0;
  Profile* profile_ = nullptr;
  int64_t steps_taken_;  // In the whole job.
  Loader loader_;
  std::map<const Batch*, std::shared_ptr<void>> pins_;
  std::deque<const Batch*> under_way_;
  Requests unreported_;
};

}  // namespace octavo
