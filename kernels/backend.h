// A device, as the rest of the project sees it: memory of its own, queues and kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "kernels/call.h"

namespace octavo {

// Owns device memory, aligned to kAlignment. Only kernels and a Queue's copies may touch it.
using DeviceMemory = std::shared_ptr<char>;
inline constexpr int64_t kAlignment = 256;

// Runs work in the order given, perhaps long after each call has returned. A download has arrived
// after Finish. An upload has read its source when it returns, unless that is pinned: pinned memory
// must stay as it is until the upload has run. One thread at a time may use a queue.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void Upload(void* device, const void* host, int64_t bytes) = 0;
  virtual void Download(void* host, const void* device, int64_t bytes) = 0;
  virtual void Zero(void* device, int64_t bytes) = 0;
  // Holds later work back until all that `other` has been given so far is done.
  virtual void Follow(Queue& other) = 0;
  // Calls `launches`, which launches kernels on this queue and nothing else, or repeats what it
  // launched before. Under one name it must always launch the same kernels on the same memory.
  virtual void Replay(const std::string& /*name*/, absl::FunctionRef<void()> launches) {
    launches();
  }
  // Waits until the queue is empty, and reports the first failure since the last call.
  virtual absl::Status Finish() = 0;

  // How a kernel reports a failure, and whether one is known without waiting.
  void Note(const absl::Status& status) { status_.Update(status); }
  bool ok() const { return status_.ok(); }

 protected:
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }

 private:
  absl::Status status_;
};

inline constexpr char kPortableProvider[] = "the portable kernel";

// A kernel made ready for one KernelSpec.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Says that the weights among `operands` have new values, which hold until the next call.
  // A kernel that wants them in a layout of its own makes its copy here.
  virtual void SetWeights(Queue& /*queue*/, Operands /*operands*/) {}
  // For a convolution: kPortableProvider, or the GPU library's name followed by the engine that it
  // uses, as in "cuDNN engine 7". Else empty.
  virtual std::string provider() const { return ""; }
  // Several queues may launch one kernel at once.
  virtual void Launch(Queue& queue, Operands operands) const = 0;
};

class Backend {
 public:
  // The main queue has the device to itself when it has work; the others run side by side.
  enum class QueueKind { kMain, kStream };

  virtual ~Backend() = default;

  virtual absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) = 0;
  // While the result lives, uploads from this host memory need no copy by the host. Null if the
  // memory is not pinned, which only costs time.
  virtual std::shared_ptr<void> Pin(const void* /*host*/, int64_t /*bytes*/) { return nullptr; }
  virtual std::unique_ptr<Queue> NewQueue(QueueKind kind) = 0;
  // Announces kernels that NewKernel will be asked for, so that those that are slow to compile
  // can be compiled in parallel. NewKernel works without it, and reports any failure.
  virtual void Precompile(std::span<const KernelSpec> /*specs*/) {}
  // Unimplemented if the device has no such kernel. DataLoss if a tuned kernel fails its check.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> NewKernel(const KernelSpec& spec) = 0;
};

}  // namespace octavo
