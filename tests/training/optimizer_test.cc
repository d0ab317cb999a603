#include "training/optimizer.h"

#include "support/testing.h"

namespace octavo {
namespace {

TEST(LearningRateTest, WarmUpComesBeforeTheCosine) {
  pb::Stage stage;
  stage.set_learning_rate(2);
  stage.mutable_schedule()->set_warmup_steps(4);
  stage.mutable_schedule()->mutable_cosine()->set_final(0.1);
  EXPECT_DOUBLE_EQ(LearningRate(stage, 0, 14), 0.5);
  EXPECT_DOUBLE_EQ(LearningRate(stage, 4, 14), 2);
  EXPECT_DOUBLE_EQ(LearningRate(stage, 9, 14), 1.1);
}

TEST(LearningRateTest, StepScheduleFallsAtEachMultiple) {
  pb::Stage stage;
  stage.set_learning_rate(1);
  stage.mutable_schedule()->mutable_step()->set_every(3);
  EXPECT_DOUBLE_EQ(LearningRate(stage, 2, 10), 1);
  EXPECT_DOUBLE_EQ(LearningRate(stage, 6, 10), 0.01);
}

}  // namespace
}  // namespace octavo
