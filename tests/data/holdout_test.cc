#include "data/holdout.h"

#include <random>
#include <set>

#include "support/testing.h"

namespace octavo {
namespace {

using RowNames = std::set<std::string>;

class HoldoutTest : public ::testing::Test {
 protected:
  HoldoutTest() { holdout_.set_fraction(0.25); }

  // The table's first column names its rows, and its last is the label.
  Holdout Split(const std::string& text) {
    spec_.set_path(folder_.Write("t.csv", text));
    spec_.set_id("id");
    spec_.clear_label();
    spec_.add_label("y");
    return HoldOut(Must(OpenCsv(spec_, {.regression = regression_, .holdout = holdout_})),
                   holdout_);
  }

  static RowNames NamesIn(const DatasetPtr& set) {
    RowNames names;
    for (int64_t i = 0; i < set->size(); ++i) names.insert(set->Name(i));
    return names;
  }

  static bool Overlap(const Holdout& parts) {
    const RowNames kept = NamesIn(parts.kept);
    return std::ranges::any_of(NamesIn(parts.held),
                               [&](const std::string& name) { return kept.contains(name); });
  }

  double Noise() { return std::normal_distribution<>()(random_); }

  TempFolder folder_;
  pb::Source::Csv spec_;
  pb::Data::Holdout holdout_;
  bool regression_ = false;
  std::mt19937 random_{15};
};

TEST_F(HoldoutTest, AddingRowsMovesNoOldOne) {
  const auto held = [&](int first, int end) {
    std::string text = "id,a,y\n";
    for (int i = first; i < end; ++i) absl::StrAppend(&text, 10000 + i, ",", i, ",", i % 3, "\n");
    return NamesIn(Split(text).held);
  };
  const RowNames before = held(500, 1500), after = held(0, 2000);
  EXPECT_NEAR(before.size(), 250, 40);
  EXPECT_EQ(RowNames(after.lower_bound("10500"), after.lower_bound("11500")), before);
}

TEST_F(HoldoutTest, EqualRowsStayOnOneSideWhateverTheirOtherColumns) {
  spec_.add_ignore("copy");
  std::string text = "id,copy,a,y\n";
  for (int i = 0; i < 1000; ++i)
    absl::StrAppend(&text, i % 200, ",", i, ",", i % 200, ",", i % 2, "\n");
  const Holdout parts = Split(text);
  EXPECT_FALSE(Overlap(parts));
  EXPECT_NEAR(parts.held->size(), 250, 90);
}

TEST_F(HoldoutTest, AFewRowsThatRepeatAreOnBothSides) {
  std::string text = "id,a,b,y\n";
  for (int i = 0; i < 1000; ++i) {
    const auto bits = static_cast<int>(random_() % 4);
    absl::StrAppend(&text, bits, ",", bits / 2, ",", bits % 2, ",", bits / 2 ^ bits % 2, "\n");
  }
  const Holdout parts = Split(text);
  EXPECT_EQ(NamesIn(parts.kept).size(), 4);
  EXPECT_NEAR(parts.held->size(), 250, 50);
}

TEST_F(HoldoutTest, EveryClassOfTwoSamplesIsOnBothSides) {
  std::string text = "id,a,y\nsingle,0.5,single\n";
  for (int i = 0; i < 200; ++i) absl::StrAppend(&text, i / 2, ",", Noise(), ",c", i / 2, "\n");
  const Holdout parts = Split(text);
  EXPECT_EQ(NamesIn(parts.held).size(), 100);
  EXPECT_EQ(NamesIn(parts.kept).size(), 101);
  EXPECT_THAT(parts.unscored, ElementsAre("single"));
}

TEST_F(HoldoutTest, IgnoringAFeatureKeepsTheSplit) {
  std::string text = "id,a,b,y\n";
  for (int i = 0; i < 300; ++i)
    absl::StrAppend(&text, i, ",", Noise(), ",", Noise(), ",", i % 2, "\n");
  const RowNames with_both = NamesIn(Split(text).held);
  spec_.add_ignore("a");
  EXPECT_EQ(NamesIn(Split(text).held), with_both);
}

TEST_F(HoldoutTest, RowsInTimeOrderGiveTheEndOfEachClass) {
  std::string text = "id,a,b,y\n";
  RowNames last;
  double level = 0;
  for (int i = 0; i < 800; ++i) {
    level = 0.9 * level + Noise();
    absl::StrAppend(&text, i, ",", level, ",", Noise(), ",", i / 400, "\n");
    if (i % 400 >= 300) last.insert(absl::StrCat(i));
  }
  EXPECT_EQ(NamesIn(Split(text).held), last);
  holdout_.mutable_by()->set_method(pb::Data::Holdout::By::ROW);
  EXPECT_FALSE(Split(text).in_blocks);
}

TEST_F(HoldoutTest, RowsThatAreOnlySortedAreNotInTimeOrder) {
  for (const int rows : {100, 200, 2000}) {
    std::string text = "id,size,weight,price,y\n";
    for (int i = 0; i < rows; ++i) {
      const double size = 10.0 * i / rows;
      absl::StrAppend(&text, i, ",", size, ",", size + Noise(), ",", Noise(), ",", 2 * i / rows,
                      "\n");
    }
    EXPECT_FALSE(Split(text).in_blocks) << rows;
  }
}

TEST_F(HoldoutTest, RowsSortedByTheirTargetAreNotInTimeOrder) {
  regression_ = true;
  std::string text = "id,area,y\n";
  for (int i = 0; i < 1000; ++i) absl::StrAppend(&text, i, ",", i + 5 * Noise(), ",", i, "\n");
  EXPECT_FALSE(Split(text).in_blocks);
}

TEST_F(HoldoutTest, AColumnKeepsItsGroupsWholeAndIsNoFeature) {
  holdout_.mutable_by()->set_column("patient");
  std::string text = "id,patient,a,y\n";
  for (int i = 0; i < 800; ++i)
    absl::StrAppend(&text, i % 8, ",p", i % 8, ",", Noise(), ",", i % 3, "\n");
  const Holdout parts = Split(text);
  EXPECT_FALSE(Overlap(parts));
  EXPECT_EQ(NamesIn(parts.held).size(), 2);
  EXPECT_THAT(parts.kept->facts().table.columns(), ElementsAre("a"));
}

}  // namespace
}  // namespace octavo
