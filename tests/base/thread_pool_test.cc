#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <new>

namespace octavo {
namespace {

TEST(ThreadPool, WhatAnyThreadThrowsReachesTheCallerAndThePoolGoesOn) {
  ThreadPool pool(3);
  for (int thrower = 0; thrower < pool.size(); ++thrower) {
    std::atomic<int> done = 0;
    const auto work = [&](int thread) {
      if (thread == thrower) throw std::bad_alloc();
      ++done;
    };
    EXPECT_THROW(pool.Run(3, work), std::bad_alloc);
    EXPECT_EQ(done, 2);
    pool.Run(3, [&](int) { ++done; });
    EXPECT_EQ(done, 5);
  }
}

}  // namespace
}  // namespace octavo
