#include "training/trainer.h"

#include <cmath>
#include <numeric>

#include "absl/strings/match.h"
#include "base/stopwatch.h"
#include "training/averaging.h"
#include "training/optimizer.h"

namespace octavo {
namespace {

constexpr char kDiverged[] = "Training diverged";

Shard Shuffled(Shard shard, uint64_t seed) {
  shard.shuffle_seed = seed;
  return shard;
}

}  // namespace

absl::Status Diverged(int64_t step, const std::string& cause) {
  return NotRetryable("%s at step %d: %s.", kDiverged, step, cause);
}

bool IsDivergence(const absl::Status& status) {
  return absl::IsAborted(status) && absl::StartsWith(status.message(), kDiverged);
}

Trainer::Trainer(std::unique_ptr<Executor> executor, SourcePtr source, uint64_t seed,
                 int64_t first_step, int64_t end_step)
    : executor_(std::move(executor)),
      seed_(seed),
      steps_taken_(first_step),
      loader_(std::move(source), Shuffled(executor_->ShardOf(first_step, end_step), seed),
              executor_->worker().pool.size(), executor_->worker().communicator.timeout_seconds(),
              HeldBatches(executor_->worker().gpu != nullptr)) {}

absl::Status Trainer::Start(const Step& step) {
  TensorMap settings = {{kLearningRate, FloatVector({Widen(step.learning_rate)})}};
  if (step.average_share) settings[kAverageShare] = FloatVector({Widen(*step.average_share)});
  return Start(std::move(settings), step.requests);
}

// A rank with a broken sample takes the step all the same, since that is how the others hear of it.
absl::Status Trainer::Start(TensorMap settings, Requests requests) {
  const Stopwatch wait;
  ASSIGN_OR_RETURN(const Batch* batch, loader_.Next());
  waited_seconds_ = wait.Seconds();
  if (profile_ != nullptr) profile_->phases["data"] += waited_seconds_;
  if (!pins_.contains(batch)) {
    pins_[batch] =
        executor_->worker().device().Pin(batch->samples().data(), batch->samples().type().bytes());
  }
  const int64_t signals[kSignalCount] = {requests.stop, requests.checkpoint, !batch->status.ok(),
                                         std::ssize(batch->skipped),
                                         std::llround(waited_seconds_ * 1e6)};
  settings[kSignals] = Tensor({DType::kInt64, {kSignalCount}}, signals);
  under_way_.push_back(batch);
  executor_->Prepare(settings);
  return executor_->Start(*batch, seed_);
}

absl::Status Trainer::Collect() {
  const Batch& batch = *under_way_.front();
  under_way_.pop_front();
  ++steps_taken_;
  RETURN_IF_ERROR(executor_->Collect());
  Worker& worker = executor_->worker();
  if (Signalled(kBrokenBatches) > 0) return worker.communicator.Agree(batch.status);
  return Signalled(kSkippedSamples) > 0 ? worker.skips.Report(worker.communicator, batch)
                                        : absl::OkStatus();
}

absl::Status Trainer::Run() {
  RETURN_IF_ERROR(Start({}, {}));
  return Collect();
}

absl::StatusOr<Trainer::Result> Trainer::Train(const Step& step, const std::optional<Step>& next) {
  if (!step_under_way()) RETURN_IF_ERROR(Start(step));
  if (next && executor_->CanRunAhead() && !unreported_.stop && !unreported_.checkpoint)
    RETURN_IF_ERROR(Start(*next));
  RETURN_IF_ERROR(Collect());
  unreported_.stop |= Signalled(kStopRequests) > 0;
  unreported_.checkpoint |= Signalled(kCheckpointRequests) > 0;
  const std::span<const float> losses = Output(kLosses).values<float>();
  const double loss =
      std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
  RETURN_IF_ERROR(CheckFaults(loss));
  return Result{
      loss, step_under_way() ? Requests() : std::exchange(unreported_, {}),
      Signalled(kSkippedSamples),
      Ratio(Signalled(kWaitedMicroseconds), executor_->worker().communicator.size()) / 1e6,
      executor_->pace() > 0 ? executor_->pace() + waited_seconds_ : 0};
}

absl::Status Trainer::CheckFaults(double loss) const {
  const auto diverged = [&](const std::string& cause) {
    return Diverged(steps_taken_, absl::StrFormat("%s, and the loss is %g", cause, loss));
  };
  // Faults are numbered along the backward pass, so the first is the one that the others follow.
  const std::span<const int64_t> faults = Output(StepGraph::kFaults).values<int64_t>();
  const auto first = std::ranges::find_if(faults, [](int64_t count) { return count != 0; });
  if (first == faults.end()) {
    return std::isfinite(loss) ? absl::OkStatus()
                               : diverged("the last layer's output is not finite");
  }
  const auto node = std::ranges::find_if(executor_->graph().nodes(), [&](const Node& n) {
    return n.attrs<AccumulateAttrs>().index == first - faults.begin();
  });
  return diverged("the gradient of layer " + node->layer + " is huge or not finite");
}

const Tensor& Trainer::Output(const char* name) const {
  return executor_->Output(executor_->graph().Find(name));
}

}  // namespace octavo
