#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/backend.h"

namespace octavo {

// Columns are summed in chunks of so many rows, a multiple of eight. The bits depend on it.
inline constexpr int64_t kRowsSummedAtOnce = 256;

inline DeviceMemory AllocateAligned(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= 2 * kHugePage;
  const auto align = static_cast<std::align_val_t>(huge ? kHugePage : kAlignment);
  auto* memory = static_cast<char*>(operator new(bytes, align));
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, [align](char* p) { operator delete(p, align); }};
}

// Streams hold this while they add to a part of the sums of gradients, which begins at `address`.
inline std::mutex& LockOfSums(const void* address) {
  constexpr size_t kLocks = 251;
  static std::mutex locks[kLocks];
  return locks[reinterpret_cast<uintptr_t>(address) / 8 % kLocks];
}

// Does its work at once, on the calling thread.
class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(ThreadPool* pool) : pool_(pool) {}

  void Upload(void* device, const void* host, int64_t bytes) override {
    std::memcpy(device, host, bytes);
  }
  void Download(void* host, const void* device, int64_t bytes) override {
    InParts(bytes, [=](int64_t at, int64_t count) {
      std::memcpy(static_cast<char*>(host) + at, static_cast<const char*>(device) + at, count);
    });
  }
  void Zero(void* device, int64_t bytes) override {
    InParts(bytes, [=](int64_t at, int64_t count) {
      std::memset(static_cast<char*>(device) + at, 0, count);
    });
  }
  void Follow(Queue& /*other*/) override {}
  absl::Status Finish() override { return TakeStatus(); }

  // Threads that a kernel may share its work with, or null.
  ThreadPool* pool() const { return pool_; }

  // Working space for one launch. A kernel takes it piece by piece after StartLaunch; the pieces
  // have grown to their final sizes by the end of the first step.
  void StartLaunch() { taken_ = 0; }
  template <class T>
  T* Scratch(int64_t count) {
    if (taken_ == pieces_.size()) pieces_.emplace_back();
    Piece& piece = pieces_[taken_++];
    const int64_t bytes = count * int64_t{sizeof(T)};
    if (piece.bytes < bytes) piece = {AllocateAligned(bytes), bytes};
    return reinterpret_cast<T*>(piece.memory.get());
  }

 private:
  struct Piece {
    DeviceMemory memory;
    int64_t bytes = -1;
  };

  template <class Work>
  void InParts(int64_t bytes, Work work) {
    constexpr int64_t kWorthSharing = 1 << 18;
    const int parts =
        pool_ == nullptr
            ? 1
            : static_cast<int>(std::min<int64_t>(pool_->size(), 1 + bytes / kWorthSharing));
    if (parts == 1) return work(0, bytes);
    pool_->Run(parts, [&](int i) {
      work(bytes * i / parts, bytes * (i + 1) / parts - bytes * i / parts);
    });
  }

  ThreadPool* pool_;
  std::vector<Piece> pieces_;
  size_t taken_ = 0;
};

}  // namespace octavo
