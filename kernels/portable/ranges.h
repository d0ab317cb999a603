// How ranges are observed, moved and learned.
#pragma once

#include "kernels/portable/grid.h"
#include "kernels/portable/launch.h"

namespace octavo::portable {

// x -> the least and the greatest of each column, [2 * C]. The output sets C.
template <class L>
void ColumnExtremes(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* extremes = call.Out<float>(0);
  const int64_t n = call.output(0).elements() / 2;
  launch.ReduceColumns(
      call.input(0).elements() / n, n, Extremes<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{x[r * n + c], x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        extremes[c] = total.first;
        extremes[n + c] = total.second;
      });
}

// x -> the least and the greatest of all, and of zero. For small tensors.
template <class L>
void Span(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* span = call.Out<float>(0);
  launch.ReduceRows(
      1, call.input(0).elements(), Extremes<float>(),
      [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
        return Pair<float>{x[i], x[i]};
      },
      [=] OCTAVO_PORTABLE(int64_t, Pair<float> total) {
        span[0] = Min(0.0F, total.first);
        span[1] = Max(0.0F, total.second);
      });
}

// span -> range, in place. The range grows to hold the span.
template <class L>
void WidenRange(L& launch, const Call& call) {
  const float* seen = call.In<float>(0);
  float* range = call.Out<float>(0);
  launch.Once([=] OCTAVO_PORTABLE() {
    range[0] = Min(range[0], seen[0]);
    range[1] = Max(range[1], seen[1]);
  });
}

// span -> range, in place. The range moves by the share `factor` towards the span. A dead tensor
// keeps its range, and one that comes alive takes its first span whole.
template <class L>
void MoveRange(L& launch, const Call& call) {
  const float* seen = call.In<float>(0);
  float* range = call.Out<float>(0);
  const float momentum = call.attrs<RangeAttrs>().factor;
  launch.Once([=] OCTAVO_PORTABLE() {
    if (seen[1] - seen[0] < kLeastRangeWidth) return;
    const float share = range[1] - range[0] < kLeastRangeWidth ? 1.0F : momentum;
    range[0] += (seen[0] - range[0]) * share;
    range[1] += (seen[1] - range[1]) * share;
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

// dy, x, grid -> parts of the gradient of the grid's scale, times the attribute `factor`. This is
// LSQ (Esser and others, 2020). The output sets the number of parts.
template <class T, class L>
void ScaleGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  const float* x = call.In<float>(1);
  const Grid* grid = call.In<Grid>(2);
  float* parts = call.Out<float>(0);
  const int64_t n = call.output(0).elements();
  const float factor = call.attrs<RangeAttrs>().factor;
  launch.ReduceColumns(
      call.input(0).elements() / n, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float steps = x[r * n + c] / grid->scale, rounded = RoundHalfAway(steps);
        const float kept = Clamp(rounded, -grid->zero, kMaxCode - grid->zero);
        return Pair<float>{Widen(dy[r * n + c]) * (kept == rounded ? rounded - steps : kept)};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) { parts[c] = total.first * factor; });
}

// grid -> range, the change that the optimizer has made to its scale; in place. The range takes the
// change, up to the share `factor` of the scale, and leaves it at zero.
template <class L>
void StretchRange(L& launch, const Call& call) {
  const Grid* grid = call.In<Grid>(0);
  float *range = call.Out<float>(0), *change = call.Out<float>(1);
  const float most = call.attrs<RangeAttrs>().factor;
  launch.Once([=] OCTAVO_PORTABLE() {
    const float factor = 1 + Clamp(*change / grid->scale, -most, most);
    range[0] *= factor;
    range[1] *= factor;
    *change = 0;
  });
}

template <class L>
void AddRangeKernels(KernelTable<L>& table) {
  table.template Add<float>("column_extremes", ColumnExtremes<L>);
  table.template Add<float>("span", Span<L>);
  table.template Add<float>("widen_range", WidenRange<L>);
  table.template Add<float>("move_range", MoveRange<L>);
  table.template Add<float>("histogram", Histogram<L>);
  table.template Add<float>("scale_gradient", ScaleGradient<float, L>);
  table.template Add<BFloat16>("scale_gradient", ScaleGradient<BFloat16, L>);
  table.template Add<float>("stretch_range", StretchRange<L>);
}

inline Signatures RangeSignatures() {
  return {{"column_extremes span", "F32 x", "F32 extremes"},
          {"widen_range move_range", "F32 span[2]", "F32 range[2]", AttributeNames<RangeAttrs>()},
          {"histogram", "F32 x, F32 range[2]", "F32 counts"},
          {"scale_gradient", "Float dy, F32 x[=], F32 grid[2]", "F32 parts",
           AttributeNames<RangeAttrs>()},
          {"stretch_range", "F32 grid[2]", "F32 range[2], F32 change[1]",
           AttributeNames<RangeAttrs>()}};
}

}  // namespace octavo::portable
