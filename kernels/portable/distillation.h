// How far a student's outputs are from its teacher's.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// A sample's loss is the sum of Term::Of over its values, divided by Term::Count.

// student, teacher
struct SquaredDistance {
  static constexpr int kInputs = 2;
  explicit SquaredDistance(const Call& call) : x(call.In<float>(0)), t(call.In<float>(1)) {}
  OCTAVO_PORTABLE float Of(int64_t i) const { return (x[i] - t[i]) * (x[i] - t[i]); }
  OCTAVO_PORTABLE float Slope(int64_t i) const { return 2 * (x[i] - t[i]); }
  static int64_t Count(const TensorType& type) { return type.elements() / type.shape[0]; }
  const float *x, *t;
};

// student's logits, teacher's logits, the logarithm of the sum of exponentials of each row of both
struct KullbackLeibler {
  static constexpr int kInputs = 4;
  explicit KullbackLeibler(const Call& call)
      : x(call.In<float>(0)),
        t(call.In<float>(1)),
        x_level(call.In<float>(2)),
        t_level(call.In<float>(3)),
        n(call.input(0).columns()) {}
  OCTAVO_PORTABLE float Of(int64_t i) const {
    const float taught = t[i] - t_level[i / n];
    return expf(taught) * (taught - (x[i] - x_level[i / n]));
  }
  OCTAVO_PORTABLE float Slope(int64_t i) const {
    return expf(x[i] - x_level[i / n]) - expf(t[i] - t_level[i / n]);
  }
  static int64_t Count(const TensorType& type) { return type.rows() / type.shape[0]; }
  const float *x, *t, *x_level, *t_level;
  int64_t n;
};

// (Term's inputs) -> losses[N]
template <class Term, class L>
void Imitation(L& launch, const Call& call) {
  const Term term(call);
  float* losses = call.Out<float>(0);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).elements() / samples;
  const float count = Widen(Term::Count(call.input(0)));
  launch.ReduceRows(
      samples, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<float>{term.Of(r * n + c)}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { losses[r] = total.first / count; });
}

// (Term's inputs), dlosses -> the gradient of the student's values
template <class Term, class L>
void ImitationGradient(L& launch, const Call& call) {
  const Term term(call);
  const float* dlosses = call.In<float>(Term::kInputs);
  float* dx = call.Out<float>(0);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).elements() / samples;
  const float count = Widen(Term::Count(call.input(0)));
  launch.Map(samples, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    dx[r * n + c] = term.Slope(r * n + c) * dlosses[r] / count;
  });
}

template <class L>
void AddDistillationKernels(KernelTable<L>& table) {
  table.template Add<float>("squared_distance", Imitation<SquaredDistance, L>);
  table.template Add<float>("squared_distance_gradient", ImitationGradient<SquaredDistance, L>);
  table.template Add<float>("kullback_leibler", Imitation<KullbackLeibler, L>);
  table.template Add<float>("kullback_leibler_gradient", ImitationGradient<KullbackLeibler, L>);
}

}  // namespace octavo::portable
