#include "kernels/portable/convolution.h"

#include <numeric>

#include "base/random.h"
#include "kernels/conv_check.h"
#include "kernels/cpu/cpu_backend.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

class Dice {
 public:
  int OneOf(std::vector<int> choices) { return choices[Bits() % choices.size()]; }

  // Floats are small whole numbers, whose sums are exact in any order.
  Tensor Fill(const TensorType& type, int percent_set = 100) {
    Tensor tensor(type);
    for (int64_t i = 0; i < type.elements(); ++i) {
      if (SizeOf(type.dtype) == 1) {
        tensor.data()[i] = static_cast<char>(Bits() % 255 - 127);
      } else if (static_cast<int>(Bits() % 100) < percent_set) {
        const float value = Widen(Bits() % 9) - 4;
        if (type.dtype == DType::kFloat32) tensor.values<float>()[i] = value;
        if (type.dtype == DType::kBFloat16) tensor.values<BFloat16>()[i] = Narrow<BFloat16>(value);
      }
    }
    return tensor;
  }

 private:
  uint64_t Bits() { return Random(1, RandomUse::kSynthetic).Bits(counter_++); }
  uint64_t counter_ = 0;
};

std::unique_ptr<Backend> BackendFor(Kernels kernels) {
  if (kernels == Kernels::kGpu) return Must(TestGpus().library->NewBackend(TestGpus().gpus[0]));
  return NewCpuBackend(nullptr,
                       kernels == Kernels::kFast ? CpuKernels::kFast : CpuKernels::kPortable);
}

Tensor Convolved(Kernels kernels, const KernelSpec& spec, const std::vector<Tensor>& inputs) {
  const auto backend = BackendFor(kernels);
  const auto queue = backend->NewQueue(Backend::QueueKind::kStream);
  std::vector<DeviceMemory> memory;
  std::vector<void*> operands;
  for (const Tensor& input : inputs) {
    operands.push_back(memory.emplace_back(Must(backend->Allocate(input.type().bytes()))).get());
    queue->Upload(operands.back(), input.data(), input.type().bytes());
  }
  Tensor output(spec.outputs[0]);
  operands.push_back(memory.emplace_back(Must(backend->Allocate(output.type().bytes()))).get());
  const auto kernel = Must(backend->NewKernel(spec));
  kernel->SetWeights(*queue, operands);
  kernel->Launch(*queue, operands);
  queue->Download(output.data(), operands.back(), output.type().bytes());
  Must(queue->Finish());
  return output;
}

void ExpectAgreement(Kernels kernels, const std::string& name, const Attributes& attributes,
                     const std::vector<Tensor>& inputs, const TensorType& output) {
  KernelSpec spec = {name, {}, {output}, attributes};
  for (const Tensor& input : inputs) spec.inputs.push_back(input.type());
  const Tensor fast = Convolved(kernels, spec, inputs),
               plain = Convolved(Kernels::kPortable, spec, inputs);
  const bool same = output.dtype != DType::kFloat32
                        ? fast == plain
                        : std::ranges::equal(fast.values<float>(), plain.values<float>());
  EXPECT_TRUE(same) << DescribeConv(spec);
}

void ExpectAgreementOnRandomShapes(Kernels kernels, int trials, DType dtype = DType::kFloat32) {
  Dice dice;
  for (int trial = 0; trial < trials; ++trial) {
    const auto two = [&](const std::vector<int>& choices) {
      return std::array{dice.OneOf(choices), dice.OneOf(choices)};
    };
    const bool depthwise = trial % 6 == 5;
    const int groups = depthwise ? dice.OneOf({3, 16, 40, 64}) : dice.OneOf({1, 1, 1, 2, 8});
    const std::array<int, 2> pads = two({0, 1, 1, 3});
    const WindowAttrs attributes = {.kernel = two({3, 3, 3, 3, 1, 2}),
                                    .stride = two({1, 1, 1, 2}),
                                    .dilation = two({1, 1, 1, 2}),
                                    .pads = {pads[0], pads[1], pads[1], pads[0]},
                                    .groups = groups};
    const int inputs = depthwise ? 1 : dice.OneOf({1, 3, 8, 16, 32}),
              outputs =
                  depthwise ? groups : groups * dice.OneOf({1, 5, 8, 16, groups == 1 ? 72 : 1});
    const TensorType x = {dtype,
                          {dice.OneOf({1, 2}), dice.OneOf({5, 12, 23}), dice.OneOf({11, 20}),
                           int64_t{groups} * inputs}};
    const Window window = WindowOf(x.shape, attributes);
    const TensorType w = {DType::kFloat32, {outputs, window.y.kernel, window.x.kernel, inputs}};
    const TensorType y = {dtype, {x.shape[0], window.y.out, window.x.out, outputs}};
    const Tensor dy = dice.Fill(y, dice.OneOf({15, 15, 100}));
    ExpectAgreement(kernels, "conv", attributes, {dice.Fill(x), dice.Fill(w)}, y);
    ExpectAgreement(kernels, "conv_input_gradient", attributes, {dy, dice.Fill(w)}, x);
    ExpectAgreement(kernels, "conv_weight_gradient", attributes, {dy, dice.Fill(x)}, w);
    ExpectAgreement(
        kernels, "conv_accumulators", attributes,
        {dice.Fill(x.As(DType::kUint8)), dice.Fill(w.As(DType::kInt8)), FloatVector({1, 77})},
        y.As(DType::kInt32));
  }
}

TEST(ConvolutionTest, FastKernelsMatchTheDefinitionOnRandomShapes) {
  ExpectAgreementOnRandomShapes(Kernels::kFast, 120);
}

