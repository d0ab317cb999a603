// GELU, powers and the other functions of one value whose integer form is a table.
#pragma once

#include "kernels/portable/activations.h"
#include "kernels/portable/interpolation.h"
#include "kernels/portable/quant_params.h"

namespace octavo::portable {

inline constexpr float kRootOfAHalf = 0.70710678118654752F, kRootOfTwoOverPi = 0.79788456080286535F;

// These two are within 1e-6 of the C library's values, in operations that vectorize.
struct Gelu {
  // By formula 7.1.26 of Abramowitz and Stegun.
  OCTAVO_PORTABLE static float NormalShareBelow(float x) {
    const float t = 1 / (1 + 0.3275911F * kRootOfAHalf * fabsf(x));
    const float series =
        t * (0.254829592F +
             t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    const float tail = 0.5F * series * Exponential(-0.5F * x * x);
    return x < 0 ? tail : 1 - tail;
  }
  OCTAVO_PORTABLE static float Of(float x) { return x * NormalShareBelow(x); }
  OCTAVO_PORTABLE static float Slope(float x) {
    return NormalShareBelow(x) + 0.5F * kRootOfTwoOverPi * x * Exponential(-0.5F * x * x);
  }
};

struct GeluTanh {
  static constexpr float kCubed = 0.044715F;
  OCTAVO_PORTABLE static float Gate(float x) {
    return Sigmoid::Of(2 * kRootOfTwoOverPi * (x + kCubed * x * x * x));
  }
  OCTAVO_PORTABLE static float Of(float x) { return x * Gate(x); }
  OCTAVO_PORTABLE static float Slope(float x) {
    const float gate = Gate(x);
    return gate + x * gate * (1 - gate) * 2 * kRootOfTwoOverPi * (1 + 3 * kCubed * x * x);
  }
};

OCTAVO_PORTABLE inline float Softplus(float x) { return Max(x, 0.0F) + log1pf(expf(-fabsf(x))); }

// By the C library. The two GELUs are written as LiteRT has them, since their last bit decides
// ties.
OCTAVO_PORTABLE inline float ValueOf(FunctionAttrs f, float x) {
  switch (f.function) {
    case MathFunction::kAbs:
      return fabsf(x);
    case MathFunction::kCos:
      return cosf(x);
    case MathFunction::kElu:
      return x > 0 ? x : f.alpha * expm1f(x);
    case MathFunction::kErf:
      return erff(x);
    case MathFunction::kExp:
      return expf(x);
    case MathFunction::kGelu:
      return 0.5F * x * erfcf(x * -kRootOfAHalf);
    case MathFunction::kGeluTanh:
      return 0.5F * x * (1 + tanhf(kRootOfTwoOverPi * (x + GeluTanh::kCubed * x * x * x)));
    case MathFunction::kLog:
      return logf(x);
    case MathFunction::kMish:
      return x * tanhf(Softplus(x));
    case MathFunction::kNonzero:
      return x != 0 ? 1 : 0;
    case MathFunction::kPow:
      return powf(x, f.exponent);
    case MathFunction::kSin:
      return sinf(x);
    case MathFunction::kSoftplus:
      return Softplus(x);
  }
  return x;
}

OCTAVO_PORTABLE inline float SlopeOf(FunctionAttrs f, float x) {
  switch (f.function) {
    case MathFunction::kAbs:
      return x > 0 ? 1 : x < 0 ? -1 : 0;
    case MathFunction::kCos:
      return -sinf(x);
    case MathFunction::kElu:
      return x > 0 ? 1 : f.alpha * expf(x);
    case MathFunction::kErf:
      return kRootOfTwoOverPi / kRootOfAHalf * expf(-x * x);
    case MathFunction::kExp:
      return expf(x);
    case MathFunction::kGelu:
      return Gelu::Slope(x);
    case MathFunction::kGeluTanh:
      return GeluTanh::Slope(x);
    case MathFunction::kLog:
      return 1 / x;
    case MathFunction::kMish: {
      const float gate = tanhf(Softplus(x));
      return gate + x * (1 - gate * gate) * Sigmoid::Of(x);
    }
    case MathFunction::kNonzero:
      return 0;
    case MathFunction::kPow:
      return f.exponent * powf(x, f.exponent - 1);
    case MathFunction::kSin:
      return cosf(x);
    case MathFunction::kSoftplus:
      return Sigmoid::Of(x);
  }
  return 0;
}

// x -> y
template <class L>
void ApplyFunction(L& launch, const Call& call) {
  const auto f = call.attrs<FunctionAttrs>();
  if (f.function == MathFunction::kGelu) return Activate<Gelu>(launch, call);
  if (f.function == MathFunction::kGeluTanh) return Activate<GeluTanh>(launch, call);
  const float* x = call.In<float>(0);
  float* y = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = ValueOf(f, x[i]); });
}

