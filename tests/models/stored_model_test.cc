#include "models/stored_model.h"

#include "base/random.h"
#include "graph/ir/serialize.h"
#include "graph/passes/lower.h"
#include "quant/lowering.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

pb::Graph StoredExample() {
  return ToProto(
      ModelFrom(
          "{input: [6, 6, 2], layers: [conv: {filters: 4, kernel: 3, stride: 2, batch_norm: true}, "
          "conv_transpose: {filters: 2, kernel: 2, stride: 2}, max_pool: {size: 2}, pad: 1, "
          "resize: 2, "
          "transpose: [width, height, channels], slice: {size: 1}, mean: {axes: width}, "
          "reshape: [2, -1], dense: {units: 3}, prelu]}")
          .graph);
}

std::string ErrorAfter(const std::function<void(pb::Graph&)>& change) {
  pb::Graph graph = StoredExample();
  change(graph);
  return std::string(ModelFromProto(graph).status().message());
}

TEST(StoredModelTest, NamesTheLayerAndTheFault) {
  EXPECT_EQ(ErrorAfter([](pb::Graph&) {}), "");
  EXPECT_THAT(ErrorAfter([](pb::Graph& g) { g.mutable_nodes(0)->mutable_inputs()->RemoveLast(); }),
              HasSubstr("layer conv_1: the op conv takes 2 inputs, and has 1"));
  EXPECT_THAT(
      ErrorAfter([](pb::Graph& g) { g.mutable_values(g.nodes(0).outputs(0))->set_shape(1, 9); }),
      HasSubstr("layer conv_1: its output is stored as [1, 9, 3, 4]"));
  EXPECT_THAT(
      ErrorAfter([](pb::Graph& g) { g.mutable_nodes(0)->add_attributes()->set_name("strid"); }),
      HasSubstr("the op conv has no attribute 'strid'"));
}

TEST(StoredModelTest, WhatItAcceptsAfterAnyChangeOfANumberCanBeLowered) {
  const pb::Graph example = StoredExample();
  const Random random(1, RandomUse::kSynthetic);
  uint64_t counter = 0;
  const auto below = [&](int count) { return static_cast<int>(random.Bits(counter++) % count); };
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    pb::Graph graph = example;
    pb::Graph::Node& node = *graph.mutable_nodes(below(graph.nodes_size()));
    pb::Graph::Value& value = *graph.mutable_values(below(graph.values_size()));
    if (trial % 3 == 0 && node.attributes_size() > 0) {
      pb::Graph::Attribute& attribute = *node.mutable_attributes(below(node.attributes_size()));
      attribute.set_values(below(attribute.values_size()),
                           std::array{-1.0, 0.0, 3.0, 1e12}[below(4)]);
    } else if (trial % 3 == 1 && value.shape_size() > 0) {
      value.set_shape(below(value.shape_size()), below(5));
    } else {
      node.set_inputs(below(node.inputs_size()), below(graph.values_size()));
    }
    const absl::StatusOr<ModelGraph> model = ModelFromProto(graph);
    refused += model.ok() ? 0 : 1;
    if (!model.ok()) continue;
    StepGraph step;
    const Values inputs = {step.Named(Role::kInput, kModelInput, model->type(0))};
    EXPECT_EQ(step.shape(LowerFloat(*model, {step}, inputs, DType::kFloat32)[0]),
              model->shape(model->outputs()[0]));
    LowerQuantized({*model, {}}, step, inputs, QuantizedUse::kTraining);
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace octavo
