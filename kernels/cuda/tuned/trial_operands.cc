#include "kernels/cuda/tuned/trial_operands.h"

#include "base/random.h"
#include "kernels/portable/requantize.h"
#include "kernels/signatures.h"

namespace octavo {
namespace {

constexpr int kTrialZero = 121, kStoredSumBits = 14;

// Values from `least` to `most`. They are to repeat after a prime number, and so line up with no
// axis.
Tensor Noise(const TensorType& type, const Random& random, int least, int most) {
  constexpr int64_t kPeriod = 32749;
  const int64_t count = Min(type.elements(), kPeriod);
  Tensor tensor({type.dtype, {count}});
  for (int64_t i = 0; i < count; ++i) {
    const int value = least + static_cast<int>(random.Bits(i) % (most - least + 1));
    if (type.dtype == DType::kFloat32) tensor.values<float>()[i] = Widen(value);
    if (type.dtype == DType::kInt32) tensor.values<int32_t>()[i] = value;
    if (type.dtype == DType::kInt16) tensor.values<int16_t>()[i] = static_cast<int16_t>(value);
    if (type.dtype == DType::kBFloat16)
      tensor.values<BFloat16>()[i] = Narrow<BFloat16>(Widen(value));
    if (SizeOf(type.dtype) == 1) tensor.data()[i] = static_cast<char>(value);
  }
  return tensor;
}

// The binary logarithm of a typical sum.
int SumBits(const KernelSpec& spec) {
  if (spec.name == "tuned_add_requantize") return kAddShift + 5;
  if (spec.name == "tuned_center_requantize") return 6;
  if (spec.name == "tuned_requantize") return kStoredSumBits - 1;
  return 13 + std::ilogb(spec.inputs[1].elements() / spec.outputs[0].columns()) / 2;
}

// They take typical sums to a few dozen steps, so that some saturate and most do not.
Tensor Multipliers(const KernelSpec& spec, const TensorType& type, const Random& random) {
  Tensor table(type);
  for (int64_t c = 0; c < type.columns(); ++c) {
    const float factor = std::ldexp(1 + 3 * random.Uniform(c), 4 - SumBits(spec));
    MultiplierTable::Write(table.values<int32_t>().data(), type.columns(), c,
                           spec.attributes.As<RoundingAttrs>().to_even
                               ? Multiplier{BitCast<int32_t>(factor)}
                               : MultiplierOf(factor),
                           factor / 64);
  }
  return table;
}

Tensor TrialInput(const KernelSpec& spec, const std::string& name, const TensorType& type,
                  const Random& random) {
  if (name == "context") return Tensor(type);
  if (name == "multipliers") return Multipliers(spec, type, random);
  if (name == "deviation") return Noise(type, random, 1, 4);
  if (name == "mean") return Noise(type, random, 0, 1);
  if (name == "winners") return Noise(type, random, 0, 8);
  if (name == "offsets") return Noise(type, random, -20, 20);
  if (name == "shift") return FloatVector({3});
  if (name == "qparams_of_b") return FloatVector({1, 3});
  if (name.starts_with("qparams"))
    return FloatVector({spec.name == "tuned_quantize_pixels" ? 0x1p-8F : 0x1p-20F, kTrialZero});
  if (name == "limits") {
    const portable::Limits limits = {kTrialZero, 40, 230, -(1 << SumBits(spec))};
    return {type, &limits};
  }
  if (name == "addends") {
    const Addend addends[] = {{kTrialZero, MultiplierOf(0.5)}, {140, MultiplierOf(0.17)}};
    return {type, addends};
  }
  if (type.dtype == DType::kUint8) return Noise(type, random, 0, kQuantMax);
  if (type.dtype == DType::kInt16) return Noise(type, random, INT16_MIN, INT16_MAX);
  if (type.dtype == DType::kInt8) return Noise(type, random, -kWeightQuantMax, kWeightQuantMax);
  if (type.dtype == DType::kInt32)
    return Noise(type, random, -(1 << kStoredSumBits), 1 << kStoredSumBits);
  return Noise(type, random, -2, 2);
}

}  // namespace

std::vector<Tensor> TrialInputs(const KernelSpec& spec) {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    inputs.push_back(TrialInput(spec, FindKernelDef(spec)->inputs[i].name, spec.inputs[i],
                                Random(0, RandomUse::kSynthetic).Fork(i)));
  }
  return inputs;
}

}  // namespace octavo
