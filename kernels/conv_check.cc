#include "kernels/conv_check.h"

#include <algorithm>

#include "base/random.h"

namespace octavo {
namespace {

constexpr int64_t kLargestExactFloat = 1 << 24;

// Floats are small whole numbers, so their sums are exact in any order. Quantized values are large
// and the first filter is of one sign, so that saturating or rounding integer arithmetic shows.
Tensor MadeUp(const TensorType& type, const Random& random) {
  constexpr int64_t kPeriod = 4099;  // A prime, so that the pattern lines up with no axis.
  Tensor tensor(type);
  const int64_t count = type.elements(), period = Min(count, kPeriod) * SizeOf(type.dtype);
  for (int64_t i = 0; i < Min(count, kPeriod); ++i) {
    const uint64_t bits = random.Bits(i);
    const float small = Widen(bits % 5) - 2;
    if (type.dtype == DType::kFloat32) tensor.values<float>()[i] = small;
    if (type.dtype == DType::kBFloat16) tensor.values<BFloat16>()[i] = Narrow<BFloat16>(small);
    if (type.dtype == DType::kUint8) tensor.values<uint8_t>()[i] = kQuantMax - bits % 100;
    if (type.dtype == DType::kInt8)
      tensor.values<int8_t>()[i] = static_cast<int8_t>(bits % 255 - 127);
  }
  for (int64_t at = period; at < type.bytes(); at += period) {
    std::memcpy(tensor.data() + at, tensor.data(), Min(period, type.bytes() - at));
  }
  if (type.dtype == DType::kInt8)
    std::memset(tensor.data(), kWeightQuantMax, count / type.shape[0]);
  return tensor;
}

template <class Definition>
absl::Status Compare(const Call& call, int64_t first) {
  constexpr int64_t kProducts = 1 << 20;
  const Definition definition(call);
  const ConvShape& shape = definition.s;
  const int64_t count = call.output(0).elements();
  const int64_t products = shape.window.output_pixels() * shape.outputs * shape.filter_size();
  const int64_t samples = Clamp<int64_t>(kProducts / (1 + products / count), 32, 512);
  const Random random(0, RandomUse::kSynthetic);
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t index = i == 0   ? first
                          : i == 1 ? count - 1
                                   : static_cast<int64_t>(random.Bits(i) % count);
    if (call.Out<typename Definition::Output>(0)[index] == definition(index)) continue;
    return absl::DataLossError(absl::StrFormat("output %d differs from the definition", index));
  }
  return absl::OkStatus();
}

template <class T>
absl::Status ComparePass(ConvPass pass, const Call& call, int64_t first) {
  if (pass == ConvPass::kAccumulators) return Compare<portable::ConvAccumulators>(call, first);
  if (pass == ConvPass::kForward) return Compare<portable::ConvForward<T>>(call, first);
  if (pass == ConvPass::kInputGradient) return Compare<portable::ConvInputGradient<T>>(call, first);
  return Compare<portable::ConvWeightGradient<T>>(call, first);
}

// `tensors` holds the inputs, then the output. Output element `first` is always compared.
absl::Status RunAndCompare(Backend& backend, const KernelSpec& spec, Kernel& kernel,
                           std::vector<Tensor>& tensors, int64_t first) {
  const std::unique_ptr<Queue> queue = backend.NewQueue(Backend::QueueKind::kStream);
  std::vector<DeviceMemory> memory;
  std::vector<void*> on_device, on_host;
  for (Tensor& tensor : tensors) {
    ASSIGN_OR_RETURN(memory.emplace_back(), backend.Allocate(tensor.type().bytes()));
    on_device.push_back(memory.back().get());
    on_host.push_back(tensor.data());
    queue->Upload(on_device.back(), tensor.data(), tensor.type().bytes());
  }
  kernel.SetWeights(*queue, on_device);
  kernel.Launch(*queue, on_device);
  queue->Download(on_host.back(), on_device.back(), spec.outputs[0].bytes());
  RETURN_IF_ERROR(queue->Finish());
  const ConvPass pass = *ConvPassOf(spec);
  if (spec.inputs[0].dtype == DType::kBFloat16)
    return ComparePass<BFloat16>(pass, {spec, on_host}, first);
  return ComparePass<float>(pass, {spec, on_host}, first);
}

// Fills `x` with `value`, which must also be the zero point, and returns an output of the first
// filter whose accumulator is then odd. That filter's weights are all the same odd number, so the
// values under it must have an odd sum: where they have not, one of them is moved by one.
int64_t FillForOddAccumulator(const ConvShape& shape, int value, Tensor& x) {
  std::ranges::fill(x.values<uint8_t>(), value);
  if (shape.filter_size() * value % 2 == 1) return 0;
  for (int64_t pixel = 0; pixel < shape.window.output_pixels(); ++pixel) {
    int64_t under = -1;
    shape.window.ForEachUnder(shape.window.OutputPixel(pixel),
                              [&](int64_t input, int) { under = input; });
    if (under < 0) continue;  // This window covers only padding.
    x.values<uint8_t>()[under * shape.inputs] ^= 1;
    return pixel * shape.outputs;
  }
  return 0;
}

}  // namespace

