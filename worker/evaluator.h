#pragma once

#include <functional>

#include "worker/executor.h"
#include "worker/tasks/task.h"

namespace octavo {

// Gets the model's first output for the next samples, as float32 bytes. Only the leader's is
// called.
using OutputSink = std::function<absl::Status(std::string_view bytes)>;

struct Evaluation {
  const Task* task = nullptr;  // Scores the outputs, if not null.
  OutputSink sink;             // Either every rank has one, or none has.
};

// Runs an InferenceStep once on each sample of `source`, over all ranks, with the weights that the
// worker has now. Every rank gets the score, or the same error.
absl::StatusOr<pb::Score> Evaluate(Executor& executor, Worker& worker, const SourcePtr& source,
                                   const Evaluation& evaluation);

}  // namespace octavo
