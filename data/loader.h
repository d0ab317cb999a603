#pragma once

#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "data/source.h"

namespace octavo {

// Which samples one rank reads: of each step t, `count` positions from t * batch + first on.
struct Shard {
  int64_t batch, first, count;
  int64_t first_step, end_step;
  // With a seed, positions run through shuffled epochs, and a skipped sample is replaced by a draw
  // keyed on its position. Without, they are the samples' indices, and those that are skipped or
  // past the end are filled with zeros.
  std::optional<uint64_t> shuffle_seed;
};

// The names under which a step reads a source's samples and labels.
inline constexpr char kSamples[] = "input", kLabels[] = "labels";

// One rank's part of a step.
struct Batch {
  const Tensor& samples() const { return tensors.at(kSamples); }
  const Tensor& labels() const { return tensors.at(kLabels); }

  int64_t first_position = 0;
  TensorMap tensors;  // By the names of the step's inputs. Each has a row for each sample.
  // The error of the earliest broken sample that was not skipped. Its row holds zeros.
  absl::Status status;
  // Why samples were skipped, by row.
  std::multimap<int64_t, std::string> skipped;
};

// Reads steps ahead on threads of its own, into buffers that it reuses.
class Loader {
 public:
  static constexpr int64_t kStepsAhead = 2;

  // No wait for a sample lasts longer than `timeout_seconds`. The last `held` batches that Next has
  // given stay as they are.
  Loader(SourcePtr source, const Shard& shard, int threads, double timeout_seconds = 600,
         int held = 1);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  // The next step's batch. It fails only if a sample misses the deadline.
  absl::StatusOr<const Batch*> Next();

 private:
  class Pipe;

  void EndThreads();

  std::shared_ptr<Pipe> pipe_;  // A thread that is stuck in a read outlives the loader.
  std::vector<std::thread> threads_;
};

}  // namespace octavo
