#include "base/random.h"
#include "kernels/portable/quant_params.h"
#include "support/testing.h"

namespace octavo {
namespace {

constexpr Multiplier kQuarter = {.mantissa = 1 << 30, .exponent = -1};

TEST(RescaleRoundingTwiceTest, FirstRoundingCanCarryIntoTheSecond) {
  EXPECT_EQ(RescaleRoundingTwice(5, kQuarter), 2);
  EXPECT_EQ(RescaleRoundingTwice(7984, {1583594044, -9}), 12);
}

TEST(RescaleRoundingTwiceTest, ProductTiesGoUpAndShiftTiesAwayFromZero) {
  EXPECT_EQ(RescaleRoundingTwice(-3, {1 << 30, 0}), -1);
  EXPECT_EQ(RescaleRoundingTwice(-6, kQuarter), -2);
}

TEST(MultiplierTest, MantissaThatRoundsUpIsHalved) {
  const Multiplier almost_one = MultiplierOf(1 - 1e-12);
  EXPECT_EQ(almost_one.mantissa, 1 << 30);
  EXPECT_EQ(almost_one.exponent, 1);
  EXPECT_EQ(MultiplierOf(0x1p-40).mantissa, 0);
}

TEST(QuantParamsTest, HoldsZeroExactly) {
  EXPECT_EQ(QParamsOf(2, 255).scale, 1);
  EXPECT_EQ(QParamsOf(-255, -7).zero, 255);
  const QuantParams qparams = QParamsOf(-0.37F, 1.9F);
  EXPECT_EQ(Dequantize(Quantize(0, qparams), qparams), 0);
}

TEST(QuantParamsTest, RangeOfNoWidthHasAUsableScale) {
  EXPECT_EQ(QParamsOf(0, 0).scale, 1.0F / 255);
}

TEST(NumbersTest, RoundHalfAwayIsRoundf) {
  for (const float x : {0.5F, -0.5F, 0.49999997F, 1.5F, 2.5F, -2.5F, 8388607.5F, 8388609.0F}) {
    EXPECT_EQ(RoundHalfAway(x), std::round(x)) << x;
  }
}

TEST(NumbersTest, FixedPointIsTheNearestMultiple) {
  const Random random(1, RandomUse::kSynthetic);
  for (int i = 0; i < 20000; ++i) {
    const float x = std::ldexp(2 * random.Uniform(i) - 1, i % 70 - 47);
    ASSERT_EQ(ToFixedPoint(x), std::llrint(std::ldexp(double{x}, 40))) << x;
    ASSERT_NEAR(FromFixedPoint(ToFixedPoint(x)), x, 0x1p-41);
  }
}

TEST(NumbersTest, BFloat16RoundsTiesToEven) {
  EXPECT_EQ(Widen(Narrow<BFloat16>(257)), 256);
  EXPECT_EQ(Widen(Narrow<BFloat16>(259)), 260);
  EXPECT_TRUE(std::isnan(Widen(Narrow<BFloat16>(NAN))));
}

}  // namespace
}  // namespace octavo