TEST(ConvolutionTest, FastKernelsMatchItInBf16) {
  ExpectAgreementOnRandomShapes(Kernels::kFast, 120, DType::kBFloat16);
}

TEST(ConvolutionTest, GpuKernelsMatchTheDefinitionOnRandomShapes) {
  if (TestGpus().gpus.empty()) GTEST_SKIP() << TestGpus().problem;
  ExpectAgreementOnRandomShapes(Kernels::kGpu, 16);
}

TEST(ConvolutionTest, OddSumsAboveWhatFloatHoldsAreExact) {
  constexpr int64_t kInputs = 4097;
  Tensor x({DType::kUint8, {3, kInputs}}), w({DType::kInt8, {16, kInputs}});
  std::ranges::fill(x.values<uint8_t>(), 255);
  std::ranges::fill(w.values<int8_t>(), 127);
  const Tensor qparams = FloatVector({1, 0});
  const KernelSpec spec = {
      "conv_accumulators", {x.type(), w.type(), qparams.type()}, {{DType::kInt32, {3, 16}}}};
  const Tensor sums = Convolved(Kernels::kFast, spec, {x, w, qparams});
  for (const int32_t sum : sums.values<int32_t>()) EXPECT_EQ(sum, kInputs * 255 * 127);
}

TEST(ConvolutionTest, TheCheckRejectsAWrongKernel) {
  const auto backend = NewCpuBackend(nullptr);
  const TensorType images = {DType::kFloat32, {1, 4, 4, 2}};
  const KernelSpec spec = {"conv",
                           {images, {DType::kFloat32, {2, 3, 3, 2}}},
                           {images},
                           WindowAttrs{.kernel = {3, 3}, .same = true}};
  KernelSpec shifted = spec;
  shifted.attributes = WindowAttrs{.kernel = {3, 3}, .pads = {2, 1, 0, 1}};
  EXPECT_TRUE(CheckConv(*backend, spec, *Must(backend->NewKernel(spec))).ok());
  EXPECT_TRUE(absl::IsDataLoss(CheckConv(*backend, spec, *Must(backend->NewKernel(shifted)))));
}

TEST(ConvolutionTest, TheDescriptionHoldsTrailingPaddingAndGroups) {
  // With a stride of 2, the output has the same size with and without trailing padding.
  const auto describe = [](int bottom, int right) {
    return DescribeConv(
        {"conv_accumulators",
         {{DType::kUint8, {1, 8, 8, 4}}, {DType::kInt8, {4, 3, 3, 2}}, Floats(2)},
         {{DType::kInt32, {1, 4, 4, 4}}},
         WindowAttrs{
             .kernel = {3, 3}, .stride = {2, 2}, .pads = {1, 1, bottom, right}, .groups = 2}});
  };
  EXPECT_NE(describe(1, 1), describe(0, 1));
  EXPECT_NE(describe(1, 1), describe(1, 0));
  EXPECT_THAT(describe(1, 1), HasSubstr("groups 2"));
}

// Subtracts `offset` from each value, and passes the accumulators of that through float32.
class RoundingKernel final : public Kernel {
 public:
  RoundingKernel(KernelSpec spec, int offset) : spec_(std::move(spec)), offset_(offset) {}

  void Launch(Queue& /*queue*/, Operands operands) const override {
    const Call call = {spec_, operands};
    const portable::ConvAccumulators exact(call);
    const int64_t n = exact.s.filter_size();
    for (int64_t i = 0; i < call.output(0).elements(); ++i) {
      const int8_t* filter = exact.w + i % exact.s.outputs * n;
      const int32_t shift = offset_ * std::accumulate(filter, filter + n, 0);
      call.Out<int32_t>(0)[i] = static_cast<int32_t>(static_cast<float>(exact(i) - shift)) + shift;
    }
  }

 private:
  KernelSpec spec_;
  int offset_;
};

TEST(ConvolutionTest, TheCheckRejectsRoundingThroughFloatWhereverItLosesBits) {
  const auto backend = NewCpuBackend(nullptr);
  const auto passes = [&](int offset, int channels, int kernel, int pad) {
    const WindowAttrs attributes = {.kernel = {kernel, kernel}, .pads = {pad, pad, pad, pad}};
    const TensorType x = {DType::kUint8, {1, 2, 2, channels}};
    const Window window = WindowOf(x.shape, attributes);
    const KernelSpec spec = {"conv_accumulators",
                             {x, {DType::kInt8, {16, kernel, kernel, channels}}, Floats(2)},
                             {{DType::kInt32, {1, window.y.out, window.x.out, 16}}},
                             attributes};
    RoundingKernel rounding(spec, offset);
    return CheckConv(*backend, spec, rounding).ok();
  };
  // 2^24 lies between 518 and 519 times 255 * 127, and between 1032 and 1033 times 128 * 127.
  for (const auto& [offset, longest_exact] : {std::pair(0, 518), {128, 1032}}) {
    EXPECT_TRUE(passes(offset, longest_exact, 1, 0)) << offset;
    EXPECT_FALSE(passes(offset, longest_exact + 1, 1, 0)) << offset;
    EXPECT_FALSE(passes(offset, longest_exact + 2, 1, 0)) << offset;
    // Some of these windows lie partly in the padding, and some wholly.
    EXPECT_FALSE(passes(offset, longest_exact / 9 + 1, 3, 1)) << offset;
    EXPECT_FALSE(passes(offset, longest_exact + 2, 1, 2)) << offset;
  }
}

}  // namespace
}  // namespace octavo