std::optional<ConvPass> ConvPassOf(const KernelSpec& spec) {
  if (spec.name == "conv") return ConvPass::kForward;
  if (spec.name == "conv_input_gradient") return ConvPass::kInputGradient;
  if (spec.name == "conv_weight_gradient") return ConvPass::kWeightGradient;
  if (spec.name == "conv_accumulators") return ConvPass::kAccumulators;
  return std::nullopt;
}

std::string DescribeConv(const KernelSpec& spec) {
  const ConvShape shape = ConvShapeOf(*ConvPassOf(spec), spec);
  const WindowAxis &y = shape.window.y, &x = shape.window.x;
  return absl::StrFormat(
      "%s of %s %s and %s to %s, stride %dx%d, dilation %dx%d, padding %d,%d,%d,%d, groups %d",
      spec.name, DTypeName(spec.inputs[0].dtype), ToString(spec.inputs[0].shape),
      ToString(spec.inputs[1].shape), ToString(spec.outputs[0].shape), y.stride, x.stride,
      y.dilation, x.dilation, y.before, x.before, y.after, x.after, shape.groups);
}

absl::Status CheckConv(Backend& backend, const KernelSpec& spec, Kernel& kernel) {
  const Random random(0, RandomUse::kSynthetic);
  std::vector<Tensor> tensors = {MadeUp(spec.inputs[0], random.Fork(0)),
                                 MadeUp(spec.inputs[1], random.Fork(1))};
  const bool integers = ConvPassOf(spec) == ConvPass::kAccumulators;
  if (integers) tensors.push_back(FloatVector({1, 201}));
  tensors.emplace_back(spec.outputs[0]);
  RETURN_IF_ERROR(RunAndCompare(backend, spec, kernel, tensors, 0));
  if (!integers) return absl::OkStatus();

  // A CPU multiplies the unsigned values, so its accumulators are largest at 255. A GPU's engines
  // multiply the values minus 128, so theirs are largest at 0.
  const ConvShape shape = ConvShapeOf(ConvPass::kAccumulators, spec);
  for (const auto& [value, magnitude] : {std::pair(kQuantMax, kQuantMax), {0, kUnsignedOffset}}) {
    const int64_t largest = shape.filter_size() * magnitude * kWeightQuantMax;
    if (largest <= kLargestExactFloat || largest > INT32_MAX) continue;
    const int64_t output = FillForOddAccumulator(shape, value, tensors[0]);
    tensors[2] = FloatVector({1, static_cast<float>(value)});
    RETURN_IF_ERROR(RunAndCompare(backend, spec, kernel, tensors, output));
  }
  return absl::OkStatus();
}

}  // namespace octavo
