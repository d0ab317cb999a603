#include "base/thread_pool.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace octavo {
namespace {

// Work often comes back within microseconds, and waking a sleeping thread takes longer than that.
template <class T>
void AwaitChange(const std::atomic<T>& value, T old) {
  constexpr int kYields = 200;
  for (int i = 0; i < kYields && value == old; ++i) std::this_thread::yield();
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int size) : orders_(size), thrown_(std::max(size, 1)) {
  absl::Cleanup if_one_cannot_start = [this] { EndThreads(); };
  for (int i = 1; i < size; ++i) threads_.emplace_back([this, i] { Serve(i); });
  std::move(if_one_cannot_start).Cancel();
}

ThreadPool::~ThreadPool() { EndThreads(); }

void ThreadPool::EndThreads() {
  work_ = nullptr;
  for (auto& order : orders_) {
    ++order;
    order.notify_one();
  }
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Run(int count, absl::FunctionRef<void(int)> work) {
  OCTAVO_CHECK(count <= size());
  if (count == 0) return;
  work_ = &work;
  running_ = count - 1;
  for (int i = 1; i < count; ++i) {
    ++orders_[i];
    orders_[i].notify_one();
  }
  Work(0);
  while (const int running = running_) AwaitChange(running_, running);
  for (int i = 0; i < count; ++i) {
    if (thrown_[i]) std::rethrow_exception(thrown_[i]);
  }
}

void ThreadPool::Work(int index) {
  if (thrown_[index]) thrown_[index] = nullptr;
  try {
    (*work_)(index);
  } catch (...) {
    thrown_[index] = std::current_exception();
  }
}

void ThreadPool::ForEach(int64_t count, absl::FunctionRef<void(int64_t)> work) {
  std::atomic<int64_t> next = 0;
  Run(static_cast<int>(std::min<int64_t>(size(), count)), [&](int) {
    for (int64_t i = next++; i < count; i = next++) work(i);
  });
}

void ThreadPool::Serve(int index) {
  for (uint32_t served = 0;; ++served) {
    AwaitChange(orders_[index], served);
    if (work_ == nullptr) return;
    Work(index);
    --running_;
    running_.notify_one();
  }
}

}  // namespace octavo
