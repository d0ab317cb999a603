#include "kernels/cuda/launch_table.h"

namespace octavo {

void LaunchTable::Add(int blocks, std::string_view work, Start start) {
  if (next_ == launches_.size()) launches_.push_back({std::move(start)});
  SharedLaunch& launch = launches_[next_++];
  OCTAVO_CHECK(launch.works.size() == launch.end_blocks.size() * work.size());
  if (blocks == 0) return;
  launch.works += work;
  launch.end_blocks.push_back((launch.end_blocks.empty() ? 0 : launch.end_blocks.back()) + blocks);
}

void LaunchTable::Launch(CudaQueue& queue) {
  for (SharedLaunch& launch : launches_) {
    const auto count = static_cast<int>(launch.end_blocks.size());
    if (count == 0) continue;
    const int64_t work_bytes = RoundUp(std::ssize(launch.works), kAlignment),
                  end_bytes = count * int64_t{sizeof(int)};
    if (launch.memory == nullptr) {
      const absl::StatusOr<DeviceMemory> memory = AllocateOnGpu(work_bytes + end_bytes);
      if (!memory.ok()) return queue.Note(memory.status());
      launch.memory = *memory;
      queue.Upload(memory->get(), launch.works.data(), std::ssize(launch.works));
      queue.Upload(memory->get() + work_bytes, launch.end_blocks.data(), end_bytes);
    }
    const char* memory = launch.memory.get();
    launch.start(queue, launch.end_blocks.back(),
                 {memory, reinterpret_cast<const int*>(memory + work_bytes), count});
  }
}

}  // namespace octavo
