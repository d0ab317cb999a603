#include "kernels/conv_check.h"

#include "base/random.h"

namespace octavo {
namespace {

// Floats are small whole numbers, so their sums are exact in any order. Codes are large and the
// first filter is of one sign, so that saturating or rounding integer arithmetic shows.
Tensor MadeUp(const TensorType& type, const Random& random) {
  constexpr int64_t kPeriod = 4099;  // A prime, so that the pattern lines up with no axis.
  Tensor tensor(type);
  const int64_t count = type.elements(), period = Min(count, kPeriod) * SizeOf(type.dtype);
  for (int64_t i = 0; i < Min(count, kPeriod); ++i) {
    const uint64_t bits = random.Bits(i);
    const float small = Widen(bits % 5) - 2;
    if (type.dtype == DType::kFloat32) tensor.values<float>()[i] = small;
    if (type.dtype == DType::kBFloat16) tensor.values<BFloat16>()[i] = Narrow<BFloat16>(small);
    if (type.dtype == DType::kUint8) tensor.values<uint8_t>()[i] = kMaxCode - bits % 100;
    if (type.dtype == DType::kInt8)
      tensor.values<int8_t>()[i] = static_cast<int8_t>(bits % 255 - 127);
  }
  for (int64_t at = period; at < type.bytes(); at += period) {
    std::memcpy(tensor.data() + at, tensor.data(), Min(period, type.bytes() - at));
  }
  if (type.dtype == DType::kInt8) std::memset(tensor.data(), kMaxWeightCode, count / type.shape[0]);
  return tensor;
}

template <class Definition>
absl::Status Compare(const Call& call) {
  constexpr int64_t kProducts = 1 << 20;
  const Definition definition(call);
  const ConvShape& shape = definition.s;
  const int64_t count = call.output(0).elements();
  const int64_t products = shape.window.output_pixels() * shape.outputs * shape.filter_size();
  const int64_t samples = Clamp<int64_t>(kProducts / (1 + products / count), 32, 512);
  const Random random(0, RandomUse::kSynthetic);
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t index = i == 0   ? 0
                          : i == 1 ? count - 1
                                   : static_cast<int64_t>(random.Bits(i) % count);
    if (call.Out<typename Definition::Output>(0)[index] == definition(index)) continue;
    return absl::DataLossError(absl::StrFormat("output %d differs from the definition", index));
  }
  return absl::OkStatus();
}

template <class T>
absl::Status ComparePass(ConvPass pass, const Call& call) {
  if (pass == ConvPass::kSums) return Compare<portable::ConvSums>(call);
  if (pass == ConvPass::kForward) return Compare<portable::ConvForward<T>>(call);
  if (pass == ConvPass::kInputGradient) return Compare<portable::ConvInputGradient<T>>(call);
  return Compare<portable::ConvWeightGradient<T>>(call);
}

}  // namespace

std::optional<ConvPass> ConvPassOf(const KernelSpec& spec) {
  if (spec.name == "conv") return ConvPass::kForward;
  if (spec.name == "conv_input_gradient") return ConvPass::kInputGradient;
  if (spec.name == "conv_weight_gradient") return ConvPass::kWeightGradient;
  if (spec.name == "conv_sums") return ConvPass::kSums;
  return std::nullopt;
}

std::string DescribeConv(const KernelSpec& spec) {
  const ConvShape shape = ConvShapeOf(*ConvPassOf(spec), spec);
  const WindowAxis &y = shape.window.y, &x = shape.window.x;
  return absl::StrFormat("%s of %s %s and %s to %s, stride %dx%d, dilation %dx%d, padding %d,%d",
                         spec.name, DTypeName(spec.inputs[0].dtype), ToString(spec.inputs[0].shape),
                         ToString(spec.inputs[1].shape), ToString(spec.outputs[0].shape), y.stride,
                         x.stride, y.dilation, x.dilation, y.before, x.before);
}

absl::Status CheckConv(Backend& backend, const KernelSpec& spec, Kernel& kernel) {
  const ConvPass pass = *ConvPassOf(spec);
  const Random random(0, RandomUse::kSynthetic);
  std::vector<Tensor> tensors = {MadeUp(spec.inputs[0], random.Fork(0)),
                                 MadeUp(spec.inputs[1], random.Fork(1))};
  if (pass == ConvPass::kSums) tensors.push_back(FloatVector({1, 201}));
  tensors.emplace_back(spec.outputs[0]);

  const std::unique_ptr<Queue> queue = backend.NewQueue(Backend::QueueKind::kLane);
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
  if (spec.inputs[0].dtype == DType::kBFloat16) return ComparePass<BFloat16>(pass, {spec, on_host});
  return ComparePass<float>(pass, {spec, on_host});
}

}  // namespace octavo
