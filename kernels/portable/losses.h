#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// The share of the target distribution on each class, under the attribute `smoothing`.
struct SmoothedTarget {
  explicit SmoothedTarget(const Call& call)
      : on_each(call.attributes().Float("smoothing") / Widen(call.input(0).columns())),
        on_label(1 - call.attributes().Float("smoothing")) {}
  OCTAVO_PORTABLE float operator()(bool is_label) const {
    return on_each + (is_label ? on_label : 0.0F);
  }
  float on_each, on_label;
};

// logits[N, C], labels[N] -> losses[N], the logarithm of each row's sum of exponentials [N]
template <class L>
void CrossEntropy(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const float* x = call.In<float>(0);
  const int32_t* labels = call.In<int32_t>(1);
  float *losses = call.Out<float>(0), *level = call.Out<float>(1);
  const SmoothedTarget target(call);
  launch.ReduceRows(
      rows, n, Extremes<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{0, x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { level[r] = total.second; });
  launch.ReduceRows(
      rows, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float below_top = x[r * n + c] - level[r];
        return Pair<float>{expf(below_top), below_top * target(c == labels[r])};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        losses[r] = logf(total.first) - total.second;
        level[r] += logf(total.first);
      });
}

// logits, labels, the logarithms above, dlosses -> dlogits
template <class L>
void CrossEntropyGradient(L& launch, const Call& call) {
  const int64_t n = call.input(0).columns();
  const float *x = call.In<float>(0), *level = call.In<float>(2), *dlosses = call.In<float>(3);
  const int32_t* labels = call.In<int32_t>(1);
  float* dx = call.Out<float>(0);
  const SmoothedTarget target(call);
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    dx[r * n + c] = (expf(x[r * n + c] - level[r]) - target(c == labels[r])) * dlosses[r];
  });
}

template <class L>
void AddLossKernels(KernelTable<L>& table) {
  table.template Add<float>("cross_entropy", CrossEntropy<L>);
  table.template Add<float>("cross_entropy_gradient", CrossEntropyGradient<L>);
}

}  // namespace octavo::portable
