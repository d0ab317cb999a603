// The shared op check, on each model of op_cases.yaml.
#include "graph/ops/op.h"

#include <yaml-cpp/yaml.h>

#include <cmath>

#include "base/hash.h"
#include "base/random.h"
#include "quant/quantized_model.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

std::vector<std::string> CaseNames() {
  std::vector<std::string> names;
  for (const auto& entry : YAML::LoadFile(BuildFolder() / "op_cases.yaml"))
    names.push_back(entry.first.Scalar());
  return names;
}

NewModel CaseModel(const std::string& name) {
  YAML::Node model = YAML::LoadFile(BuildFolder() / "op_cases.yaml")[name];
  model["layers"].push_back("flatten");
  return ModelFrom(YAML::Dump(model));
}

// Away from the ones and zeros that batch norm starts with, which would hide mistakes.
TensorMap Stirred(const NewModel& model) {
  TensorMap tensors = model.InitialTensors(1);
  for (auto& [name, tensor] : tensors) {
    if (tensor.shape().size() != 1) continue;
    const Random random(Hash(name), RandomUse::kWeights);
    uint64_t counter = 0;
    for (float& x : tensor.values<float>()) x += random.Uniform(counter++) - 0.5F;
  }
  return tensors;
}

// |a - b| / (|b| + floor)
double Distance(const Tensor& a, const Tensor& b, double floor = 1e-2) {
  double difference = 0, size = 0;
  for (int64_t i = 0; i < b.type().elements(); ++i) {
    difference += std::pow(a.values<float>()[i] - b.values<float>()[i], 2);
    size += std::pow(b.values<float>()[i], 2);
  }
  return std::sqrt(difference) / (std::sqrt(size) + floor);
}

class OpTest : public ::testing::TestWithParam<std::string> {
 protected:
  NewModel model_ = CaseModel(GetParam());
  TensorMap tensors_ =
      ModelRunner(model_.graph, Form::kFrozenStatistics).Calibrated(Stirred(model_));
};

// The slopes of the loss on either side of one element of a tensor.
struct Slopes {
  int64_t element;
  double up, down;

  double middle() const { return (up + down) / 2; }
};

// The slopes at some elements of a tensor, and how much of them may be the rounding of the loss.
struct FiniteDifferences {
  std::vector<Slopes> slopes;
  double steepest = 0, rounding = 0;

  // The loss is smooth but for kinks, and one may lie within a step on either side. The gradient
  // then still lies between the slopes on the two sides.
  double Tolerance(const Slopes& at) const {
    return std::abs(at.up - at.down) / 2 + 0.005 * (std::abs(at.middle()) + steepest) + rounding;
  }
};

// A tensor that hardly moves the loss gets a longer step, so that rounding does not hide its
// slopes.
FiniteDifferences Measure(ModelRunner& runner, const TensorMap& tensors, const std::string& name) {
  const double loss = runner.Run(tensors).loss;
  const int64_t count = tensors.at(name).type().elements();
  FiniteDifferences found;
  for (const float step : {1e-3F, 1e-2F, 1e-1F}) {
    found = {.rounding = 2 * std::numeric_limits<float>::epsilon() * loss / step};
    for (int64_t i = 0; i < count; i += 1 + count / 23) {
      const auto slope = [&](float change) {
        TensorMap moved = tensors;
        moved[name].values<float>()[i] += change;
        return (runner.Run(moved).loss - loss) / change;
      };
      found.slopes.push_back({i, slope(step), slope(-step)});
      found.steepest = std::max(found.steepest, std::abs(found.slopes.back().middle()));
    }
    if (found.steepest > 10 * found.rounding) break;
  }
  return found;
}

