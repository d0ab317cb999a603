#pragma once

#include <cstring>
#include <new>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/backend.h"

namespace octavo {

inline DeviceMemory AllocateAligned(int64_t bytes) {
  constexpr std::align_val_t kAlign{kAlignment};
  return {static_cast<char*>(operator new(bytes, kAlign)),
          [](char* p) { operator delete(p, kAlign); }};
}

// Does its work at once, on the calling thread.
class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(ThreadPool* pool) : pool_(pool) {}

  void Upload(void* device, const void* host, int64_t bytes) override {
    std::memcpy(device, host, bytes);
  }
  void Download(void* host, const void* device, int64_t bytes) override {
    std::memcpy(host, device, bytes);
  }
  void Zero(void* device, int64_t bytes) override { std::memset(device, 0, bytes); }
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

  ThreadPool* pool_;
  std::vector<Piece> pieces_;
  size_t taken_ = 0;
};

}  // namespace octavo
