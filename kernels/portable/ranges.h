// How ranges are observed, moved and learned.
#pragma once

#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"

namespace octavo::portable {

// x -> the least and the greatest of each column, [2 * C]. The output sets C.
template <class L>
void ColumnMinMax(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* min_max = call.Out<float>(0);
  const int64_t n = call.output(0).elements() / 2;
  launch.ReduceColumns(
      call.input(0).elements() / n, n, MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{x[r * n + c], x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        min_max[c] = total.first;
        min_max[n + c] = total.second;
      });
}

// x -> the least and the greatest of all, and of zero. For small tensors.
template <class L>
void OverallMinMax(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* seen = call.Out<float>(0);
  launch.ReduceRows(
      1, call.input(0).elements(), MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
        return Pair<float>{x[i], x[i]};
      },
      [=] OCTAVO_PORTABLE(int64_t, Pair<float> total) {
        seen[0] = Min(0.0F, total.first);
        seen[1] = Max(0.0F, total.second);
      });
}

// observed range -> range, in place. Each end moves towards the observed one. A dead tensor keeps
// its range, and one that comes alive takes its first observed range whole.
template <class L>
void MoveRange(L& launch, const Call& call) {
  const float* seen = call.In<float>(0);
  float* range = call.Out<float>(0);
  const float inwards = call.attrs<MoveRangeAttrs>().inwards,
              outwards = call.attrs<MoveRangeAttrs>().outwards;
  launch.Once([=] OCTAVO_PORTABLE() {
    if (seen[1] - seen[0] < kLeastRangeWidth) return;
    const bool was_dead = range[1] - range[0] < kLeastRangeWidth;
    for (int end = 0; end < 2; ++end) {
      const float share = was_dead                               ? 1.0F
                          : fabsf(seen[end]) > fabsf(range[end]) ? outwards
                                                                 : inwards;
      range[end] += (seen[end] - range[end]) * share;
    }
  });
}

// Counts are kept in this unit, so that they can be summed over a batch like gradients.
inline constexpr float kHistogramUnit = 0x1p-20F;

// x, range -> counts[parts, bins] of the values that are not zero, in equal bins over the range.
template <class L>
void Histogram(L& launch, const Call& call) {
  const float *x = call.In<float>(0), *range = call.In<float>(1);
  float* all = call.Out<float>(0);
  const int64_t count = call.input(0).elements(), parts = call.output(0).rows(),
                bins = call.output(0).columns();
  launch.Map(parts, 1, [=] OCTAVO_PORTABLE(int64_t part, int64_t) {
    float* counts = all + part * bins;
    const float density = Widen(bins) / Max(range[1] - range[0], kLeastRangeWidth);
    for (int64_t bin = 0; bin < bins; ++bin) counts[bin] = 0;
    for (int64_t i = count * part / parts; i < count * (part + 1) / parts; ++i) {
      if (x[i] != 0)
        counts[static_cast<int64_t>(Clamp((x[i] - range[0]) * density, 0.0F, Widen(bins - 1)))] +=
            kHistogramUnit;
    }
  });
}

// dy, x, qparams -> parts of the gradient of the scale, times the attribute `factor`. This is
// LSQ (Esser and others, 2020). The output sets the number of parts.
template <class T, class L>
void ScaleGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  const float* x = call.In<float>(1);
  const QuantParams* qparams = call.In<QuantParams>(2);
  float* parts = call.Out<float>(0);
  const int64_t n = call.output(0).elements();
  const float factor = call.attrs<RangeAttrs>().factor;
  const StoredRange stored(call.attrs<WidthAttrs>().activation_bits);
  launch.ReduceColumns(
      call.input(0).elements() / n, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float steps = x[r * n + c] / qparams->scale, rounded = RoundHalfAway(steps);
        const float kept =
            Clamp(rounded, stored.least - qparams->zero, stored.greatest - qparams->zero);
        return Pair<float>{Widen(dy[r * n + c]) * (kept == rounded ? rounded - steps : kept)};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) { parts[c] = total.first * factor; });
}

// qparams -> range, the change that the optimizer has made to its scale; in place. The range takes
// the change, up to the share `factor` of the scale, and leaves it at zero.
template <class L>
void StretchRange(L& launch, const Call& call) {
  const QuantParams* qparams = call.In<QuantParams>(0);
  float *range = call.Out<float>(0), *change = call.Out<float>(1);
  const float most = call.attrs<RangeAttrs>().factor;
  launch.Once([=] OCTAVO_PORTABLE() {
    const float factor = 1 + Clamp(*change / qparams->scale, -most, most);
    range[0] *= factor;
    range[1] *= factor;
    *change = 0;
  });
}

template <class L>
void AddRangeKernels(KernelTable<L>& table) {
  table.template Add<float>("column_min_max", ColumnMinMax<L>);
  table.template Add<float>("min_max", OverallMinMax<L>);

  table.template Add<float>("move_range", MoveRange<L>);
  table.template Add<float>("histogram", Histogram<L>);
  table.template Add<float>("scale_gradient", ScaleGradient<float, L>);
  table.template Add<BFloat16>("scale_gradient", ScaleGradient<BFloat16, L>);
  table.template Add<float>("stretch_range", StretchRange<L>);
}

inline Signatures RangeSignatures() {
  return {{"column_min_max min_max", "F32 x", "F32 min_max"},
          {"move_range", "F32 seen[2]", "F32 range[2]", AttributeNames<MoveRangeAttrs>()},
          {"histogram", "F32 x, F32 range[2]", "F32 counts"},
          {"scale_gradient", "Float dy, F32 x[=], F32 qparams[2]", "F32 parts",
           AttributeNames<RangeAttrs, WidthAttrs>()},
          {"stretch_range", "F32 qparams[2]", "F32 range[2], F32 change[1]",
           AttributeNames<RangeAttrs>()}};
}

}  // namespace octavo::portable
