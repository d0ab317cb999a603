// The losses of a detector, once its anchors have been matched with objects.
#pragma once

#include "kernels/portable/losses/summed_loss.h"

namespace octavo::portable {

// What an anchor is to learn, if not a class.
inline constexpr int32_t kBackground = -1, kIgnored = -2;

// Lin and others (2017), for one logit.
struct Focal {
  explicit Focal(const DetectionAttrs& attrs)
      : alpha(Widen(attrs.alpha)), gamma(Widen(attrs.gamma)) {}

  // The loss, and its slope.
  OCTAVO_PORTABLE Pair<float> Of(float logit, bool present) const {
    const float z = present ? logit : -logit, small = expf(-fabsf(z));
    const float wrong = (z > 0 ? small : 1) / (1 + small), surprise = Max(-z, 0.0F) + log1pf(small);
    const float weight =
        (present ? alpha : 1 - alpha) * (gamma == 2 ? wrong * wrong : powf(wrong, gamma));
    const float slope = weight * (gamma * (1 - wrong) * surprise + wrong);
    return {weight * surprise, present ? -slope : slope};
  }

  float alpha, gamma;
};

OCTAVO_PORTABLE inline float SmoothL1(float error) {
  return fabsf(error) < 1 ? error * error / 2 : fabsf(error) - 0.5F;
}

// logits[N, A * C], classes[N, A], each sample's weight[N]
struct FocalLoss {
  static constexpr int kInputs = 3;
  explicit FocalLoss(const Call& call)
      : focal(call.attrs<DetectionAttrs>()),
        x(call.In<float>(0)),
        classes(call.In<int32_t>(1)),
        weights(call.In<float>(2)),
        width(call.input(0).columns()),
        n(width / call.input(1).columns()) {}

  OCTAVO_PORTABLE float Of(int64_t i) const { return Term(i).first * weights[i / width]; }
  OCTAVO_PORTABLE float Slope(int64_t i) const { return Term(i).second * weights[i / width]; }
  OCTAVO_PORTABLE Pair<float> Term(int64_t i) const {
    return classes[i / n] == kIgnored ? Pair<float>{} : focal.Of(x[i], classes[i / n] == i % n);
  }
  static int64_t Count(const TensorType& /*type*/) { return 1; }

  Focal focal;
  const float* x;
  const int32_t* classes;
  const float* weights;
  int64_t width, n;
};

// offsets[N, A * 4], classes[N, A], each sample's weight[N], the wanted offsets
struct BoxLoss {
  static constexpr int kInputs = 4;
  explicit BoxLoss(const Call& call)
      : x(call.In<float>(0)),
        weights(call.In<float>(2)),
        wanted(call.In<float>(3)),
        classes(call.In<int32_t>(1)),
        width(call.input(0).columns()),
        weight(Widen(call.attrs<DetectionAttrs>().box_weight)) {}

  OCTAVO_PORTABLE float Of(int64_t i) const {
    return classes[i / 4] < 0 ? 0 : SmoothL1(x[i] - wanted[i]) * weight * weights[i / width];
  }
  OCTAVO_PORTABLE float Slope(int64_t i) const {
    return classes[i / 4] < 0 ? 0
                              : Clamp(x[i] - wanted[i], -1.0F, 1.0F) * weight * weights[i / width];
  }
  static int64_t Count(const TensorType& /*type*/) { return 1; }

  const float *x, *weights, *wanted;
  const int32_t* classes;
  int64_t width;
  float weight;
};

template <class L>
void AddDetectionKernels(KernelTable<L>& table) {
  table.template Add<float>("focal_loss", SummedLoss<FocalLoss, L>);
  table.template Add<float>("focal_loss_gradient", SummedLossGradient<FocalLoss, L>);
  table.template Add<float>("box_loss", SummedLoss<BoxLoss, L>);
  table.template Add<float>("box_loss_gradient", SummedLossGradient<BoxLoss, L>);
}

inline Signatures DetectionSignatures() {
  return {{"focal_loss", "F32 logits, I32 classes, F32 weights[N]", "F32 losses[N]",
           AttributeNames<DetectionAttrs>()},
          {"focal_loss_gradient", "F32 logits, I32 classes, F32 weights[N], F32 dlosses[N]",
           "F32 dlogits[=]", AttributeNames<DetectionAttrs>()},
          {"box_loss", "F32 offsets, I32 classes, F32 weights[N], F32 wanted[=]", "F32 losses[N]",
           AttributeNames<DetectionAttrs>()},
          {"box_loss_gradient",
           "F32 offsets, I32 classes, F32 weights[N], F32 wanted[=], F32 dlosses[N]",
           "F32 doffsets[=]", AttributeNames<DetectionAttrs>()}};
}

}  // namespace octavo::portable
