#include "graph/passes/verify.h"

#include "kernels/signatures.h"
#include "support/testing.h"

namespace octavo {
namespace {

const TensorType kFloats = Floats(4), kBytes = kFloats.As(DType::kUint8),
                 kHalves = kFloats.As(DType::kBFloat16);

TEST(SignatureTest, NamesWhatDiffersFromTheDefinition) {
  const auto error = [](const KernelSpec& spec) { return CheckSignature(spec).ToString(); };
  EXPECT_EQ(error({"clamp", {kHalves}, {kHalves}, {{"low", {0}}}}), "OK");
  EXPECT_EQ(error({"concat", {kBytes, kBytes, kBytes}, {kBytes}}), "OK");
  EXPECT_THAT(error({"clamp", {kFloats}, {kFloats}, {{"lwo", {0}}}}), HasSubstr("attribute 'lwo'"));
  EXPECT_THAT(error({"clamp", {kBytes}, {kBytes}}), HasSubstr("no kernel has that name and first"));
  EXPECT_THAT(error({"add", {kFloats}, {kFloats}}), HasSubstr("1 inputs in place of 2"));
  EXPECT_THAT(error({"add", {kFloats, kHalves}, {kFloats}}),
              HasSubstr("'b' cannot be of type BF16"));
  EXPECT_THAT(
      error({"add", {kFloats, kFloats, kFloats, kBytes}, {kFloats, kFloats}, {{"members", {2}}}}),
      HasSubstr("'b' cannot be of type U8"));
}

TEST(SignatureTest, AttributesThatDifferInALateDigitGiveDifferentTexts) {
  EXPECT_NE(ToString({"clamp", {kFloats}, {kFloats}, {{"low", {1.0000006}}}}),
            ToString({"clamp", {kFloats}, {kFloats}, {{"low", {1.0000007}}}}));
}

TEST(SignatureTest, AStepRefusesANodeAsItIsEmitted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Graph step(1);
  const ValueId x = step.Named(Role::kInput, "x", kFloats);
  EXPECT_DEATH(step.Emit("add", {x}, kFloats), "1 inputs in place of 2");
}

class VerifyTest : public ::testing::Test {
 protected:
  Graph step_ = Graph(1);
  ValueId x_ = step_.Named(Role::kInput, "x", kFloats), y_ = step_.Emit("clamp", {x_}, kFloats);
};

TEST_F(VerifyTest, FindsAValueThatNothingWrites) {
  EXPECT_EQ(Verify(step_).ToString(), "OK");
  step_.Emit("clamp", {step_.AddValue({.type = kFloats})}, kFloats);
  EXPECT_THAT(Verify(step_).ToString(), HasSubstr("no earlier node writes"));
}

TEST_F(VerifyTest, FindsAValueThatIsWrittenTwice) {
  step_.EmitInto("clamp", {x_}, {y_});
  EXPECT_THAT(Verify(step_).ToString(), HasSubstr("that an earlier node writes"));
}

TEST_F(VerifyTest, FindsAMissingCopy) {
  step_.MoveToHost(y_);
  EXPECT_THAT(Verify(step_).ToString(), HasSubstr("the wrong memory"));
}

}  // namespace
}  // namespace octavo
