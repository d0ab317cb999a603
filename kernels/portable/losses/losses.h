#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// The share of the target distribution on each class, under the attribute `smoothing`.
struct SmoothedTarget {
  explicit SmoothedTarget(const Call& call)
      : on_each(Widen(call.attrs<CrossEntropyAttrs>().smoothing) / Widen(call.input(0).columns())),
        on_label(1 - Widen(call.attrs<CrossEntropyAttrs>().smoothing)) {}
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
      rows, n, MinMax<float>(),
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

// The target of column `c` of `n`, under binary cross-entropy.
OCTAVO_PORTABLE inline float BinaryTarget(int32_t label, int64_t c, int64_t n) {
  return label == (n == 1 ? 1 : c) ? 1.0F : 0.0F;
}

// logits[N, C], labels[N] -> losses[N]
template <class L>
void BinaryCrossEntropy(L& launch, const Call& call) {
  const int64_t n = call.input(0).columns();
  const float* x = call.In<float>(0);
  const int32_t* labels = call.In<int32_t>(1);
  float* losses = call.Out<float>(0);
  launch.ReduceRows(
      call.input(0).rows(), n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float logit = x[r * n + c];
        return Pair<float>{Max(logit, 0.0F) - logit * BinaryTarget(labels[r], c, n) +
                           log1pf(expf(-fabsf(logit)))};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { losses[r] = total.first / Widen(n); });
}

// logits, labels, dlosses -> dlogits
template <class L>
void BinaryCrossEntropyGradient(L& launch, const Call& call) {
  const int64_t n = call.input(0).columns();
  const float *x = call.In<float>(0), *dlosses = call.In<float>(2);
  const int32_t* labels = call.In<int32_t>(1);
  float* dx = call.Out<float>(0);
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    dx[r * n + c] =
        (1 / (1 + expf(-x[r * n + c])) - BinaryTarget(labels[r], c, n)) * dlosses[r] / Widen(n);
  });
}

// values, labels -> losses
template <class L>
void SquaredError(L& launch, const Call& call) {
  const float *x = call.In<float>(0), *labels = call.In<float>(1);
  float* losses = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    losses[i] = (x[i] - labels[i]) * (x[i] - labels[i]);
  });
}

// values, labels, dlosses -> dvalues
template <class L>
void SquaredErrorGradient(L& launch, const Call& call) {
  const float *x = call.In<float>(0), *labels = call.In<float>(1), *dlosses = call.In<float>(2);
  float* dx = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    dx[i] = 2 * (x[i] - labels[i]) * dlosses[i];
  });
}

// x, labels, the weight of each class -> y
template <class L>
void Weigh(L& launch, const Call& call) {
  const float *x = call.In<float>(0), *weights = call.In<float>(2);
  const int32_t* labels = call.In<int32_t>(1);
  float* y = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = x[i] * weights[Max(labels[i], 0)]; });
}

template <class L>
void AddLossKernels(KernelTable<L>& table) {
  table.template Add<float>("binary_cross_entropy", BinaryCrossEntropy<L>);
  table.template Add<float>("binary_cross_entropy_gradient", BinaryCrossEntropyGradient<L>);
  table.template Add<float>("squared_error", SquaredError<L>);
  table.template Add<float>("squared_error_gradient", SquaredErrorGradient<L>);
  table.template Add<float>("weigh", Weigh<L>);
  table.template Add<float>("cross_entropy", CrossEntropy<L>);
  table.template Add<float>("cross_entropy_gradient", CrossEntropyGradient<L>);
}

inline Signatures LossSignatures() {
  return {
      {"cross_entropy", "F32 logits, I32 labels", "F32 losses, F32 log_sums",
       AttributeNames<CrossEntropyAttrs>()},
      {"cross_entropy_gradient", "F32 logits, I32 labels, F32 log_sums, F32 dlosses",
       "F32 dlogits[=]", AttributeNames<CrossEntropyAttrs>()},
      {"binary_cross_entropy", "F32 logits, I32 labels", "F32 losses"},
      {"binary_cross_entropy_gradient", "F32 logits, I32 labels, F32 dlosses", "F32 dlogits[=]"},
      {"squared_error", "F32 values, F32 wanted[=]", "F32 losses[N]"},
      {"squared_error_gradient", "F32 values, F32 wanted[=], F32 dlosses[N]", "F32 dvalues[=]"},
      {"weigh", "F32 x, I32 labels[=], F32 weights", "F32 y[=]"}};
}

}  // namespace octavo::portable
