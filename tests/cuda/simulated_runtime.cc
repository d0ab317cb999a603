#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/tensor.h"
#include "cuda/simulator.h"

using Work = std::function<bool()>;

struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  std::deque<Work> waiting;
  size_t done = 0;
  CUgraph_st* capture = nullptr;

  size_t end() const { return done + waiting.size(); }
};
struct CUevent_st {
  cudaStream_t stream = nullptr;
  size_t position = 0;
};

namespace octavo::simulator {
namespace {

constexpr int64_t kAddressSpace = int64_t{64} << 30, kPage = 4096;

struct Machine {
  char* memory = static_cast<char*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  int64_t top = 0, in_use = 0;
  std::map<const char*, int64_t> blocks, pinned;
  std::deque<CUstream_st> streams;  // Never removed: work outlives its stream's destruction.
  bool in_step = false;
  int device = -1, captures = 0, depth = 0;
};

Machine& TheMachine() {
  static auto* machine = new Machine;
  return *machine;
}

int64_t TotalMemory() { return int64_t{Setting("MEMORY", 8192)} << 20; }

std::vector<int> VisibleDevices() {
  std::vector<int> devices;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  for (int i = 0; visible == nullptr && i < Setting("GPUS", 1); ++i) devices.push_back(i);
  for (const auto part :
       absl::StrSplit(visible == nullptr ? "" : visible, ',', absl::SkipEmpty())) {
    Require(absl::SimpleAtoi(part, &devices.emplace_back()), "CUDA_VISIBLE_DEVICES holds numbers");
  }
  return devices;
}

bool Within(const std::map<const char*, int64_t>& blocks, const void* address, size_t bytes) {
  const auto* begin = static_cast<const char*>(address);
  auto block = blocks.upper_bound(begin);
  return block != blocks.begin() && (--block, begin + bytes <= block->first + block->second);
}

// The device's memory can be touched only while this lives.
struct DeviceAccess {
  DeviceAccess() {
    if (TheMachine().depth++ == 0)
      mprotect(TheMachine().memory, TheMachine().top, PROT_READ | PROT_WRITE);
  }
  ~DeviceAccess() {
    if (--TheMachine().depth == 0) mprotect(TheMachine().memory, TheMachine().top, PROT_NONE);
  }
};

// Kernels that are skipped need no large block filled, and touching its pages would take long.
void Fill(void* to, int value, size_t bytes) {
  if (bytes < (1 << 20) || Setting("SKIP_KERNELS") == 0) std::memset(to, value, bytes);
}

// Whether the event's stream has got that far.
bool Advance(CUevent_st to) {
  if (to.stream == nullptr || to.stream->done >= to.position) return true;
  const DeviceAccess access;
  for (; to.stream->done < to.position; ++to.stream->done) {
    if (!to.stream->waiting.front()()) return false;
    to.stream->waiting.pop_front();
  }
  return true;
}

cudaError_t Await(CUevent_st event) {
  Require(TheMachine().captures == 0, "the host does not wait during a capture");
  while (!Advance(event)) std::this_thread::yield();
  return cudaSuccess;
}

void AwaitAll() {
  for (CUstream_st& stream : TheMachine().streams) Await({&stream, stream.end()});
}

}  // namespace

int Setting(const char* name, int otherwise) {
  const char* text = std::getenv((std::string("SIM_") + name).c_str());
  return text == nullptr ? otherwise : std::stoi(text);
}

void Require(bool rule, const char* broken) {
  if (rule) return;
  std::fprintf(stderr, "A rule of CUDA or NCCL is broken: %s.\n", broken);
  std::abort();
}

void Enqueue(cudaStream_t stream, Work work) {
  Require(stream != nullptr, "work goes to a stream of our own");
  if (stream->capture != nullptr) return stream->capture->work.push_back(std::move(work));
  stream->waiting.push_back(std::move(work));
}

void EnqueueKernel(cudaStream_t stream, std::function<void()> kernel) {
  static const bool kCounts = Setting("COUNT_LAUNCHES") != 0, kSkips = Setting("SKIP_KERNELS") != 0;
  static struct Counter {
    ~Counter() {
      if (kCounts) std::fprintf(stderr, "Kernels launched: %d\n", launches);
    }
    int launches = 0;
  } counter;
  Enqueue(stream, [kernel = std::move(kernel)] {
    ++counter.launches;
    if (!kSkips) kernel();
    return true;
  });
}

bool IsDeviceMemory(const void* address) { return Within(TheMachine().blocks, address, 1); }

int PhysicalDevice() { return VisibleDevices().at(TheMachine().device); }

extern "C" {

const char* cudaGetErrorString(cudaError_t /*error*/) { return "simulated"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = Setting("DRIVER", CUDART_VERSION);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(VisibleDevices().size());
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::snprintf(properties->name, sizeof properties->name, "Simulated GPU");
  properties->uuid.bytes[0] = static_cast<char>(VisibleDevices().at(device));
  properties->totalGlobalMem = TotalMemory();
  properties->major = Setting("CAPABILITY", 86) / 10;
  properties->minor = Setting("CAPABILITY", 86) % 10;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  TheMachine().device = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = TotalMemory();
  *free = *total - TheMachine().in_use;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t size) {
  Machine& m = TheMachine();
  const auto bytes = static_cast<int64_t>(size);
  Require(m.device >= 0 && m.captures == 0,
          "memory is allocated on an open device, outside captures");
  if (m.in_use + bytes > TotalMemory() || (m.in_step && Setting("NO_SCRATCH") != 0))
    return cudaErrorMemoryAllocation;
  char* block = m.memory + std::exchange(m.top, m.top + RoundUp(bytes + 1, kPage));
  ASAN_POISON_MEMORY_REGION(block, m.memory + m.top - block);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  m.in_use += m.blocks[block] = bytes;
  const DeviceAccess access;
  Fill(*address = block, 0xFF, bytes);  // NaN, for whoever reads it first.
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  AwaitAll();
  const int64_t bytes = TheMachine().blocks.extract(static_cast<char*>(address)).mapped();
  TheMachine().in_use -= bytes;
  madvise(address, bytes, MADV_DONTNEED);
  if (TheMachine().blocks.empty()) TheMachine().top = 0;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** address, size_t size) {
  *address = std::malloc(size);
  TheMachine().pinned[static_cast<char*>(*address)] = static_cast<int64_t>(size);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  AwaitAll();
  TheMachine().pinned.erase(static_cast<char*>(address));
  std::free(address);
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* address, size_t size, unsigned /*flags*/) {
  if (size == 0) return cudaErrorInvalidValue;
  Require((reinterpret_cast<size_t>(address) | size) % getpagesize() == 0,
          "host memory is pinned in whole pages");
  TheMachine().pinned[static_cast<char*>(address)] = static_cast<int64_t>(size);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* address) {
  TheMachine().pinned.erase(static_cast<char*>(address));
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  AwaitAll();
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  attributes->type = IsDeviceMemory(address)                   ? cudaMemoryTypeDevice
                     : Within(TheMachine().pinned, address, 1) ? cudaMemoryTypeHost
                                                               : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool up = kind == cudaMemcpyHostToDevice;
  Require(Within(TheMachine().blocks, up ? to : from, bytes) &&
              Within(TheMachine().pinned, up ? from : to, bytes),
          "a copy goes between a device block and pinned memory");
  Enqueue(stream, [=] { return std::memcpy(to, from, bytes) != nullptr; });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  Require(Within(TheMachine().blocks, to, bytes), "only a device block is cleared");
  TheMachine().in_step = bytes > (1 << 20);  // Only the allreduce is that large in the tests.
  Enqueue(stream, [=] { return Fill(to, value, bytes), true; });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = &TheMachine().streams.emplace_back();
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return Await({stream, stream->end()}); }
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Advance({stream, stream->end()}) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  Require(stream->capture == nullptr, "no event leaves a capture");
  *event = {stream, stream->end()};
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return Await(*event); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (Setting("IGNORE_WAITS") == 0)
    Enqueue(stream, [recorded = *event] { return Advance(recorded); });
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  ++TheMachine().captures;
  stream->capture = new CUgraph_st;
  return cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  --TheMachine().captures;
  *graph = std::exchange(stream->capture, nullptr);
  return cudaSuccess;
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *ready = new CUgraphExec_st{*graph};
  return cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  for (const Work& work : ready->work) Enqueue(stream, work);
  return cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
  delete ready;
  return cudaSuccess;
}

}  // extern "C"
}  // namespace octavo::simulator
