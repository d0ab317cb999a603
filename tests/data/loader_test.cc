#include "data/loader.h"

#include <future>
#include <numeric>
#include <random>

#include "data/order.h"
#include "data/pipeline.h"
#include "support/testing.h"

namespace octavo {
namespace {

// Sample i has the label i + 1. Before each read it calls `hook`, which may fail it.
class Counting final : public Source {
 public:
  using Hook = std::function<absl::Status(int64_t)>;
  explicit Counting(int64_t size, Hook hook = nullptr, bool skips = false)
      : Source({.size = size, .sample = {DType::kUint8, {1}}, .skips = skips}),
        hook_(std::move(hook)) {}
  absl::Status Read(int64_t index, int64_t /*position*/, char* /*sample*/,
                    char* label) const override {
    *reinterpret_cast<int32_t*>(label) = static_cast<int32_t>(index + 1);
    return hook_ ? hook_(index) : absl::OkStatus();
  }

 private:
  Hook hook_;
};

struct Streamed {
  std::vector<int32_t> labels;
  std::vector<std::string> samples;
  int64_t skipped = 0;
  bool operator==(const Streamed&) const = default;
};

// What all ranks read, in the order of positions.
Streamed Stream(const SourcePtr& source, int64_t ranks, int threads, Shard shard) {
  const int64_t count = (shard.end_step - shard.first_step) * shard.batch,
                bytes = source->facts().sample.bytes();
  Streamed all = {std::vector<int32_t>(count), std::vector<std::string>(count)};
  for (int64_t rank = 0; rank < ranks; ++rank) {
    shard.first = shard.batch * rank / ranks;
    shard.count = shard.batch * (rank + 1) / ranks - shard.first;
    Loader loader(source, shard, threads);
    for (int64_t step = shard.first_step; step < shard.end_step; ++step) {
      const Batch& batch = *Must(loader.Next());
      Must(batch.status);
      all.skipped += std::ssize(batch.skipped);
      for (int64_t row = 0; row < shard.count; ++row) {
        const int64_t at = batch.first_position - shard.first_step * shard.batch + row;
        all.labels[at] = batch.labels().values<int32_t>()[row];
        all.samples[at] = batch.samples().bytes().substr(row * bytes, bytes);
      }
    }
  }
  return all;
}

// Noisy images that differ only by their crop, and have their index as their label.
class SameImages final : public Dataset {
 public:
  explicit SameImages(int64_t size, std::vector<std::string> classes)
      : Dataset({.size = size,
                 .array = TensorType{DType::kUint8, {40, 50, 3}},
                 .classes = std::move(classes)}) {}
  double Label(int64_t index) const override { return static_cast<double>(index); }
  uint64_t Identity(int64_t index) const override { return index; }
  absl::Status Read(int64_t /*index*/, char* values) const override {
    std::generate_n(values, facts().array->bytes(), std::minstd_rand(1));
    return absl::OkStatus();
  }
};

SourcePtr Crops(int64_t size, uint64_t seed) {
  Pipeline pipeline = {.input = {6, 7, 3}, .seed = seed};
  for (int64_t i = 0; i < size; ++i) pipeline.classes.push_back(absl::StrCat(i));
  pipeline.data.add_augment()->mutable_random_resized_crop();
  pipeline.data.add_augment()->mutable_flip();
  return Must(NewSource(std::make_shared<SameImages>(size, pipeline.classes), pipeline));
}

TEST(LoaderTest, EachSampleComesOnceAnEpochWithANewCropForAnyRanksAndThreads) {
  std::mt19937 random(4);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t size = up_to(trial % 2 == 0 ? 4 : 90), batch = up_to(150), ranks = 4 + up_to(5);
    SCOPED_TRACE(absl::StrFormat("size %d, batch %d, ranks %d", size, batch, ranks));
    const SourcePtr source = Crops(size, trial);
    Shard shard = {
        .batch = batch, .end_step = CeilDivide(3 * size, batch) + 1, .shuffle_seed = trial};
    Streamed alone = Stream(source, 1, 1, shard);
    for (auto epoch = alone.labels.begin(); alone.labels.end() - epoch >= size; epoch += size)
      ASSERT_EQ(std::ssize(std::set(epoch, epoch + size)), size);
    // A few draws coincide by chance.
    EXPECT_GE(std::set(alone.samples.begin(), alone.samples.end()).size() + 1,
              alone.samples.size() * 98 / 100);
    EXPECT_TRUE(Stream(source, 1, 1 + up_to(7), shard) == alone);
    EXPECT_TRUE(Stream(source, ranks, up_to(3), shard) == alone);
    shard.first_step = 1;
    EXPECT_EQ(Stream(source, 2, 2, shard).samples,
              std::vector(alone.samples.begin() + batch, alone.samples.end()));
  }
}

TEST(LoaderTest, EpochsHaveOrdersOfTheirOwn) {
  const std::vector<int32_t> labels =
      Stream(std::make_shared<Counting>(50), 1, 1, {.batch = 50, .end_step = 2, .shuffle_seed = 7})
          .labels;
  EXPECT_FALSE(std::equal(labels.begin(), labels.begin() + 50, labels.begin() + 50));
}

TEST(LoaderTest, EvaluationReadsInOrderAndPadsTheEnd) {
  EXPECT_THAT(Stream(std::make_shared<Counting>(5), 2, 2, {.batch = 4, .end_step = 2}).labels,
              ElementsAre(1, 2, 3, 4, 5, 0, 0, 0));
}

TEST(LoaderTest, ReportsTheEarliestBadSampleInItsOwnStep) {
  const auto hook = [](int64_t i) {
    return i < 130 ? absl::OkStatus() : BadInput("sample %d.", i);
  };
  Loader loader(std::make_shared<Counting>(1000, hook),
                {.batch = 100, .count = 100, .end_step = 10}, 4);
  EXPECT_TRUE(Must(loader.Next())->status.ok());
  EXPECT_THAT(Must(loader.Next())->status.ToString(), HasSubstr("sample 130."));
}

TEST(LoaderTest, SkippedSamplesAreReplacedAlikeOnAnyRanks) {
  const auto source = std::make_shared<Counting>(
      30, [](int64_t i) { return i % 3 == 0 ? BadInput("broken") : absl::OkStatus(); }, true);
  const Shard shard = {.batch = 15, .end_step = 4, .shuffle_seed = 1};
  const Streamed alone = Stream(source, 1, 1, shard);
  EXPECT_GE(alone.skipped, 20);
  EXPECT_EQ(
      std::ranges::count_if(alone.labels, [](int label) { return label == 0 || label % 3 == 1; }),
      0);
  EXPECT_TRUE(Stream(source, 4, 3, shard) == alone);
  EXPECT_THAT(Stream(source, 1, 1, {.batch = 4, .end_step = 1}).labels, ElementsAre(0, 2, 3, 0));
}

TEST(LoaderTest, SkippingEndsWhenEverySampleIsBroken) {
  Loader loader(std::make_shared<Counting>(
                    3, [](int64_t) { return BadInput("broken"); }, true),
                {.batch = 2, .count = 2, .end_step = 9, .shuffle_seed = 1}, 2);
  EXPECT_THAT(Must(loader.Next())->status.ToString(), HasSubstr("Nearly every sample"));
}

TEST(LoaderTest, ReadsNoFurtherThanItsQueueAndStopsWithThatFull) {
  for (int trial = 0; trial < 50; ++trial) {
    std::atomic<int64_t> reads = 0;
    const int64_t taken = trial % 3,
                  full = (std::max<int64_t>(taken, 1) + Loader::kStepsAhead) * 200;
    {
      Loader loader(
          std::make_shared<Counting>(10, [&](int64_t) { return ++reads, absl::OkStatus(); }),
          {.batch = 200, .count = 200, .end_step = 1000, .shuffle_seed = 1}, 1 + trial % 8);
      for (int64_t i = 0; i < taken; ++i) Must(loader.Next());
      while (reads < full) std::this_thread::yield();
    }
    EXPECT_EQ(reads, full);
  }
}

TEST(LoaderTest, AReadThatHangsMissesTheDeadlineAndDoesNotHoldUpTheEnd) {
  std::promise<void> release;
  const auto hook = [released = release.get_future().share()](int64_t i) {
    if (i == 7) released.wait();
    return absl::OkStatus();
  };
  auto source = std::make_shared<Counting>(10, hook);
  EXPECT_THAT(ErrorOf(Loader(source, {.batch = 10, .count = 10, .end_step = 1}, 2, 0.2).Next()),
              HasSubstr("Reading sample 7 has not ended"));
  release.set_value();
  while (source.use_count() > 1) std::this_thread::yield();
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
