// Batch norm, with a micro-batch's own statistics or as a fixed factor and shift per channel, and
// layer norm. The names and defaults of LayerNormAttrs are part of the checkpoint format.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo {}  // namespace octavo

namespace octavo::portable {

// x, gamma, beta -> y, statistics[2, C] (mean, variance), factor[C]
template <class T, class L>
void LiveBatchNorm(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const T* x = call.In<T>(0);
  const float *gamma = call.In<float>(1), *beta = call.In<float>(2);
  T* y = call.Out<T>(0);
  float *mean = call.Out<float>(1), *variance = mean + n, *factor = call.Out<float>(2);
  const float epsilon = Widen(call.attrs<BatchNormAttrs>().epsilon), count = Widen(rows);
  // Measured from the first row, so that a large mean does not swamp the variance.
  launch.ReduceColumns(
      rows, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float offset = Widen(x[r * n + c]) - Widen(x[c]);
        return Pair<float>{offset, offset * offset};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        const float offset = total.first / count;
        mean[c] = Widen(x[c]) + offset;
        variance[c] = Max(total.second / count - offset * offset, 0.0F);
        factor[c] = gamma[c] / sqrtf(variance[c] + epsilon);
      });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = Narrow<T>((Widen(x[r * n + c]) - mean[c]) * factor[c] + beta[c]);
  });
}

// dy, x, statistics, factor -> dx, dgamma, dbeta, slope[C] (working space)
template <class T, class L>
void LiveBatchNormGradient(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const T *dy = call.In<T>(0), *x = call.In<T>(1);
  const float *mean = call.In<float>(2), *variance = mean + n, *factor = call.In<float>(3);
  T* dx = call.Out<T>(0);
  float *dgamma = call.Out<float>(1), *dbeta = call.Out<float>(2), *slope = call.Out<float>(3);
  const float epsilon = Widen(call.attrs<BatchNormAttrs>().epsilon), share = 1 / Widen(rows);
  launch.ReduceColumns(
      rows, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float gradient = Widen(dy[r * n + c]);
        return Pair<float>{gradient, gradient * (Widen(x[r * n + c]) - mean[c])};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        dbeta[c] = total.first;
        dgamma[c] = total.second / sqrtf(variance[c] + epsilon);
        slope[c] = total.second * share / (variance[c] + epsilon);
      });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const float through_statistics = dbeta[c] * share + (Widen(x[r * n + c]) - mean[c]) * slope[c];
    dx[r * n + c] = Narrow<T>((Widen(dy[r * n + c]) - through_statistics) * factor[c]);
  });
}

// statistics[micro-batches, 2, C] -> running mean, running variance, updates so far; in place.
// The first updates form a plain average, so that the initial values leave no trace.
template <class L>
void UpdateStatistics(L& launch, const Call& call) {
  const int64_t slots = call.input(0).shape[0], n = call.input(0).columns();
  const float* seen = call.In<float>(0);
  float *mean = call.Out<float>(0), *variance = call.Out<float>(1);
  int64_t* updates = call.Out<int64_t>(2);
  const float momentum = Widen(call.attrs<BatchNormAttrs>().momentum);
  const float unbias = call.attrs<UnbiasAttrs>().unbias;
  launch.ReduceColumns(
      slots, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{seen[2 * r * n + c], seen[(2 * r + 1) * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        const float weight = Max(momentum, 1 / Widen(*updates + 1));
        mean[c] = mean[c] * (1 - weight) + total.first / Widen(slots) * weight;
        variance[c] = variance[c] * (1 - weight) + total.second / Widen(slots) * unbias * weight;
      });
  launch.Once([=] OCTAVO_PORTABLE() { ++*updates; });
}

// gamma, beta, mean, variance -> factor, shift
template <class L>
void FrozenBatchNorm(L& launch, const Call& call) {
  const float *gamma = call.In<float>(0), *beta = call.In<float>(1);
  const float *mean = call.In<float>(2), *variance = call.In<float>(3);
  float *factor = call.Out<float>(0), *shift = call.Out<float>(1);
  const float epsilon = Widen(call.attrs<BatchNormAttrs>().epsilon);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    factor[c] = gamma[c] / sqrtf(variance[c] + epsilon);
    shift[c] = beta[c] - mean[c] * factor[c];
  });
}

// dfactor, dshift, mean, variance -> dgamma
template <class L>
void FrozenBatchNormGradient(L& launch, const Call& call) {
  const float *dfactor = call.In<float>(0), *dshift = call.In<float>(1);
  const float *mean = call.In<float>(2), *variance = call.In<float>(3);
  float* dgamma = call.Out<float>(0);
  const float epsilon = Widen(call.attrs<BatchNormAttrs>().epsilon);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    dgamma[c] = (dfactor[c] - dshift[c] * mean[c]) / sqrtf(variance[c] + epsilon);
  });
}

