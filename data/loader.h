#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data/source.h"

namespace octavo {

// Which samples one rank reads: of each step t, `count` positions from t * batch + first on.
struct Shard {
  int64_t batch, first, count;
  int64_t first_step, end_step;
  // With a seed, positions run through shuffled epochs. Without, they are the samples' indices,
  // and those past the end are filled with zeros.
  std::optional<uint64_t> shuffle_seed;
};

// One rank's part of a step.
struct Batch {
  int64_t first_position = 0;
  Tensor samples;  // [count, ...]
  Tensor labels;   // [count, ...]
};

// Reads steps ahead on threads of its own, into buffers that it reuses.
class Loader {
 public:
  static constexpr int64_t kDepth = 3;  // Steps in memory.

  Loader(SourcePtr source, const Shard& shard, int threads);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  // The next step's batch, which stays as it is until the next call. An error is that of the
  // step's earliest bad sample.
  absl::StatusOr<const Batch*> Next();

 private:
  static constexpr int64_t kPiece = 16;  // Samples that a thread reads in one go.

  struct Slot {
    Batch batch;
    int64_t pieces_done = 0;
    std::optional<std::pair<int64_t, absl::Status>> error;  // With its piece.
  };

  void Work();
  absl::Status Fill(int64_t step, int64_t piece, Batch& batch) const;

  const SourcePtr source_;
  const Shard shard_;
  const int64_t pieces_;  // In a step.

  // Steps count from the shard's first here. A slot's batch is not guarded: its pieces belong to
  // their threads until they are done.
  std::mutex mutex_;
  std::condition_variable room_, done_;
  std::array<Slot, kDepth> slots_;
  int64_t next_piece_ = 0;
  int64_t step_in_use_ = -1;
  bool closing_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace octavo
