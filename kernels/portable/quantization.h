// What the integer model needs once a step: qparams, quantized weights and multipliers.
#pragma once

#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"

namespace octavo::portable {

// range[2] -> qparams
template <bool kSymmetric, class L>
void ChooseQParams(L& launch, const Call& call) {
  const float* range = call.In<float>(0);
  QuantParams* qparams = call.Out<QuantParams>(0);
  launch.Once([=] OCTAVO_PORTABLE() {
    *qparams = kSymmetric ? SymmetricQParamsOf(range[0], range[1]) : QParamsOf(range[0], range[1]);
  });
}

// Weights of under 8 bits gain from clipping. So many scales are tried, each this much smaller.
inline constexpr int kScaleTrials = 16;
inline constexpr float kScaleTrialStep = 0.05F;

// A learned offset turns a weight's rounding up or down, and moves it no further. So zeros stay.
inline constexpr float kMostRoundingOffset = 0.499F;

// weights[O, ...], bias[O], input qparams, (an offset for each weight, in steps) -> quantized
// weights, scales[O], and under 8 `bits` working space [O, kScaleTrials]. With the attribute
// `per_tensor`, all filters get the largest scale. A scale is never so small that the quantized
// bias would pass 2^`bias_bits`, or that it is zero.
template <class L>
void QuantizeWeights(L& launch, const Call& call) {
  const float *w = call.In<float>(0), *bias = call.In<float>(1);
  const QuantParams* input = call.In<QuantParams>(2);
  int8_t* quantized = call.Out<int8_t>(0);
  float* scales = call.Out<float>(1);
  const int64_t filters = call.input(0).shape[0], n = call.input(0).elements() / filters;
  const float most = Widen((1 << (call.attrs<WeightQuantizationAttrs>().bits - 1)) - 1);
  const float most_bias = std::ldexp(1.0F, call.attrs<WeightQuantizationAttrs>().bias_bits);
  const auto round = [=] OCTAVO_PORTABLE(float weight, float scale) {
    return Clamp(RoundHalfAway(weight / scale), -most, most);
  };
  const auto floored = [=] OCTAVO_PORTABLE(int64_t r, float scale) {
    return Max(Max(1e-9F, fabsf(bias[r]) / (input->scale * most_bias)), scale);
  };
  launch.ReduceRows(
      filters, n, MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{w[r * n + c], w[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        scales[r] = floored(r, Max(-total.first, total.second) / most);
      });
  if (most < kWeightQuantMax) {
    float* errors = call.Out<float>(2);
    const auto tried = [=] OCTAVO_PORTABLE(int64_t trial) {
      return scales[trial / kScaleTrials] * (1 - kScaleTrialStep * Widen(trial % kScaleTrials));
    };
    launch.ReduceRows(
        filters * kScaleTrials, n, Sum<float>(),
        [=] OCTAVO_PORTABLE(int64_t trial, int64_t c) {
          const float weight = w[trial / kScaleTrials * n + c],
                      error = weight - round(weight, tried(trial)) * tried(trial);
          return Pair<float>{error * error};
        },
        [=] OCTAVO_PORTABLE(int64_t trial, Pair<float> total) { errors[trial] = total.first; });
    launch.Map(filters, 1, [=] OCTAVO_PORTABLE(int64_t r, int64_t) {
      int64_t best = r * kScaleTrials;
      for (int64_t trial = best; trial < (r + 1) * kScaleTrials; ++trial)
        best = errors[trial] < errors[best] ? trial : best;
      scales[r] = floored(r, tried(best));
    });
  }
  if (call.attrs<WeightQuantizationAttrs>().per_tensor) {
    launch.Once([=] OCTAVO_PORTABLE() {
      for (int64_t r = 0; r < filters; ++r) scales[0] = Max(scales[0], scales[r]);
      for (int64_t r = 0; r < filters; ++r) scales[r] = scales[0];
    });
  }
  if (call.spec.inputs.size() > 3) {
    const float* offsets = call.In<float>(3);
    return launch.Map(filters, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
      const float offset = Clamp(offsets[r * n + c], -kMostRoundingOffset, kMostRoundingOffset);
      quantized[r * n + c] =
          static_cast<int8_t>(round(w[r * n + c] + offset * scales[r], scales[r]));
    });
  }
  launch.Map(filters, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    quantized[r * n + c] = static_cast<int8_t>(round(w[r * n + c], scales[r]));
  });
}

