// Lets independent calls of one kernel share their launches. What each call would have passed to
// its n-th launch goes into a table on the device, and one launch works through that table.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/cuda/queue.h"

namespace octavo {

class LaunchTable {
 public:
  // On the device: the work of each call, and the block at which each ends.
  struct Entries {
    const void* works = nullptr;
    const int* end_blocks = nullptr;
    int count = 0;
  };
  using Start = std::function<void(CudaQueue&, int blocks, Entries)>;

  void StartCall() { next_ = 0; }
  // The call's next launch. It is of the same kernel in every call, so any call's `start` will do.
  void Add(int blocks, std::string_view work, Start start);

  // Uploads the table the first time, which must not be during a capture.
  void Launch(CudaQueue& queue);

 private:
  struct SharedLaunch {
    Start start;
    std::string works;
    std::vector<int> end_blocks;
    DeviceMemory memory;
  };

  std::vector<SharedLaunch> launches_;
  size_t next_ = 0;
};

}  // namespace octavo
