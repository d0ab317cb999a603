#include "kernels/cuda/queue.h"

#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace octavo {

absl::Status CudaStatus(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  return absl::InternalError(
      absl::StrFormat("CUDA error %d while %s: %s. Run octavo doctor on this machine.",
                      static_cast<int>(error), doing, cudaGetErrorString(error)));
}

absl::StatusOr<DeviceMemory> AllocateOnGpu(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t error = cudaMalloc(&memory, std::max(bytes, kAlignment));
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return NotRetryable(
        "The GPU has no room for a block of %s. Lower train.micro_batch, or stop other programs on "
        "it.",
        ByteSize(bytes));
  }
  RETURN_IF_ERROR(CudaStatus(error, "allocating"));
  return DeviceMemory(static_cast<char*>(memory), cudaFree);
}

std::span<const char> PagesToPin(const void* host, int64_t bytes) {
  constexpr int64_t kLeastBytes = 256 << 10;
  static const int64_t kPageBytes = sysconf(_SC_PAGESIZE);
  if (bytes < kLeastBytes) return {};
  const auto address = reinterpret_cast<int64_t>(host);
  const int64_t skipped = RoundUp(address, kPageBytes) - address;
  return {static_cast<const char*>(host) + skipped,
          static_cast<size_t>((bytes - skipped) / kPageBytes * kPageBytes)};
}

CudaQueue::CudaQueue() {
  Note(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
  for (cudaEvent_t* event : {&event_, &uploads_[0].drained, &uploads_[1].drained}) {
    Note(cudaEventCreateWithFlags(event, cudaEventDisableTiming), "making an event");
  }
}

CudaQueue::~CudaQueue() {
  library_handle.reset();
  for (const auto& [name, recording] : recordings_) {
    if (recording.graph != nullptr) cudaGraphExecDestroy(recording.graph);
  }
  for (cudaEvent_t event : {event_, uploads_[0].drained, uploads_[1].drained})
    cudaEventDestroy(event);
  cudaStreamDestroy(stream_);
}

char* CudaQueue::Take(Stage& stage, int64_t bytes) {
  if (stage.memory == nullptr) {
    void* memory = nullptr;
    Note(cudaMallocHost(&memory, kStageBytes), "pinning host memory");
    if (memory != nullptr) stage.memory.reset(static_cast<char*>(memory), cudaFreeHost);
  }
  return ok() ? stage.memory.get() + std::exchange(stage.used, stage.used + bytes) : nullptr;
}

void CudaQueue::Upload(void* device, const void* host, int64_t bytes) {
  const std::span<const char> pages = PagesToPin(host, bytes);
  cudaPointerAttributes source = {};
  if (!pages.empty()) Note(cudaPointerGetAttributes(&source, pages.data()), "uploading");
  if (source.type != cudaMemoryTypeHost) return UploadStaged(device, host, bytes);
  char* to = static_cast<char*>(device);
  const int64_t first = pages.data() - static_cast<const char*>(host);
  const int64_t end = first + std::ssize(pages);
  UploadStaged(to, host, first);
  Note(cudaMemcpyAsync(to + first, pages.data(), pages.size(), cudaMemcpyHostToDevice, stream_),
       "uploading");
  UploadStaged(to + end, pages.data() + pages.size(), bytes - end);
}

void CudaQueue::UploadStaged(void* device, const void* host, int64_t bytes) {
  for (int64_t at = 0; at < bytes && ok(); at += kStageBytes) {
    const int64_t size = std::min(kStageBytes, bytes - at);
    if (uploads_[0].used + size > kStageBytes) {
      Note(cudaEventRecord(uploads_[0].drained, stream_), "uploading");
      std::swap(uploads_[0], uploads_[1]);
      Note(cudaEventSynchronize(uploads_[0].drained), "uploading");
      uploads_[0].used = 0;
    }
    char* staged = Take(uploads_[0], size);
    if (staged == nullptr) return;
    std::memcpy(staged, static_cast<const char*>(host) + at, size);
    Note(cudaMemcpyAsync(static_cast<char*>(device) + at, staged, size, cudaMemcpyHostToDevice,
                         stream_),
         "uploading");
  }
}

void CudaQueue::Download(void* host, const void* device, int64_t bytes) {
  for (int64_t at = 0; at < bytes && ok(); at += kStageBytes) {
    const int64_t size = std::min(kStageBytes, bytes - at);
    if (downloads_.used + size > kStageBytes) Deliver();
    char* staged = Take(downloads_, size);
    if (staged == nullptr) return;
    Note(cudaMemcpyAsync(staged, static_cast<const char*>(device) + at, size,
                         cudaMemcpyDeviceToHost, stream_),
         "downloading");
    arrivals_.push_back({static_cast<char*>(host) + at, staged, size});
  }
}

void CudaQueue::Deliver() {
  Note(cudaStreamSynchronize(stream_), "running kernels");
  for (const Arrival& arrival : arrivals_) std::memcpy(arrival.host, arrival.staged, arrival.bytes);
  arrivals_.clear();
  downloads_.used = 0;
}

void CudaQueue::Zero(void* device, int64_t bytes) {
  if (bytes > 0) Note(cudaMemsetAsync(device, 0, bytes, stream_), "clearing memory");
}

void CudaQueue::Follow(Queue& other) {
  auto& earlier = static_cast<CudaQueue&>(other);
  Note(cudaEventRecord(earlier.event_, earlier.stream_), "ordering streams");
  Note(cudaStreamWaitEvent(stream_, earlier.event_, 0), "ordering streams");
}

cudaGraphExec_t CudaQueue::Capture(absl::FunctionRef<void()> launches) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  Note(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "capturing");
  launches();
  Note(cudaStreamEndCapture(stream_, &graph), "capturing");
  if (ok()) Note(cudaGraphInstantiateWithFlags(&ready, graph, 0), "capturing");
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (ok()) return ready;
  Warn("A part of the step cannot be a CUDA graph, and is launched kernel by kernel: %s",
       TakeStatus().message());
  cudaGetLastError();
  return nullptr;
}

void CudaQueue::Replay(const std::string& name, absl::FunctionRef<void()> launches) {
  if (!ok()) return;
  Recording& recording = recordings_[name];
  nvtxRangePushA(name.c_str());
  if (recording.runs == 1) recording.graph = Capture(launches);
  recording.runs = std::min(recording.runs + 1, 2);
  if (recording.graph != nullptr) {
    Note(cudaGraphLaunch(recording.graph, stream_), "launching a graph");
  } else {
    launches();
  }
  nvtxRangePop();
}

absl::Status CudaQueue::Finish() {
  Deliver();
  uploads_[0].used = 0;
  return TakeStatus();
}

char* CudaQueue::ScratchBytes(int64_t bytes) {
  if (taken_ == pieces_.size()) pieces_.emplace_back();
  Piece& piece = pieces_[taken_++];
  if (piece.bytes < bytes) {
    // Doubling bounds what is outgrown by what is in use.
    bytes = std::max(bytes, 2 * piece.bytes);
    const absl::StatusOr<DeviceMemory> memory = AllocateOnGpu(bytes);
    Note(memory.status());
    if (memory.ok()) outgrown_.push_back(std::exchange(piece, {*memory, bytes}).memory);
  }
  return piece.memory.get();
}

}  // namespace octavo
