#pragma once

#include <cstdint>

#include "kernels/backend.h"

namespace octavo {

// A narrow bucket of sums is checked for overflow in so many equal parts.
inline constexpr int64_t kPartsOfBucket = 256;

// Sums numbers in device memory over all ranks while other work goes on. Every rank starts the
// same sums in the same order. Any thread may call, but only one at a time.
class Collective {
 public:
  virtual ~Collective() = default;

  // Holds later sums back until all that `queue` has been given so far is done.
  virtual void Follow(Queue& queue) = 0;
  // Starts to replace `values`, int64, int32 or bf16, by their sum over the ranks.
  virtual void StartSum(void* values, int64_t count, DType dtype) = 0;
  // Lets started sums advance. Never waits.
  virtual void Poll() = 0;
  // Holds later work on `queue` back until all started sums are done.
  virtual void Join(Queue& queue) = 0;
  // After Join: waits for the sums. Fails if a rank misses the deadline.
  virtual absl::Status Wait() = 0;
  // All ranks call this once all have succeeded. It may wait for them, which a destructor must not.
  virtual absl::Status Close() { return absl::OkStatus(); }
};

}  // namespace octavo
