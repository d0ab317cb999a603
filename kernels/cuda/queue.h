#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "kernels/backend.h"

namespace octavo {

absl::Status CudaStatus(cudaError_t error, const char* doing);

absl::StatusOr<DeviceMemory> AllocateOnGpu(int64_t bytes);

// The whole pages within a buffer, which no other buffer shares. There are none if the buffer is so
// small that to copy it costs less than to upload its two ends apart.
std::span<const char> PagesToPin(const void* host, int64_t bytes);

// A stream. Its first failure sticks until Finish, and no kernel is launched after it.
class CudaQueue final : public Queue {
 public:
  CudaQueue();
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override;

  void Upload(void* device, const void* host, int64_t bytes) override;
  void Download(void* host, const void* device, int64_t bytes) override;
  void Zero(void* device, int64_t bytes) override;
  void Follow(Queue& other) override;
  // Launches directly the first time, so that working space is allocated, and as a CUDA graph
  // from then on.
  void Replay(const std::string& name, absl::FunctionRef<void()> launches) override;
  absl::Status Finish() override;

  cudaStream_t stream() const { return stream_; }
  using Queue::Note;
  void Note(cudaError_t error, const char* doing) { Note(CudaStatus(error, doing)); }

  // Working space for one launch, taken piece by piece after StartLaunch.
  void StartLaunch() { taken_ = 0; }
  template <class T>
  T* Scratch(int64_t count) {
    return reinterpret_cast<T*>(ScratchBytes(count * int64_t{sizeof(T)}));
  }

  // A library's handle for this stream, which the library makes and this keeps.
  std::shared_ptr<void> library_handle;

 private:
  static constexpr int64_t kStageBytes = 4 << 20;

  // Pinned host memory, which the device can copy to and from while the host goes on.
  struct Stage {
    std::shared_ptr<char> memory;
    int64_t used = 0;
    cudaEvent_t drained = nullptr;
  };
  struct Arrival {
    void* host;
    const char* staged;
    int64_t bytes;
  };
  struct Piece {
    DeviceMemory memory;
    int64_t bytes = -1;
  };

  // Takes `bytes` of a stage. Null after a failure.
  void UploadStaged(void* device, const void* host, int64_t bytes);
  char* Take(Stage& stage, int64_t bytes);
  void Deliver();
  cudaGraphExec_t Capture(absl::FunctionRef<void()> launches);
  char* ScratchBytes(int64_t bytes);

  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;

  std::array<Stage, 2> uploads_;  // The host fills the first while the device drains the other.
  Stage downloads_;
  std::vector<Arrival> arrivals_;

  struct Recording {
    int runs = 0;
    cudaGraphExec_t graph = nullptr;
  };
  std::map<std::string, Recording> recordings_;

  std::vector<Piece> pieces_;
  std::vector<DeviceMemory> outgrown_;  // Pieces that a captured graph may still use.
  size_t taken_ = 0;
};

}  // namespace octavo
