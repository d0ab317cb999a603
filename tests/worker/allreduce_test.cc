#include "worker/comm/allreduce.h"

#include "kernels/cpu/cpu_backend.h"
#include "support/testing.h"

namespace octavo {
namespace {

constexpr int64_t kFollow = 0;

// Notes each Follow, and the size of each sum that is started.
class Listener final : public Collective {
 public:
  explicit Listener(std::vector<int64_t>& sums) : sums_(sums) {}
  void Follow(Queue& /*queue*/) override { sums_.push_back(kFollow); }
  void StartSum(void* /*values*/, int64_t count, DType /*dtype*/) override {
    sums_.push_back(count);
  }
  void Poll() override {}
  void Join(Queue& /*queue*/) override {}
  absl::Status Wait() override { return absl::OkStatus(); }

 private:
  std::vector<int64_t>& sums_;
};

class AllreduceTest : public ::testing::Test {
 protected:
  // One value that is ready after two nodes, and two after five.
  Exchange For(int micro_batches) {
    pb::Plan plan;
    for (const auto [begin, end, ready] : {std::array{0, 8, 2}, std::array{8, 24, 5}}) {
      pb::Plan::Bucket& bucket = *plan.add_buckets();
      bucket.set_begin(begin);
      bucket.set_end(end);
      bucket.set_ready(ready);
    }
    return {plan, micro_batches, reinterpret_cast<char*>(memory_), listener_};
  }

  int64_t memory_[3] = {};
  std::vector<int64_t> sums_;
  Listener listener_{sums_};
  std::unique_ptr<Queue> queue_ = NewCpuBackend(nullptr)->NewQueue(Backend::QueueKind::kStream);
};

TEST_F(AllreduceTest, ABucketGoesWhileTheLastMicroBatchIsStillRunning) {
  Exchange allreduce = For(2);
  for (int nodes = 0; nodes <= 5; ++nodes) allreduce.Reached(nodes, *queue_);
  EXPECT_THAT(sums_, ElementsAre(kFollow, kFollow));
  for (int nodes = 0; nodes <= 2; ++nodes) allreduce.Reached(nodes, *queue_);
  EXPECT_THAT(sums_, ElementsAre(kFollow, kFollow, kFollow, 1));
}

TEST_F(AllreduceTest, ASpareRankStartsEverySumOfEveryStep) {
  Exchange allreduce = For(0);
  allreduce.Join(*queue_);
  allreduce.Join(*queue_);
  EXPECT_THAT(sums_, ElementsAre(kFollow, 1, 2, kFollow, 1, 2));
}

}  // namespace
}  // namespace octavo
