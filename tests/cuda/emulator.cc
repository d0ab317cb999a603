#include <sanitizer/common_interface_defs.h>

#include <algorithm>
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
// With a power of two, the tops of all stacks would compete for the same few lines of the cache.
constexpr size_t kStackBytes = (256 << 10) + 1088;

struct Context {
  // Where it goes on. The compiler keeps all other registers on the stack.
  void *instruction_pointer = nullptr, *stack_pointer = nullptr, *frame_pointer = nullptr;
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

// The threads of a warp that have yet to run in this round, the next one last.
int turns[kWarp], turns_left = 0;

// AddressSanitizer must be told when the stack changes. It tells in turn where the last one was.
[[maybe_unused]] Context* last_left = nullptr;
void Leave([[maybe_unused]] void** saved, [[maybe_unused]] Context& from,
           [[maybe_unused]] const Context& to) {
#ifdef __SANITIZE_ADDRESS__
  last_left = &from;
  __sanitizer_start_switch_fiber(saved, to.stack, to.stack_bytes);
#endif
}
void Arrive([[maybe_unused]] void* saved) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(saved, &last_left->stack, &last_left->stack_bytes);
#endif
}

// The C library's ways to switch stacks take most of an emulation's time. This one also leaves
// calls and returns in pairs, so the processor predicts where each thread of a warp returns to.
[[gnu::noinline]] void Switch(Context& from, Context& to) {
  void* saved = nullptr;
  Leave(&saved, from, to);
  Context *old = &from, *next = &to;
  asm volatile(R"(
    lea 1f(%%rip), %%rax
    mov %%rax, (%0)
    mov %%rsp, 8(%0)
    mov %%rbp, 16(%0)
    mov 8(%1), %%rsp
    mov 16(%1), %%rbp
    jmp *(%1)
1:)"
               : "+D"(old), "+S"(next)
               :
               : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
                 "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                 "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
  Arrive(saved);
}

Context& NextTurn() {
  if (turns_left == 0) return scheduler;
  running.thread = turns[--turns_left];
  return fibers[running.thread];
}

void Yield(Fiber::State state) {
  Fiber& fiber = fibers[running.thread];
  fiber.state = state;
  Switch(fiber, NextTurn());
}

void FiberMain() {
  Arrive(nullptr);
  while (true) {
    (*running_kernel)();
    Yield(Fiber::kDone);
  }
}

void GiveStack(Fiber& fiber) {
  char* stack = new char[kStackBytes];
  fiber.stack = stack;
  fiber.stack_bytes = kStackBytes;
  // A function starts with its return address on the stack.
  fiber.stack_pointer = stack + kStackBytes - sizeof(void*);
  fiber.instruction_pointer = reinterpret_cast<void*>(FiberMain);
}

// Until each of its threads is at a barrier or done.
void RunWarp(int first_thread, std::minstd_rand& random) {
  Fiber* lanes = fibers + first_thread;
  while (true) {
    const auto order = static_cast<int>(random() % kWarp);
    for (int i = 0; i < kWarp; ++i) {
      if (lanes[i ^ order].state == Fiber::kReady) turns[turns_left++] = first_thread + (i ^ order);
    }
    if (turns_left > 0) Switch(scheduler, NextTurn());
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
    if (fiber.stack == nullptr) GiveStack(fiber);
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
