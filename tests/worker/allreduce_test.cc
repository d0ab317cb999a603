#include "worker/comm/allreduce.h"

#include "kernels/cpu/cpu_backend.h"
#include "support/testing.h"

namespace octavo {
namespace {

constexpr int64_t kFollow = 0;

// Notes the bytes of each sum that is started. The other ranks add zeros.
class Listener final : public Collective {
 public:
  explicit Listener(std::vector<int64_t>& sums) : sums_(sums) {}
  void Follow(Queue& /*queue*/) override {}
  void StartSum(void* /*values*/, int64_t count, DType dtype) override {
    sums_.push_back(count * SizeOf(dtype));
  }
  void Poll() override {}
  void Join(Queue& /*queue*/) override {}
  absl::Status Wait() override { return absl::OkStatus(); }

 private:
  std::vector<int64_t>& sums_;
};

class AllreduceTest : public ::testing::Test {
 protected:
  void AddBucket(int64_t values, int ready, bool narrow = false) {
    pb::Plan::Bucket& bucket = *plan_.add_buckets();
    bucket.set_begin(std::ssize(memory_) * 8);
    memory_.resize(memory_.size() + values);
    bucket.set_end(std::ssize(memory_) * 8);
    bucket.set_ready(ready);
    bucket.set_narrow(narrow);
  }

  std::unique_ptr<Allreduce> For(int micro_batches) {
    for (int rank = 0; rank < 2; ++rank) plan_.add_shares();
    return *Allreduce::Create(plan_, micro_batches, reinterpret_cast<char*>(memory_.data()),
                              *backend_, listener_);
  }

  pb::Plan plan_;
  std::vector<int64_t> memory_, sums_;
  Listener listener_{sums_};
  std::unique_ptr<Backend> backend_ = NewCpuBackend(nullptr);
  std::unique_ptr<Queue> queue_ = backend_->NewQueue(Backend::QueueKind::kStream);
};

TEST_F(AllreduceTest, ABucketGoesWhileTheLastMicroBatchIsStillRunning) {
  AddBucket(1, /*ready=*/2);
  AddBucket(2, /*ready=*/5);
  const auto allreduce = For(2);
  for (int nodes = 0; nodes <= 5; ++nodes) allreduce->Reached(nodes, *queue_);
  EXPECT_THAT(sums_, ElementsAre());
  for (int nodes = 0; nodes <= 2; ++nodes) allreduce->Reached(nodes, *queue_);
  EXPECT_THAT(sums_, ElementsAre(8));
}

TEST_F(AllreduceTest, ASpareRankStartsEverySumOfEveryStep) {
  AddBucket(1, /*ready=*/2);
  AddBucket(2, /*ready=*/5);
  const auto allreduce = For(0);
  for (int step = 0; step < 2; ++step) EXPECT_TRUE(allreduce->Join(*queue_).ok());
  EXPECT_THAT(sums_, ElementsAre(8, 16, 8, 16));
}

TEST_F(AllreduceTest, OnlyABucketThatCouldOverflowIsSentAgainInFull) {
  constexpr int64_t kValues = 4 * kPartsOfBucket, kFlags = 2 * kPartsOfBucket;
  for (int ready = 0; ready < 2; ++ready) AddBucket(kValues, ready, /*narrow=*/true);
  memory_.front() = -(INT32_MAX / 2);
  memory_.back() = INT32_MAX / 2 + 1;
  const std::vector<int64_t> before = memory_;
  EXPECT_TRUE(For(0)->Join(*queue_).ok());
  EXPECT_THAT(sums_, ElementsAre(4 * kValues, 4 * kValues, 4 * kFlags, 8 * kValues));
  EXPECT_EQ(memory_, before);
}

}  // namespace
}  // namespace octavo