// dy, x -> dx. No gradient passes a pole, onto which rounding may have moved a value.
template <class L>
void FunctionGradient(L& launch, const Call& call) {
  const auto f = call.attrs<FunctionAttrs>();
  if (f.function == MathFunction::kGelu) return ActivateGradient<Gelu>(launch, call);
  if (f.function == MathFunction::kGeluTanh) return ActivateGradient<GeluTanh>(launch, call);
  const float *dy = call.In<float>(0), *x = call.In<float>(1);
  float* dx = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const float slope = SlopeOf(f, x[i]);
    dx[i] = fabsf(slope) < kInfinity ? dy[i] * slope : 0;
  });
}

template <class T, class L>
void FillFunctionTable(L& launch, const Call& call) {
  const auto f = call.attrs<FunctionAttrs>();
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  T* table = call.Out<T>(0);
  launch.Map(1, call.output(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const StoredRange stored(8 * sizeof(T));
    const float value = ValueOf(f, x->scale * (Widen(i) + stored.least - x->zero));
    table[i] = static_cast<T>(
        Clamp(RoundHalfAway(value * (1 / y->scale)) + y->zero, stored.least, stored.greatest));
  });
}

// input qparams, output qparams -> the quantized output for each quantized input, from the least
template <class L>
void FunctionTable(L& launch, const Call& call) {
  if (call.output(0).dtype == DType::kInt16) return FillFunctionTable<int16_t>(launch, call);
  FillFunctionTable<uint8_t>(launch, call);
}

// quantized values, such a table -> quantized values
template <class T, class L>
void LookUpFunction(L& launch, const Call& call) {
  const T *x = call.In<T>(0), *table = call.In<T>(1);
  T* y = call.Out<T>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = table[x[i] - (std::is_signed_v<T> ? INT16_MIN : 0)];
  });
}

// input qparams, output qparams -> a table to interpolate
template <class L>
void InterpolatedTable(L& launch, const Call& call) {
  const auto f = call.attrs<FunctionAttrs>();
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  int16_t* table = call.Out<int16_t>(0);
  launch.Map(1, kInterpolatedEntries, [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    table[i] =
        InterpolatedEntry(i, x->scale, 0, y->scale, [=](float at) { return ValueOf(f, at); });
  });
}

// quantized values, such a table -> quantized values
template <class L>
void InterpolateFunction(L& launch, const Call& call) {
  const int16_t *x = call.In<int16_t>(0), *table = call.In<int16_t>(1);
  int16_t* y = call.Out<int16_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = static_cast<int16_t>(Interpolate(table, x[i]));
  });
}

template <class L>
void AddFunctionKernels(KernelTable<L>& table) {
  table.template Add<float>("function", ApplyFunction<L>);
  table.template Add<float>("function_gradient", FunctionGradient<L>);
  table.template Add<float>("function_table", FunctionTable<L>);
  table.template Add<uint8_t>("look_up", LookUpFunction<uint8_t, L>);
  table.template Add<int16_t>("look_up", LookUpFunction<int16_t, L>);
  table.template Add<float>("interpolated_table", InterpolatedTable<L>);
  table.template Add<int16_t>("interpolate", InterpolateFunction<L>);
}

inline Signatures FunctionSignatures() {
  const std::vector<std::string> function = AttributeNames<FunctionAttrs>();
  const std::string qparams = "F32 input_qparams[2], F32 output_qparams[2]";
  return {{"function", "F32 x", "F32 y[=]", function},
          {"function_gradient", "F32 dy, F32 x[=]", "F32 dx[=]", function},
          {"function_table", qparams, "U8|I16 table", function},
          {"look_up", "U8 x, U8 table[256]", "U8 y[=]"},
          {"look_up", "I16 x, I16 table[65536]", "I16 y[=]"},
          {"interpolated_table", qparams, "I16 table[513]", function},
          {"interpolate", "I16 x, I16 table[513]", "I16 y[=]"}};
}

}  // namespace octavo::portable
