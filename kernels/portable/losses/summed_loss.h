// A sample's loss as the sum of Term::Of over its values, divided by Term::Count.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// (Term's inputs) -> losses[N]
template <class Term, class L>
void SummedLoss(L& launch, const Call& call) {
  const Term term(call);
  float* losses = call.Out<float>(0);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).elements() / samples;
  const float count = Widen(Term::Count(call.input(0)));
  launch.ReduceRows(
      samples, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<float>{term.Of(r * n + c)}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { losses[r] = total.first / count; });
}

// (Term's inputs), dlosses -> the gradient of its first input
template <class Term, class L>
void SummedLossGradient(L& launch, const Call& call) {
  const Term term(call);
  const float* dlosses = call.In<float>(Term::kInputs);
  float* dx = call.Out<float>(0);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).elements() / samples;
  const float count = Widen(Term::Count(call.input(0)));
  launch.Map(samples, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    dx[r * n + c] = term.Slope(r * n + c) * dlosses[r] / count;
  });
}

}  // namespace octavo::portable
