// How far outputs are from a whole array of wanted values, such as a teacher's.
#pragma once

#include "kernels/portable/functions.h"
#include "kernels/portable/losses/summed_loss.h"

namespace octavo::portable {

// student, teacher
struct SquaredDistance {
  static constexpr int kInputs = 2;
  explicit SquaredDistance(const Call& call) : x(call.In<float>(0)), t(call.In<float>(1)) {}
  OCTAVO_PORTABLE float Of(int64_t i) const { return (x[i] - t[i]) * (x[i] - t[i]); }
  OCTAVO_PORTABLE float Slope(int64_t i) const { return 2 * (x[i] - t[i]); }
  static int64_t Count(const TensorType& type) { return type.elements() / type.shape[0]; }
  const float *x, *t;
};

// logits, the probability that each should give
struct SigmoidCrossEntropy {
  static constexpr int kInputs = 2;
  explicit SigmoidCrossEntropy(const Call& call) : x(call.In<float>(0)), t(call.In<float>(1)) {}
  OCTAVO_PORTABLE float Of(int64_t i) const { return Softplus(x[i]) - t[i] * x[i]; }
  OCTAVO_PORTABLE float Slope(int64_t i) const { return Sigmoid::Of(x[i]) - t[i]; }
  static int64_t Count(const TensorType& type) { return SquaredDistance::Count(type); }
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

template <class L>
void AddDistillationKernels(KernelTable<L>& table) {
  table.template Add<float>("squared_distance", SummedLoss<SquaredDistance, L>);
  table.template Add<float>("squared_distance_gradient", SummedLossGradient<SquaredDistance, L>);
  table.template Add<float>("sigmoid_cross_entropy", SummedLoss<SigmoidCrossEntropy, L>);
  table.template Add<float>("sigmoid_cross_entropy_gradient",
                            SummedLossGradient<SigmoidCrossEntropy, L>);
  table.template Add<float>("kullback_leibler", SummedLoss<KullbackLeibler, L>);
  table.template Add<float>("kullback_leibler_gradient", SummedLossGradient<KullbackLeibler, L>);
}

inline Signatures DistillationSignatures() {
  return {
      {"squared_distance", "F32 values, F32 wanted[=]", "F32 losses[N]"},
      {"squared_distance_gradient", "F32 values, F32 wanted[=], F32 dlosses[N]", "F32 dvalues[=]"},
      {"sigmoid_cross_entropy", "F32 logits, F32 wanted[=]", "F32 losses[N]"},
      {"sigmoid_cross_entropy_gradient", "F32 logits, F32 wanted[=], F32 dlosses[N]",
       "F32 dlogits[=]"},
      {"kullback_leibler", "F32 logits, F32 taught[=], F32 log_sums, F32 taught_log_sums",
       "F32 losses[N]"},
      {"kullback_leibler_gradient",
       "F32 logits, F32 taught[=], F32 log_sums, F32 taught_log_sums, F32 dlosses[N]",
       "F32 dlogits[=]"}};
}

}  // namespace octavo::portable
