#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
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

  // Calls work(i) for each i below `count`, which is at most size(), and waits. Thread i does that,
  // unless the caller gets to it first. So a thread that has lost its core holds nothing up that it
  // has not begun.
  void Run(int count, absl::FunctionRef<void(int)> work);

  // Calls work(i) for each i below `count`, on whichever thread is free, and waits.
  void ForEach(int64_t count, absl::FunctionRef<void(int64_t)> work);

 private:
  // One thread waits at it for what others do.
  class Bell {
   public:
    void Await(absl::FunctionRef<bool()> has_happened);
    void Ring();

   private:
    std::mutex mutex_;
    std::condition_variable rung_;
  };

  // A thread's part of the work. The first is the caller's.
  struct alignas(64) Part {
    std::atomic<bool> is_open = false;
    std::exception_ptr thrown;
    Bell bell;
  };

  void Serve(int index);
  // Returns whether it has finished the last part.
  bool DoIfOpen(int index);
  void EndThreads();

  std::vector<Part> parts_;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> is_ending_ = false;
  const absl::FunctionRef<void(int)>* work_ = nullptr;
  std::vector<std::thread> threads_;
};

}  // namespace octavo
