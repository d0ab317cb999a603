#include "graph/passes/verify.h"
#include "kernels/signatures.h"
#include "support/testing.h"

namespace octavo {
namespace {

const TensorType kFloats = Floats(4), kBytes = kFloats.As(DType::kUint8),
                 kHalves = kFloats.As(DType::kBFloat16);

TEST(SignatureTest, NamesWhatDiffersFromTheDefinition) {
  const auto error = [](const KernelSpec& spec) { return CheckSignature(spec).ToString(); };
  EXPECT_EQ(error({"clamp", {kHalves}, {kHalves}, ClampAttrs{.low = 0}}), "OK");
  EXPECT_EQ(error({"concat", {kBytes, kBytes, kBytes}, {kBytes}}), "OK");
  EXPECT_THAT(error({"clamp", {kFloats}, {kFloats}, DropoutAttrs{.rate = 0.5}}),
              HasSubstr("attribute 'rate'"));
  EXPECT_THAT(error({"clamp", {kBytes}, {kBytes}}), HasSubstr("no kernel has that name and first"));
  EXPECT_THAT(error({"add", {kFloats}, {kFloats}}), HasSubstr("1 inputs in place of 2"));
  EXPECT_THAT(error({"add", {kFloats, kHalves}, {kFloats}}),
              HasSubstr("'b' cannot be of type BF16"));
  EXPECT_THAT(
      error({"add", {kFloats, kFloats, kFloats, kBytes}, {kFloats, kFloats}, SharedLaunchAttrs{2}}),
      HasSubstr("'b' cannot be of type U8"));
}

TEST(SignatureTest, AttributesThatDifferInALateDigitGiveDifferentTexts) {
  EXPECT_NE(ToString({"clamp", {kFloats}, {kFloats}, ClampAttrs{1.0000006F}}),
            ToString({"clamp", {kFloats}, {kFloats}, ClampAttrs{1.0000007F}}));
}

TEST(SignatureTest, AStepRefusesANodeAsItIsEmitted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  StepGraph step(1);
  const ValueId x = step.Named(Role::kInput, "x", kFloats);
  EXPECT_DEATH(step.Emit("add", {x}, kFloats), "1 inputs in place of 2");
}

TEST(SignatureTest, SwappedOperandsOfOneTypeFailWithTheKernelsName) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  StepGraph step(1);
  const TensorType images = {DType::kFloat32, {1, 4, 4, 3}},
                   filters = {DType::kFloat32, {5, 1, 1, 3}};
  const ValueId x = step.Named(Role::kInput, "x", images),
                qparams = step.Constant(Tensor(Floats(2))),
                dy = step.Named(Role::kInput, "dy", {DType::kFloat32, {1, 4, 4, 5}});
  const WindowAttrs window = {.kernel = {1, 1}};
  step.Emit("quantize", {x, qparams}, images.As(DType::kUint8));
  step.Emit("conv_weight_gradient", {dy, x}, filters, window);
  EXPECT_DEATH(step.Emit("quantize", {qparams, x}, images.As(DType::kUint8)),
               "quantize.*cannot have the shape");
  EXPECT_DEATH(step.Emit("conv_weight_gradient", {x, dy}, filters, window),
               "conv_weight_gradient.*do not fit");
}

TEST(AttributesTest, OnlyFieldsThatDifferFromTheirDefaultsAreStored) {
  const Attributes stored =
      Attributes(WindowAttrs{.kernel = {3, 2}, .same = true}).With(ClampAttrs{.low = 0});
  EXPECT_EQ(stored.entries(), Attributes::Map({{"kernel", {3, 2}}, {"low", {0}}, {"same", {1}}}));
  EXPECT_THAT(stored.As<WindowAttrs>().kernel, ElementsAre(3, 2));
  EXPECT_THAT(stored.As<WindowAttrs>().stride, ElementsAre(1, 1));
  EXPECT_EQ(stored.With(WindowAttrs()).entries(), Attributes::Map({{"low", {0}}}));
}

class VerifyTest : public ::testing::Test {
 protected:
  StepGraph step_ = StepGraph(1);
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