// weights[O, ..., C / groups], a factor for each of the C inputs, one for each of the O filters ->
// weights
template <class L>
void ScaleChannels(L& launch, const Call& call) {
  const float *w = call.In<float>(0), *of_inputs = call.In<float>(1),
              *of_filters = call.In<float>(2);
  float* scaled = call.Out<float>(0);
  const int64_t n = call.input(0).columns(), rows = call.input(0).rows(),
                taps = rows / call.input(2).elements(),
                group_rows = rows / (call.input(1).elements() / n);
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    scaled[r * n + c] = w[r * n + c] * of_inputs[r / group_rows * n + c] * of_filters[r / taps];
  });
}

// x -> 1 / x
template <class L>
void Reciprocals(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* y = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = 1 / x[i]; });
}

// quantized weights, scales -> weights
template <class L>
void DequantizeWeights(L& launch, const Call& call) {
  const int8_t* quantized = call.In<int8_t>(0);
  const float* scales = call.In<float>(1);
  float* w = call.Out<float>(0);
  const int64_t filters = call.input(0).shape[0], n = call.input(0).elements() / filters;
  launch.Map(filters, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    w[r * n + c] = Widen(quantized[r * n + c]) * scales[r];
  });
}

// bias, quantized weights, weight scales, input qparams -> offsets, quantized bias
// An offset is the quantized bias less what the input's zero point adds to each of the channel's
// accumulators.
template <class L>
void QuantizeBias(L& launch, const Call& call) {
  const float *bias = call.In<float>(0), *scales = call.In<float>(2);
  const int8_t* w = call.In<int8_t>(1);
  const QuantParams* input = call.In<QuantParams>(3);
  int32_t *offsets = call.Out<int32_t>(0), *quantized = call.Out<int32_t>(1);
  const int64_t filters = call.input(1).shape[0], n = call.input(1).elements() / filters;
  launch.ReduceRows(
      filters, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<int32_t>{w[r * n + c]}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> total) {
        const float steps = RoundHalfAway(bias[r] / (input->scale * scales[r]));
        quantized[r] = static_cast<int32_t>(Clamp(steps, -0x1p30F, 0x1p30F));
        offsets[r] =
            static_cast<int32_t>(quantized[r] - static_cast<int64_t>(input->zero) * total.first);
      });
}

// input qparams, weight scales, output qparams -> MultiplierTable, in float32
template <class L>
void FloatMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(2);
  const float* scales = call.In<float>(1);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    const float unit = x->scale * scales[c];
    MultiplierTable::Write(table, n, c, InFloat32(unit / y->scale), unit);
  });
}

// The multipliers below are LiteRT's. Whether each is computed in float or double matters.

// input qparams, weight scales, output qparams -> MultiplierTable
template <class L>
void WeightedMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(2);
  const float* scales = call.In<float>(1);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    const double factor = double{x->scale} * scales[c] / y->scale;
    MultiplierTable::Write(table, n, c, MultiplierOf(factor), x->scale * scales[c]);
  });
}

// qparams of a, qparams of b, output qparams -> MultiplierTable
template <Multiplier (*kOf)(float, float, float), class L>
void ProductMultipliers(L& launch, const Call& call) {
  const QuantParams *a = call.In<QuantParams>(0), *b = call.In<QuantParams>(1),
                    *y = call.In<QuantParams>(2);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    MultiplierTable::Write(table, n, c, kOf(a->scale, b->scale, y->scale), a->scale * b->scale);
  });
}

// input qparams, output qparams -> MultiplierTable
template <class L>
void RescaleMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    MultiplierTable::Write(table, n, c, MultiplierOf(double{x->scale} / y->scale), x->scale);
  });
}

// input qparams, output qparams -> MultiplierTable, with the division by the attribute `count` in
// it.
template <class L>
void MeanMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  const int count = call.attrs<CountAttrs>().count, count_bits = std::ilogb(count);
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    const Multiplier whole = MultiplierOf(double{x->scale} / y->scale);
    const int shift = Min(count_bits, 31 + whole.exponent);
    const auto mantissa = static_cast<int32_t>((int64_t{whole.mantissa} << shift) / count);
    MultiplierTable::Write(table, n, c, {mantissa, whole.exponent - shift},
                           x->scale / Widen(count));
  });
}

// How two inputs reach a common scale, whose step is `unit`, and their sum the output's.
struct Addition {
  Addend first, second;
  Multiplier to_output;
  float unit;
};

