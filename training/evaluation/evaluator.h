#pragma once

#include <functional>

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// Gets each sample's outputs in order; none for one that was skipped. Only the leader's is called.
using OutputSink = std::function<absl::Status(int64_t index, const SampleOutputs&)>;

struct Evaluation {
  const Task* task = nullptr;  // Scores the outputs, if not null.
  OutputSink sink;             // Either every rank has one, or none has.
  // Gets the loss of each sample that this rank has scored.
  std::function<void(int64_t index, double loss)> note_loss;
};

// The InferenceStep of the job's model as it now is, sized for `source`.
absl::StatusOr<std::unique_ptr<Executor>> LaunchInference(Session& session, const TrainingJob& job,
                                                          const Source& source);

// The same to score the integer or the float model by `task`, which without labels takes a
// ComparisonStep.
absl::StatusOr<std::unique_ptr<Executor>> LaunchScoring(Session& session, const TrainingJob& job,
                                                        const Source& source, const Task& task,
                                                        bool quantized);

// Runs an InferenceStep once on each sample of `source`, over all ranks, with the weights that the
// worker has now. Every rank gets the score, or the same error. Without a task, the score holds
// only the counts of samples.
absl::StatusOr<pb::Score> Evaluate(Executor& executor, const SourcePtr& source,
                                   const Evaluation& evaluation);

// Launches and evaluates.
absl::StatusOr<pb::Score> ScoreOnce(Session& session, const TrainingJob& job,
                                    const SourcePtr& source, const Task& task, bool quantized);

}  // namespace octavo
