#include "base/runs.h"

#include <gtest/gtest.h>

namespace octavo {
namespace {

TEST(RunsTest, TextIsCocos) {
  const PixelRuns runs = {0, 40, 45, 48};
  EXPECT_EQ(TextOfRuns(runs, 100), "0X15kN_1");
  EXPECT_EQ(RunsOfText("0X15kN_1", 100), runs);
  for (const char* broken : {"0X15kN", "0X15kN_", "0X15kN_1 ", "oooooooooooooooo"})
    EXPECT_EQ(RunsOfText(broken, 100), std::nullopt) << broken;
}

TEST(RunsTest, UnionsAndIntersectionsAreOfPixels) {
  const PixelRuns a = {2, 6, 10, 12}, b = {0, 3, 6, 8, 11, 20};
  EXPECT_EQ(United(a, b), (PixelRuns{0, 8, 10, 20}));
  EXPECT_EQ(SharedPixels(a, b), 2);
  EXPECT_EQ(PixelsIn(b), 14);
}

}  // namespace
}  // namespace octavo
