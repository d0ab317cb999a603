#include "placement/ops.h"

#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

class HostOpOnGpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (TestGpus().gpus.empty()) GTEST_SKIP() << TestGpus().problem;
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  Pass RunWith(const Tamper& tamper) {
    return ModelRunner(model_.graph, Form::kLiveStatistics, DType::kFloat32, Kernels::kGpu, 4,
                       tamper)
        .Run(model_.InitialTensors(1));
  }

  // Makes a node read the original where it read a copy made by `copy`.
  static Tamper Without(const std::string& copy) {
    return [copy](StepGraph& step) {
      for (int index = 0; index < std::ssize(step.nodes()); ++index) {
        Node node = step.nodes()[index];
        ValueId& x = node.inputs[0];
        if (step.value(x).producer < 0 || step.producer(x).op != copy) continue;
        x = step.producer(x).inputs[0];
        step.Replace(index, std::move(node));
      }
    };
  }

  NewModel model_ = ModelFrom(
      "{input: 5, layers: [dense: {units: 4}, custom: snake, custom: snake, dense: {units: 3}]}");
};

TEST_F(HostOpOnGpuTest, EachValueCrossesOnceAndOnlyAtABorder) {
  std::map<std::string, int> counts;
  RunWith([&](StepGraph& step) {
    for (const Node& node : step.nodes()) ++counts[node.op];
  });
  EXPECT_EQ(counts[kToHost], 4);    // The input, two parameters, and the output's gradient.
  EXPECT_EQ(counts[kToDevice], 4);  // The output, and the gradients of the other three.
}

TEST_F(HostOpOnGpuTest, AMissingCopyCannotGoUnnoticed) {
  EXPECT_DEATH(RunWith(Without(kToHost)), "");
  EXPECT_DEATH(RunWith(Without(kToDevice)), "given host memory|works on device memory");
}

}  // namespace
}  // namespace octavo