TEST_P(OpTest, GradientMatchesFiniteDifferences) {
  for (const Form form : {Form::kLiveStatistics, Form::kFrozenStatistics}) {
    ModelRunner runner(model_.graph, form);
    const Pass pass = runner.Run(tensors_);
    ASSERT_EQ(pass.gradients.size(), model_.graph.WithRole(Role::kParameter).size());
    for (const auto& [name, gradient] : pass.gradients) {
      const FiniteDifferences measured = Measure(runner, tensors_, name);
      for (const Slopes& at : measured.slopes) {
        EXPECT_NEAR(gradient.values<float>()[at.element], at.middle(), measured.Tolerance(at))
            << name << " " << at.element;
      }
    }
  }
}

// The last layer's weights are so small here that the first layer's gradient is below 0.001.
TEST(FiniteDifferencesTest, TellASmallGradientFromNone) {
  const NewModel model =
      ModelFrom("{input: [6], layers: [dense: {units: 5}, tanh, dense: {units: 4}]}");
  TensorMap tensors = Stirred(model);
  for (float& weight : tensors.at("dense_2.weight").values<float>()) weight *= 5e-4F;
  ModelRunner runner(model.graph, Form::kFrozenStatistics);
  const FiniteDifferences measured = Measure(runner, tensors, "dense_1.weight");
  EXPECT_LT(measured.steepest, 1e-3);
  EXPECT_TRUE(std::ranges::any_of(measured.slopes, [&](const Slopes& at) {
    return std::abs(at.middle()) > measured.Tolerance(at);
  }));
}

TEST_P(OpTest, FastKernelsMatchPortableOnes) {
  for (const Form form : {Form::kLiveStatistics, Form::kFrozenStatistics, Form::kQuantized}) {
    for (const DType precision : {DType::kFloat32, DType::kBFloat16}) {
      const Pass fast = ModelRunner(model_.graph, form, precision).Run(tensors_);
      const Pass plain =
          ModelRunner(model_.graph, form, precision, Kernels::kPortable).Run(tensors_);
      const double tolerance = precision == DType::kFloat32 ? 1e-4 : 2e-2;
      EXPECT_LE(Distance(fast.logits, plain.logits), form == Form::kQuantized ? 0 : tolerance);
      for (const auto& [name, gradient] : plain.gradients) {
        EXPECT_LT(Distance(fast.gradients.at(name), gradient, 0.2), tolerance) << name;
      }
    }
  }
}

// Rounding moves a few values across a kink, so these agree only roughly, and only over many
// samples.
TEST_P(OpTest, IntegerAndBf16FormsFollowTheFloatOne) {
  const auto runner = [&](Form form, DType precision) {
    return ModelRunner(model_.graph, form, precision, Kernels::kFast, /*micro_batch=*/512);
  };
  const TensorMap tensors = runner(Form::kFrozenStatistics, DType::kFloat32).Calibrated(tensors_);
  const Pass exact = runner(Form::kFrozenStatistics, DType::kFloat32).Run(tensors);
  for (const auto& [form, precision] : {std::pair(Form::kQuantized, DType::kFloat32),
                                        {Form::kQuantized, DType::kBFloat16},
                                        {Form::kFrozenStatistics, DType::kBFloat16}}) {
    const Pass rough = runner(form, precision).Run(tensors);
    EXPECT_LT(Distance(rough.logits, exact.logits), 0.05);
    for (const auto& [name, gradient] : exact.gradients) {
      EXPECT_LT(Distance(rough.gradients.at(name), gradient), 0.25) << name;
    }
  }
}

// These take other kernels and other paths through the rewrite.
std::vector<Scheme> OtherSchemes() {
  pb::Quantization learned;
  learned.set_ranges(pb::Quantization::LEARNED);
  learned.set_weight_bits(7);
  pb::Quantization wide;
  wide.set_activation_bits(16);
  return {{Must(FindTarget("tflite")), learned}, {Must(FindTarget("tflite")), wide},
          {Must(FindTarget("xnnpack"))},         {Must(FindTarget("micro"))},
          {Must(FindTarget("onnxruntime"))},     {Must(FindTarget("tensorrt")), learned}};
}