OCTAVO_PORTABLE inline Addition LiteRtAddition(QuantParams a, QuantParams b, float scale,
                                               int shift) {
  const double common = 2.0 * Max(a.scale, b.scale), unit = common / (1 << shift);
  return {{static_cast<int32_t>(a.zero), MultiplierOf(a.scale / common)},
          {static_cast<int32_t>(b.zero), MultiplierOf(b.scale / common)},
          MultiplierOf(unit / scale),
          static_cast<float>(unit)};
}

// qparams of a, qparams of b, output qparams -> MultiplierTable, two Addends
template <Addition (*kOf)(QuantParams, QuantParams, float, int), class L>
void AddMultipliers(L& launch, const Call& call) {
  const QuantParams *a = call.In<QuantParams>(0), *b = call.In<QuantParams>(1),
                    *y = call.In<QuantParams>(2);
  int32_t* table = call.Out<int32_t>(0);
  Addend* addends = call.Out<Addend>(1);
  const int shift = call.attrs<WidthAttrs>().activation_bits == 16 ? kInt16AddShift : kAddShift;
  const int64_t n = call.output(0).columns();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    const Addition addition = kOf(*a, *b, y->scale, shift);
    MultiplierTable::Write(table, n, c, addition.to_output, addition.unit);
    if (c > 0) return;
    addends[0] = addition.first;
    addends[1] = addition.second;
  });
}

template <class L>
void AddQuantizationKernels(KernelTable<L>& table) {
  table.template Add<float>("asymmetric_qparams", ChooseQParams<false, L>);
  table.template Add<float>("symmetric_qparams", ChooseQParams<true, L>);
  table.template Add<float>("quantize_weights", QuantizeWeights<L>);
  table.template Add<float>("scale_channels", ScaleChannels<L>);
  table.template Add<float>("reciprocal", Reciprocals<L>);
  table.template Add<int8_t>("dequantize_weights", DequantizeWeights<L>);
  table.template Add<float>("quantize_bias", QuantizeBias<L>);
  table.template Add<float>("float_multipliers", FloatMultipliers<L>);
  table.template Add<float>("weighted_multipliers", WeightedMultipliers<L>);
  table.template Add<float>("rescale_multipliers", RescaleMultipliers<L>);
  table.template Add<float>("mul_multipliers", ProductMultipliers<MulMultiplier, L>);
  table.template Add<float>("batch_matmul_multipliers", ProductMultipliers<ProductMultiplier, L>);
  table.template Add<float>("batch_matmul_multipliers:micro", ProductMultipliers<MulMultiplier, L>);
  table.template Add<float>("mean_multipliers", MeanMultipliers<L>);
  table.template Add<float>("add_multipliers", AddMultipliers<LiteRtAddition, L>);
}

inline Signatures QuantizationSignatures() {
  return {
      {"asymmetric_qparams symmetric_qparams", "F32 range[2]", "F32 qparams[2]"},
      {"quantize_weights", "F32 weights, F32 bias[N], F32 qparams[2], F32 offsets[=]?",
       "I8 quantized[=], F32 scales[N], F32 errors?", AttributeNames<WeightQuantizationAttrs>()},
      {"scale_channels", "F32 weights, F32 of_inputs, F32 of_filters[N]", "F32 scaled[=]"},
      {"reciprocal", "F32 x", "F32 y[=]"},
      {"dequantize_weights", "I8 quantized, F32 scales[N]", "F32 weights[=]"},
      {"quantize_bias", "F32 bias, I8 weights, F32 scales[=], F32 qparams[2]",
       "I32 offsets[=], I32 quantized[=]"},
      {"float_multipliers weighted_multipliers",
       "F32 input_qparams[2], F32 scales, F32 output_qparams[2]", "I32 multipliers"},
      {"rescale_multipliers rescale_multipliers:xnnpack",
       "F32 input_qparams[2], F32 output_qparams[2]", "I32 multipliers"},
      {"mean_multipliers mean_multipliers:xnnpack", "F32 input_qparams[2], F32 output_qparams[2]",
       "I32 multipliers", AttributeNames<CountAttrs>()},
      {"mul_multipliers mul_multipliers:xnnpack batch_matmul_multipliers "
       "batch_matmul_multipliers:micro batch_matmul_multipliers:xnnpack",
       "F32 qparams_of_a[2], F32 qparams_of_b[2], F32 output_qparams[2]", "I32 multipliers"},
      {"add_multipliers add_multipliers:xnnpack",
       "F32 qparams_of_a[2], F32 qparams_of_b[2], F32 output_qparams[2]",
       "I32 multipliers, I32 addends[6]", AttributeNames<WidthAttrs>()}};
}

}  // namespace octavo::portable