// x, factor[C], shift[C] -> y
template <class T, class L>
void Affine(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const float *factor = call.In<float>(1), *shift = call.In<float>(2);
  T* y = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = Narrow<T>(Widen(x[r * n + c]) * factor[c] + shift[c]);
  });
}

// dy, x, factor -> dx, dfactor, dshift
template <class T, class L>
void AffineGradient(L& launch, const Call& call) {
  const T *dy = call.In<T>(0), *x = call.In<T>(1);
  const float* factor = call.In<float>(2);
  T* dx = call.Out<T>(0);
  float *dfactor = call.Out<float>(1), *dshift = call.Out<float>(2);
  const int64_t n = call.input(0).columns();
  launch.ReduceColumns(
      call.input(0).rows(), n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float gradient = Widen(dy[r * n + c]);
        dx[r * n + c] = Narrow<T>(gradient * factor[c]);
        return Pair<float>{gradient * Widen(x[r * n + c]), gradient};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        dfactor[c] = total.first;
        dshift[c] = total.second;
      });
}

// weights[O, ...], factor[O] -> folded weights
template <class L>
void ScaleFilters(L& launch, const Call& call) {
  const float *w = call.In<float>(0), *factor = call.In<float>(1);
  float* folded = call.Out<float>(0);
  const int64_t filters = call.input(0).shape[0], n = call.input(0).elements() / filters;
  launch.Map(filters, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    folded[r * n + c] = w[r * n + c] * factor[r];
  });
}

// dfolded, weights, factor -> dweights, dfactor
template <class L>
void ScaleFiltersGradient(L& launch, const Call& call) {
  const float *dfolded = call.In<float>(0), *w = call.In<float>(1), *factor = call.In<float>(2);
  float *dw = call.Out<float>(0), *dfactor = call.Out<float>(1);
  const int64_t filters = call.input(0).shape[0], n = call.input(0).elements() / filters;
  launch.ReduceRows(
      filters, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        dw[r * n + c] = dfolded[r * n + c] * factor[r];
        return Pair<float>{dfolded[r * n + c] * w[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { dfactor[r] = total.first; });
}

template <class T, class L>
void AddNormalizationKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("live_batch_norm", LiveBatchNorm<T, L>);
  table.template Add<T>("live_batch_norm_gradient", LiveBatchNormGradient<T, L>);
  table.template Add<T>("affine", Affine<T, L>);
  table.template Add<T>("affine_gradient", AffineGradient<T, L>);
}

template <class L>
void AddNormalizationKernels(KernelTable<L>& table) {
  AddNormalizationKernelsFor<float>(table);
  AddNormalizationKernelsFor<BFloat16>(table);
  table.template Add<float>("update_statistics", UpdateStatistics<L>);
  table.template Add<float>("frozen_batch_norm", FrozenBatchNorm<L>);
  table.template Add<float>("frozen_batch_norm_gradient", FrozenBatchNormGradient<L>);
  table.template Add<float>("scale_filters", ScaleFilters<L>);
  table.template Add<float>("scale_filters_gradient", ScaleFiltersGradient<L>);
}

inline Signatures NormalizationSignatures() {
  return {
      {"live_batch_norm", "Float x, F32 gamma[C], F32 beta[C]",
       "Same y[=], F32 statistics, F32 factor[C]", AttributeNames<BatchNormAttrs>()},
      {"live_batch_norm_gradient", "Float dy, Same x[=], F32 statistics, F32 factor[C]",
       "Same dx[=], F32 dgamma[C], F32 dbeta[C], F32 slope[C]", AttributeNames<BatchNormAttrs>()},
      {"update_statistics", "F32 statistics", "F32 mean[C], F32 variance[C], I64 updates[1]",
       AttributeNames<BatchNormAttrs, UnbiasAttrs>()},
      {"frozen_batch_norm", "F32 gamma, F32 beta[=], F32 mean[=], F32 variance[=]",
       "F32 factor[=], F32 shift[=]", AttributeNames<BatchNormAttrs>()},
      {"frozen_batch_norm_gradient", "F32 dfactor, F32 dshift[=], F32 mean[=], F32 variance[=]",
       "F32 dgamma[=]", AttributeNames<BatchNormAttrs>()},
      {"affine", "Float x, F32 factor[C], F32 shift[C]", "Same y[=]"},
      {"affine_gradient", "Float dy, Same x[=], F32 factor[C]",
       "Same dx[=], F32 dfactor[C], F32 dshift[C]"},

      {"scale_filters", "F32 weights, F32 factor[N]", "F32 folded[=]"},
      {"scale_filters_gradient", "F32 dfolded, F32 weights[=], F32 factor[N]",
       "F32 dweights[=], F32 dfactor[N]"}};
}

}  // namespace octavo::portable