TEST_P(OpTest, EverySchemeFollowsTheFloatForm) {
  for (const Scheme& scheme : OtherSchemes()) {
    const auto runner = [&](Form form) {
      return ModelRunner(model_.graph, form, DType::kFloat32, Kernels::kFast, /*micro_batch=*/64,
                         nullptr, scheme);
    };
    const TensorMap tensors = runner(Form::kFrozenStatistics).Calibrated(tensors_);
    const Pass exact = runner(Form::kFrozenStatistics).Run(tensors),
               rough = runner(Form::kQuantized).Run(tensors);
    EXPECT_LT(Distance(rough.logits, exact.logits), 0.1) << scheme.target.name;
    for (const auto& [name, gradient] : exact.gradients)
      EXPECT_LT(Distance(rough.gradients.at(name), gradient, 1), 0.4)
          << scheme.target.name << " " << name;
  }
}

TEST_P(OpTest, GpuMatchesTheCpuInEveryScheme) {
  if (TestGpus().gpus.empty()) GTEST_SKIP() << TestGpus().problem;
  for (const Scheme& scheme : OtherSchemes()) {
    const auto runner = [&](Form form, Kernels kernels = Kernels::kFast) {
      return ModelRunner(model_.graph, form, DType::kFloat32, kernels, /*micro_batch=*/64, nullptr,
                         scheme);
    };
    const TensorMap tensors = runner(Form::kFrozenStatistics).Calibrated(tensors_);
    const Pass cpu = runner(Form::kQuantized).Run(tensors),
               gpu = runner(Form::kQuantized, Kernels::kGpu).Run(tensors);
    if (!scheme.target.qdq && !GetParam().starts_with("float_")) {
      EXPECT_EQ(Distance(gpu.logits, cpu.logits), 0) << scheme.target.name;
    }
    for (const auto& [name, gradient] : cpu.gradients)
      EXPECT_LT(Distance(gpu.gradients.at(name), gradient, 0.2), 0.02)
          << scheme.target.name << " " << name;
  }
}

// The second run is captured as a graph, and the third replays it.
TEST_P(OpTest, GpuMatchesTheCpuAndItself) {
  if (TestGpus().gpus.empty()) GTEST_SKIP() << TestGpus().problem;
  const bool all_integer = std::ranges::count(QuantizedForTest(model_.graph).layers(),
                                              FusedLayer::kFloat, &FusedLayer::form) == 0;
  for (const Form form : {Form::kLiveStatistics, Form::kFrozenStatistics, Form::kQuantized}) {
    for (const DType precision : {DType::kFloat32, DType::kBFloat16}) {
      ModelRunner runner(model_.graph, form, precision, Kernels::kGpu);
      const Pass gpu = runner.Run(tensors_),
                 cpu = ModelRunner(model_.graph, form, precision).Run(tensors_);
      const double tolerance = precision == DType::kFloat32 ? 1e-4 : 2e-2;
      EXPECT_LE(Distance(gpu.logits, cpu.logits),
                form == Form::kQuantized && all_integer ? 0 : tolerance);
      for (const auto& [name, gradient] : cpu.gradients) {
        EXPECT_LT(Distance(gpu.gradients.at(name), gradient, 0.2), tolerance) << name;
      }
      for (int again = 0; again < 2; ++again)
        EXPECT_TRUE(runner.Run(tensors_).gradients == gpu.gradients);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, OpTest, ::testing::ValuesIn(CaseNames()),
                         [](const auto& test) { return test.param; });

TEST(OpTableTest, EveryOpHasACase) {
  std::set<std::string> covered;
  for (const std::string& name : CaseNames()) {
    const NewModel model = CaseModel(name);
    for (const Node& node : model.graph.nodes()) covered.insert(Family(node.op));
  }
  // Ops on regions only work together, as in mask_rcnn, which has tests of its own.
  for (const auto& [op, definition] : Ops().ops)
    EXPECT_TRUE(covered.contains(op) || definition.quant == QuantRule::kOnRegions) << op;
}

}  // namespace
}  // namespace octavo
