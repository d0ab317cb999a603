#include "base/thread_pool.h"

#include <immintrin.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/stopwatch.h"

namespace octavo {

// Work often comes back within microseconds, and waking a sleeping thread takes longer than that.
// It must not yield meanwhile: any busy process would then get the core for milliseconds.
void ThreadPool::Bell::Await(absl::FunctionRef<bool()> has_happened) {
  constexpr double kSpinSeconds = 100e-6;
  for (const Stopwatch spinning; spinning.Seconds() < kSpinSeconds; _mm_pause()) {
    if (has_happened()) return;
  }
  std::unique_lock lock(mutex_);
  rung_.wait(lock, has_happened);
}

void ThreadPool::Bell::Ring() {
  const std::lock_guard lock(mutex_);
  rung_.notify_one();
}

ThreadPool::ThreadPool(int size) : parts_(std::max(size, 1)) {
  absl::Cleanup if_one_cannot_start = [this] { EndThreads(); };
  for (int i = 1; i < size; ++i) threads_.emplace_back([this, i] { Serve(i); });
  std::move(if_one_cannot_start).Cancel();
}

ThreadPool::~ThreadPool() { EndThreads(); }

void ThreadPool::EndThreads() {
  is_ending_ = true;
  for (Part& part : parts_) part.bell.Ring();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Run(int count, absl::FunctionRef<void(int)> work) {
  OCTAVO_CHECK(count <= size());
  work_ = &work;
  unfinished_ = count;
  for (int i = 0; i < count; ++i) {
    parts_[i].is_open = true;
    if (i > 0) parts_[i].bell.Ring();
  }
  for (int i = 0; i < count; ++i) DoIfOpen(i);
  parts_[0].bell.Await([&] { return unfinished_ == 0; });
  for (int i = 0; i < count; ++i) {
    if (parts_[i].thrown) std::rethrow_exception(parts_[i].thrown);
  }
}

bool ThreadPool::DoIfOpen(int index) {
  Part& part = parts_[index];
  if (!part.is_open.exchange(false)) return false;
  part.thrown = nullptr;
  try {
    (*work_)(index);
  } catch (...) {
    part.thrown = std::current_exception();
  }
  return --unfinished_ == 0;
}

void ThreadPool::ForEach(int64_t count, absl::FunctionRef<void(int64_t)> work) {
  std::atomic<int64_t> next = 0;
  Run(static_cast<int>(std::min<int64_t>(size(), count)), [&](int) {
    for (int64_t i = next++; i < count; i = next++) work(i);
  });
}

void ThreadPool::Serve(int index) {
  while (!is_ending_) {
    parts_[index].bell.Await([&] { return parts_[index].is_open || is_ending_; });
    if (DoIfOpen(index)) parts_[0].bell.Ring();
  }
}

}  // namespace octavo
