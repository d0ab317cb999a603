// The CPU's fused kernels against the portable ones that they stand for.
#include <gtest/gtest.h>

#include "base/random.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/isa.h"
#include "kernels/portable/convolution.h"
#include "kernels/portable/requantize.h"

namespace octavo {
namespace {

struct FusedCase {
  Shape x;
  int64_t filters;
  WindowAttrs window;
};

void PrintTo(const FusedCase& one, std::ostream* out) { *out << ToString(one.x); }

class FusedKernelTest : public ::testing::TestWithParam<FusedCase> {
 protected:
  void SetUp() override {
    if (!ThisCpu().avx512 || !ThisCpu().vnni) GTEST_SKIP() << "needs AVX-512 and VNNI";
    const auto& [x, filters, window] = GetParam();
    const Window w = WindowOf(x, window);
    y_ = {x[0], w.y.out, w.x.out, filters};
    x_ = Drawn({DType::kUint8, x}, 0, 255);
    weights_ =
        Drawn({DType::kInt8, {filters, w.y.kernel, w.x.kernel, x[3] / window.groups}}, -127, 127);
    mask_ = {DType::kUint8, {CeilDivide(Elements(y_) / filters, 8), filters}};
    Tensor multipliers({DType::kInt32, {MultiplierTable::kRows, filters}});
    for (int64_t c = 0; c < filters; ++c)
      MultiplierTable::Write(multipliers.values<int32_t>().data(), filters, c,
                             MultiplierOf(1.0 / (300.0 + 40.0 * Widen(c))), 1);
    const portable::Limits limits = {100, 20, 240, INT32_MIN};
    requantization_ = {Drawn({DType::kInt32, {filters}}, -999, 999), multipliers,
                       Tensor({DType::kInt32, {4}}, &limits)};
  }

  Tensor Drawn(const TensorType& type, float low, float high) {
    Tensor tensor(type);
    for (int64_t i = 0; i < type.elements(); ++i) {
      const float value = low + (high - low) * Random(0, RandomUse::kProbe).Uniform(drawn_++);
      if (type.dtype == DType::kFloat32) tensor.values<float>()[i] = value;
      if (type.dtype == DType::kInt32) tensor.values<int32_t>()[i] = static_cast<int32_t>(value);
      if (SizeOf(type.dtype) == 1) tensor.data()[i] = static_cast<char>(static_cast<int>(value));
    }
    return tensor;
  }

  static std::vector<Tensor> Run(const std::string& name, std::vector<Tensor> inputs,
                                 const std::vector<TensorType>& types,
                                 const Attributes& attributes = {}) {
    KernelSpec spec = {name, {}, types, attributes};
    std::vector<Tensor> outputs(types.begin(), types.end());
    std::vector<void*> operands;
    for (Tensor& input : inputs) {
      spec.inputs.push_back(input.type());
      operands.push_back(input.data());
    }
    for (Tensor& output : outputs) operands.push_back(output.data());
    const auto cpu = NewCpuBackend(nullptr, CpuKernels::kPortable);
    const auto queue = cpu->NewQueue(Backend::QueueKind::kMain);
    const std::unique_ptr<Kernel> kernel = *cpu->NewKernel(spec);
    kernel->SetWeights(*queue, operands);
    kernel->Launch(*queue, operands);
    return outputs;
  }

  static Tensor As(DType dtype, const Tensor& x) {
    return x.type().dtype == dtype ? x : Run("cast", {x}, {x.type().As(dtype)})[0];
  }

  std::vector<Tensor> Forward(bool fused) {
    const std::vector<TensorType> outputs = {{DType::kUint8, y_}, mask_, Floats(2 * y_[3])};
    std::vector<Tensor> inputs = {x_, weights_, qparams_};
    if (!fused) inputs = Run("conv_accumulators", inputs, {{DType::kInt32, y_}}, GetParam().window);
    inputs.insert(inputs.end(), requantization_.begin(), requantization_.end());
    return Run(fused ? "conv+requantize" : "requantize", inputs, outputs, GetParam().window);
  }

