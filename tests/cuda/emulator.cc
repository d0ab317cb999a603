// Fibers switch stacks with longjmp, which the fortified one refuses.
#undef _FORTIFY_SOURCE

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <deque>
#include <numeric>
#include <random>

#include "kernels/cuda/intrinsics.h"

namespace octavo::emulator {
namespace {

using gpu::kWarp;
using simulator::Require;

constexpr int kMostThreads = 256, kCopyBytes = 16;
constexpr int kMostSharedBytes = 99 << 10;  // Of a block, on the smallest card with tuned kernels.
constexpr size_t kStackBytes = 256 << 10;

struct Context {
  jmp_buf registers;
  const void* stack = nullptr;
  size_t stack_bytes = 0;
};

struct Fiber : Context {
  enum State { kReady, kAtWarpInstruction, kAtBarrier, kDone } state = kDone;
  WarpInstruction instruction = nullptr;
  void* operands = nullptr;
  int barriers = 0;

  struct Copy {
    char* to;
    const void* from;
    size_t group;
  };
  std::deque<Copy> copies;
  size_t groups = 0;
};

Context scheduler;
Fiber fibers[kMostThreads];
const std::function<void()>* running_kernel = nullptr;

// AddressSanitizer must be told when the stack changes.
void Leave([[maybe_unused]] void** saved, [[maybe_unused]] const Context& to) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(saved, to.stack, to.stack_bytes);
#endif
}
void Arrive([[maybe_unused]] void* saved, [[maybe_unused]] Context& from) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(saved, &from.stack, &from.stack_bytes);
#endif
}

[[gnu::noinline]] void Switch(Context& from, Context& to) {
  void* saved = nullptr;
  if (_setjmp(from.registers) == 0) {
    Leave(&saved, to);
    _longjmp(to.registers, 1);
  }
  Arrive(saved, to);
}

void Yield(Fiber::State state) {
  Fiber& fiber = fibers[running.thread];
  fiber.state = state;
  Switch(fiber, scheduler);
}

void FiberMain() {
  Arrive(nullptr, scheduler);
  while (true) {
    (*running_kernel)();
    Yield(Fiber::kDone);
  }
}

// Only the first entry goes through ucontext, whose switches are system calls.
[[gnu::noinline]] void Start(Fiber& fiber) {
  ucontext_t entry;
  getcontext(&entry);
  entry.uc_stack = {.ss_sp = new char[kStackBytes], .ss_size = kStackBytes};
  fiber.stack = entry.uc_stack.ss_sp;
  fiber.stack_bytes = kStackBytes;
  makecontext(&entry, FiberMain, 0);
  void* saved = nullptr;
  if (_setjmp(scheduler.registers) == 0) {
    Leave(&saved, fiber);
    setcontext(&entry);
  }
  Arrive(saved, fiber);
}

// Until each of its threads is at a barrier or done.
void RunWarp(int first_thread, std::minstd_rand& random) {
  Fiber* lanes = fibers + first_thread;
  while (true) {
    const auto order = static_cast<int>(random() % kWarp);
    for (int i = 0; i < kWarp; ++i) {
      running.thread = first_thread + (i ^ order);
      Fiber& fiber = fibers[running.thread];
      if (fiber.state != Fiber::kReady) continue;
      fiber.stack == nullptr ? Start(fiber) : Switch(scheduler, fiber);
    }
    if (std::count_if(lanes, lanes + kWarp, [](const Fiber& lane) {
          return lane.state == Fiber::kAtWarpInstruction;
        }) == 0)
      return;
    void* operands[kWarp];
    for (int i = 0; i < kWarp; ++i) {
      if (lanes[i].state != Fiber::kAtWarpInstruction ||
          lanes[i].instruction != lanes[0].instruction)
        Require(false, "all threads of a warp take part in its joint instructions");
      operands[i] = lanes[i].operands;
      lanes[i].state = Fiber::kReady;
    }
    lanes[0].instruction(operands);
  }
}

void RunBlock(int threads, std::minstd_rand& random) {
  const std::span block(fibers, threads);
  for (Fiber& fiber : block) {
    fiber.state = Fiber::kReady;
    fiber.barriers = 0;
    fiber.copies.clear();
  }
  std::vector<int> warps(threads / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  for (bool waiting = true; waiting;) {
    std::shuffle(warps.begin(), warps.end(), random);
    for (const int warp : warps) RunWarp(warp * kWarp, random);
    waiting = false;
    for (Fiber& fiber : block) {
      if (fiber.state != Fiber::kAtBarrier) continue;
      fiber.state = Fiber::kReady;
      waiting = true;
    }
  }
}

void RunGrid(gpu::Blocks blocks, int threads, int shared_bytes,
             const std::function<void()>& kernel) {
  static std::minstd_rand random(simulator::Setting("SEED", 1));
  std::vector<gpu::Words<4>> shared(CeilDivide(shared_bytes, sizeof(gpu::Words<4>)));
  running.shared = reinterpret_cast<char*>(shared.data());
  running.shared_bytes = shared_bytes;
  running_kernel = &kernel;
  for (int i = blocks.x * blocks.y * blocks.z - 1; i >= 0; --i) {
    running.block = {i % blocks.x, i / blocks.x % blocks.y, i / blocks.x / blocks.y};
    std::fill_n(running.shared, shared_bytes, -1);
    RunBlock(threads, random);
  }
}

}  // namespace

void Launch(cudaStream_t stream, gpu::Blocks blocks, int threads, int shared_bytes,
            std::function<void()> kernel) {
  Require(blocks.x > 0 && blocks.y > 0 && blocks.z > 0 && std::max(blocks.y, blocks.z) < 1 << 16,
          "a grid has blocks, and under 65,536 along y and z");
  Require(threads % kWarp == 0 && threads <= kMostThreads && shared_bytes <= kMostSharedBytes,
          "a block fits on a multiprocessor");
  simulator::EnqueueKernel(
      stream, [=, kernel = std::move(kernel)] { RunGrid(blocks, threads, shared_bytes, kernel); });
}

void SyncBlock() {
  static const int kSkipped = simulator::Setting("SKIP_BARRIER");
  if (++fibers[running.thread].barriers != kSkipped) Yield(Fiber::kAtBarrier);
}

void WithWarp(WarpInstruction instruction, void* operands) {
  fibers[running.thread].instruction = instruction;
  fibers[running.thread].operands = operands;
  Yield(Fiber::kAtWarpInstruction);
}

void CopyAsync(char* shared, const void* global) {
  RequireAligned(shared, kCopyBytes);
  RequireAligned(global, kCopyBytes);
  Require(shared >= running.shared && shared + kCopyBytes <= running.shared + running.shared_bytes,
          "an asynchronous copy goes to the block's shared memory");
  std::fill_n(shared, kCopyBytes, -1);
  Fiber& fiber = fibers[running.thread];
  fiber.copies.push_back({shared, global, fiber.groups});
}

void CommitCopies() { ++fibers[running.thread].groups; }

void AwaitCopiesButFor(size_t pending) {
  Fiber& fiber = fibers[running.thread];
  for (; !fiber.copies.empty() && fiber.copies.front().group + pending < fiber.groups;
       fiber.copies.pop_front())
    std::memcpy(fiber.copies.front().to, fiber.copies.front().from, kCopyBytes);
}

}  // namespace octavo::emulator
