#include "formats/checkpoint.h"

#include "support/testing.h"

namespace octavo {
namespace {

class CheckpointTest : public ::testing::Test {
 protected:
  CheckpointTest() {
    const float filters[] = {1, 2, 3, 4, 5, 6};
    written_.tensors = {{"w", Tensor({DType::kFloat32, {1, 1, 2, 3}}, filters)},
                        {"count", Tensor({DType::kInt64, {}})}};
    pb::Graph::Value& weights = *written_.manifest.mutable_graph()->add_values();
    weights.set_name("w");
    weights.mutable_shape()->Resize(4, 1);
    weights.set_channels_last(true);
    written_.manifest.mutable_progress()->set_step(12);
    written_.manifest.mutable_job()->set_output("/somewhere");
    written_.manifest.mutable_job()->mutable_launch()->set_timeout_seconds(1);
    Must(WriteCheckpoint(folder_ / "good", written_));
    bytes_ = Must(ReadFile(folder_ / "good", 1 << 20));
  }

  absl::Status Read(const std::string& bytes) {
    Must(RemoveFile(folder_ / "bad"));
    Must(AppendToFile(folder_ / "bad", bytes));
    return ReadCheckpoint(folder_ / "bad").status();
  }

  TempFolder folder_;
  Checkpoint written_;
  std::string bytes_;
};

TEST_F(CheckpointTest, ReadsBackWithoutWhereItRan) {
  const Checkpoint read = Must(ReadCheckpoint(folder_ / "good"));
  EXPECT_EQ(read.tensors, written_.tensors);
  EXPECT_EQ(read.manifest.progress().step(), 12);
  EXPECT_FALSE(read.manifest.job().has_output() || read.manifest.job().has_launch());
}

TEST_F(CheckpointTest, EveryTruncationIsDamage) {
  for (size_t size = 0; size < bytes_.size(); ++size)
    EXPECT_TRUE(absl::IsDataLoss(Read(bytes_.substr(0, size)))) << size;
  EXPECT_TRUE(absl::IsDataLoss(Read(bytes_ + "x")));
}

// JSON would take these for the spaces that pad the header.
TEST_F(CheckpointTest, OtherWhiteSpaceIsDamage) {
  for (int spare = 0; spare < 8; ++spare) {
    written_.manifest.mutable_job()->set_name(std::string(spare, 'x'));
    Must(WriteCheckpoint(folder_ / "good", written_));
    const std::string good = Must(ReadFile(folder_ / "good", 1 << 20));
    for (size_t at = good.find(' '); at != std::string::npos; at = good.find(' ', at + 1)) {
      for (const char other : {'\t', '\n', '\r'})
        EXPECT_THAT(std::string(Read(std::string(good).replace(at, 1, 1, other)).message()),
                    HasSubstr("bad is damaged"));
    }
  }
}

TEST_F(CheckpointTest, EveryFlippedBitIsDamage) {
  for (size_t bit = 0; bit < 8 * bytes_.size(); ++bit) {
    std::string flipped = bytes_;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
    EXPECT_TRUE(absl::IsDataLoss(Read(flipped))) << bit / 8;
  }
}

}  // namespace
}  // namespace octavo