  Tensor x_, weights_, qparams_ = FloatVector({0.02F, 77});
  std::vector<Tensor> requantization_;
  Shape y_;
  TensorType mask_;
  uint64_t drawn_ = 0;
};

// Of the mean of `trials`, as a share of what is wanted.
double ErrorOfMean(const std::vector<Tensor>& trials, const Tensor& wanted) {
  double error = 0, size = 0;
  for (int64_t i = 0; const float exact : wanted.values<float>()) {
    double sum = 0;
    for (const Tensor& trial : trials) sum += trial.values<float>()[i];
    error += std::pow(sum / static_cast<double>(trials.size()) - exact, 2);
    size += exact * exact;
    ++i;
  }
  return std::sqrt(error / size);
}

TEST_P(FusedKernelTest, TheForwardPassHasTheSameBits) {
  EXPECT_TRUE(Forward(true) == Forward(false));
}

TEST_P(FusedKernelTest, TheBackwardPassIsCloseAndRightOnAverage) {
  const WindowAttrs& window = GetParam().window;
  const bool is_depthwise = window.groups > 1;
  if (is_depthwise && !ThisCpu().bf16) GTEST_SKIP() << "needs bf16";
  const TensorType dw = weights_.type().As(DType::kFloat32), dx = x_.type().As(DType::kFloat32),
                   dbias = Floats(y_[3]);
  const Tensor mask = Forward(false)[1], scales = Drawn(dbias, 0.01F, 0.02F),
               shift = FloatVector({5}),
               dy = As(DType::kFloat32, As(DType::kBFloat16, Drawn({DType::kFloat32, y_}, -1, 1)));
  const std::vector<Tensor> passed = Run("requantize_gradient", {dy, mask}, {dy.type(), dbias});
  const Tensor wanted_dw =
                   Run("conv_weight_gradient",
                       {passed[0], Run("dequantize", {x_, qparams_}, {dx})[0]}, {dw}, window)[0],
               wanted_dx = Run("conv_input_gradient",
                               {passed[0], Run("dequantize_weights", {weights_, scales}, {dw})[0]},
                               {dx}, window)[0];
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    if (dtype == DType::kBFloat16 ? !ThisCpu().bf16 : is_depthwise) continue;
    std::vector<Tensor> of_weights, of_input;
    for (int64_t position = 0; position < 16; ++position) {
      const int64_t context[kContextSize] = {0, position, 1};
      const std::vector<Tensor> fused =
          Run(is_depthwise ? "depthwise_backward" : "int8_backward",
              {As(dtype, dy), mask, x_, qparams_, weights_, scales,
               Tensor({DType::kInt64, {kContextSize}}, context), shift},
              {dw.As(DType::kInt64), dx.As(dtype), dbias, {DType::kInt64, {1}}},
              Attributes(window).With(AccumulateAttrs{.index = 0, .scaled = true}));
      of_weights.push_back(Run("collect_scaled", {fused[0], shift}, {dw, Floats(1)})[0]);
      of_input.push_back(As(DType::kFloat32, fused[1]));
      ASSERT_LT(ErrorOfMean({fused[2]}, passed[1]), 1e-5);
    }
    EXPECT_LT(ErrorOfMean({of_weights[0]}, wanted_dw), 0.01);
    EXPECT_LT(ErrorOfMean({of_input[0]}, wanted_dx), 0.01);
    EXPECT_LT(ErrorOfMean(of_weights, wanted_dw), 0.002);
    EXPECT_LT(ErrorOfMean(of_input, wanted_dx), 0.003);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, FusedKernelTest,
    ::testing::Values(
        FusedCase{{5, 1, 1, 52}, 11, {.kernel = {1, 1}}},
        FusedCase{{2, 23, 22, 7}, 70, {.kernel = {1, 1}}},
        FusedCase{{3, 15, 13, 5}, 18, {.kernel = {3, 3}, .same = true}},
        FusedCase{{2, 9, 9, 50}, 8, {.kernel = {1, 1}, .stride = {2, 2}}},
        FusedCase{{2, 17, 12, 3}, 33, {.kernel = {7, 5}, .stride = {2, 3}, .pads = {3, 0, 1, 2}}},
        FusedCase{{1, 11, 14, 16}, 6, {.kernel = {2, 3}, .dilation = {3, 2}}},
        FusedCase{{3, 9, 10, 40}, 40, {.kernel = {3, 3}, .same = true, .groups = 40}},
        FusedCase{
            {2, 12, 15, 19}, 19, {.kernel = {5, 5}, .stride = {2, 2}, .same = true, .groups = 19}},
        FusedCase{{2, 13, 11, 32}, 32, {.kernel = {2, 1}, .stride = {3, 3}, .groups = 32}},
        FusedCase{{1, 10, 12, 8},
                  8,
                  {.kernel = {3, 4}, .dilation = {2, 2}, .pads = {5, 1, 0, 3}, .groups = 8}}));

}  // namespace
}  // namespace octavo
