#include "data/loader.h"

#include <numeric>

#include "data/order.h"
#include "support/testing.h"

namespace octavo {
namespace {

// Sample i has the label i + 1, and those from `first_bad` on cannot be read.
class Counting final : public Source {
 public:
  explicit Counting(int64_t size, int64_t first_bad = INT64_MAX)
      : Source({.size = size, .sample = {DType::kUint8, {1}}}), first_bad_(first_bad) {}
  absl::Status Read(int64_t index, char* /*sample*/, char* label) const override {
    ClassOf(label) = static_cast<int32_t>(index + 1);
    return index < first_bad_ ? absl::OkStatus() : BadInput("sample %d", index);
  }

 private:
  int64_t first_bad_;
};

// The labels of all ranks, in the order of their positions.
std::vector<int32_t> Stream(int64_t size, int64_t ranks, int threads, Shard shard) {
  std::vector<int32_t> labels((shard.end_step - shard.first_step) * shard.batch);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    shard.first = shard.batch * rank / ranks;
    shard.count = shard.batch * (rank + 1) / ranks - shard.first;
    Loader loader(std::make_shared<Counting>(size), shard, threads);
    for (int64_t step = shard.first_step; step < shard.end_step; ++step) {
      const Batch& batch = *Must(loader.Next());
      std::ranges::copy(batch.labels.values<int32_t>(),
                        labels.begin() + batch.first_position - shard.first_step * shard.batch);
    }
  }
  return labels;
}

TEST(LoaderTest, EachSampleComesOnceAnEpochForAnyRanksAndThreads) {
  constexpr int64_t kSize = 333;
  const Shard shard = {.batch = 50, .end_step = 20, .shuffle_seed = 7};
  const std::vector<int32_t> alone = Stream(kSize, 1, 1, shard);
  for (int64_t epoch = 0; epoch < 3; ++epoch) {
    EXPECT_EQ(std::set(alone.begin() + epoch * kSize, alone.begin() + (epoch + 1) * kSize).size(),
              kSize);
  }
  EXPECT_FALSE(std::equal(alone.begin(), alone.begin() + kSize, alone.begin() + kSize));
  EXPECT_EQ(Stream(kSize, 1, 8, shard), alone);
  EXPECT_EQ(Stream(kSize, 3, 2, shard), alone);
  EXPECT_EQ(Stream(kSize, 60, 1, shard), alone);
  EXPECT_EQ(Stream(kSize, 2, 2, {.batch = 50, .first_step = 9, .end_step = 20, .shuffle_seed = 7}),
            std::vector(alone.begin() + 450, alone.end()));
}

TEST(LoaderTest, EvaluationReadsInOrderAndPadsTheEnd) {
  EXPECT_THAT(Stream(5, 2, 2, {.batch = 4, .end_step = 2}), ElementsAre(1, 2, 3, 4, 5, 0, 0, 0));
}

TEST(LoaderTest, ReportsTheEarliestBadSampleInItsOwnStep) {
  Loader loader(std::make_shared<Counting>(1000, 130), {.batch = 100, .count = 100, .end_step = 10},
                4);
  EXPECT_EQ(ErrorOf(loader.Next()), "ok");
  EXPECT_EQ(ErrorOf(loader.Next()), "sample 130");
}

TEST(OrderTest, EverySizeIsPermuted) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 4097}) {
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i) seen.insert(ShuffledSample(5 * size + i, size, 1));
    EXPECT_EQ(std::ssize(seen), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(OrderTest, ASampleLandsAnywhereAboutEquallyOften) {
  constexpr int64_t kSize = 10;
  std::vector<int> counts(kSize);
  for (int64_t epoch = 0; epoch < 10000; ++epoch) ++counts[ShuffledSample(epoch * kSize, kSize, 1)];
  for (const int count : counts) EXPECT_NEAR(count, 1000, 120);
}

}  // namespace
}  // namespace octavo
