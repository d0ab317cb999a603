#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace octavo {

// A fixed team of threads, of which the caller of Run is the first. One Run at a time. What
// the work throws, such as for lack of memory, comes out of Run once all threads are done.
class ThreadPool {
 public:
  explicit ThreadPool(int size);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(threads_.size()) + 1; }

  // Calls work(i) on thread i for each i below `count`, which is at most size(), and waits.
  void Run(int count, absl::FunctionRef<void(int)> work);

  // Calls work(i) for each i below `count`, on whichever thread is free, and waits.
  void ForEach(int64_t count, absl::FunctionRef<void(int64_t)> work);

 private:
  void Serve(int index);
  void Work(int index);
  void EndThreads();

  std::vector<std::atomic<uint32_t>> orders_;  // Per thread: how many it has been given.
  std::vector<std::exception_ptr> thrown_;     // Per thread.
  std::atomic<int> running_ = 0;
  const absl::FunctionRef<void(int)>* work_ = nullptr;  // Null orders a thread to end.
  std::vector<std::thread> threads_;
};

}  // namespace octavo
