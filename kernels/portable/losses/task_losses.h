// What segmentation and embeddings add to the losses of losses.h. A negative label is ignored.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// losses[N * P], labels[N, ...] -> the mean over each sample's labelled pixels, their counts
template <class L>
void LabelledMean(L& launch, const Call& call) {
  const int64_t samples = call.output(0).elements(), n = call.input(0).elements() / samples;
  const float* x = call.In<float>(0);
  const int32_t* labels = call.In<int32_t>(1);
  float *means = call.Out<float>(0), *counts = call.Out<float>(1);
  launch.ReduceRows(
      samples, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float loss = x[r * n + c];
        return labels[r * n + c] < 0 ? Pair<float>{} : Pair<float>{loss, 1};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        counts[r] = Max(total.second, 1.0F);
        means[r] = total.first / counts[r];
      });
}

// dmeans, labels, counts -> dlosses
template <class L>
void LabelledMeanGradient(L& launch, const Call& call) {
  const int64_t samples = call.input(0).elements(), n = call.output(0).elements() / samples;
  const float *dmeans = call.In<float>(0), *counts = call.In<float>(2);
  const int32_t* labels = call.In<int32_t>(1);
  float* dx = call.Out<float>(0);
  launch.Map(samples, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const float share = dmeans[r] / counts[r];
    dx[r * n + c] = labels[r * n + c] < 0 ? 0.0F : share;
  });
}

// probabilities[N, ..., C], labels, the classes' shares[C] -> losses[N], overlaps[N, C, 2]
// A class's Dice score is the ratio of its two overlaps, each of which has 1 added.
template <class L>
void Dice(L& launch, const Call& call) {
  const int64_t samples = call.input(0).shape[0], n = call.input(0).columns(),
                pixels = call.input(0).rows() / samples;
  const float *p = call.In<float>(0), *shares = call.In<float>(2);
  const int32_t* labels = call.In<int32_t>(1);
  float* losses = call.Out<float>(0);
  Pair<float>* overlaps = call.Out<Pair<float>>(1);
  launch.ReduceRows(
      samples * n, pixels, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t i) {
        const int64_t pixel = r / n * pixels + i;
        const float chance = labels[pixel] < 0 ? 0 : p[pixel * n + r % n],
                    truth = labels[pixel] == r % n ? 1 : 0;
        return Pair<float>{2 * chance * truth, chance + truth};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        overlaps[r] = {total.first + 1, total.second + 1};
      });
  launch.ReduceRows(
      samples, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{shares[c] *
                           (1 - overlaps[r * n + c].first / overlaps[r * n + c].second)};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { losses[r] = total.first; });
}

// dlosses, labels, shares, overlaps -> dprobabilities
template <class L>
void DiceGradient(L& launch, const Call& call) {
  const int64_t n = call.output(0).columns(),
                pixels = call.output(0).rows() / call.input(0).elements();
  const float *dlosses = call.In<float>(0), *shares = call.In<float>(2);
  const int32_t* labels = call.In<int32_t>(1);
  const Pair<float>* overlaps = call.In<Pair<float>>(3);
  float* dp = call.Out<float>(0);
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const Pair<float> overlap = overlaps[r / pixels * n + c];
    const float slope =
        (overlap.first / overlap.second - (labels[r] == c ? 2.0F : 0.0F)) / overlap.second;
    dp[r * n + c] = labels[r] < 0 ? 0 : dlosses[r / pixels] * shares[c] * slope;
  });
}

// Adds the attribute `margin` to an angle, given by its cosine. Past a half turn the cosine would
// rise again, so from there it falls along a line.
struct AngularMargin {
  explicit AngularMargin(const MarginAttrs& attrs)
      : cosine(std::cos(Widen(attrs.margin))),
        sine(std::sin(Widen(attrs.margin))),
        drop(sine * Widen(attrs.margin)) {}
  OCTAVO_PORTABLE static float SineOf(float x) { return sqrtf(Max(1 - x * x, 1e-6F)); }
  OCTAVO_PORTABLE float Of(float x) const {
    return x > -cosine ? x * cosine - SineOf(x) * sine : x - drop;
  }
  OCTAVO_PORTABLE float Slope(float x) const {
    return x > -cosine ? cosine + x / SineOf(x) * sine : 1;
  }
  float cosine, sine, drop;
};

// cosines[N, C], labels -> logits: all times the attribute `scale`, the label's after the margin
template <class L>
void AddMargin(L& launch, const Call& call) {
  const int64_t n = call.input(0).columns();
  const float* x = call.In<float>(0);
  const int32_t* labels = call.In<int32_t>(1);
  float* y = call.Out<float>(0);
  const AngularMargin margin(call.attrs<MarginAttrs>());
  const float scale = Widen(call.attrs<MarginAttrs>().scale);
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = scale * (c == labels[r] ? margin.Of(x[r * n + c]) : x[r * n + c]);
  });
}

// cosines, labels, dlogits -> dcosines
template <class L>
void AddMarginGradient(L& launch, const Call& call) {
  const int64_t n = call.input(0).columns();
  const float *x = call.In<float>(0), *dy = call.In<float>(2);
  const int32_t* labels = call.In<int32_t>(1);
  float* dx = call.Out<float>(0);
  const AngularMargin margin(call.attrs<MarginAttrs>());
  const float scale = Widen(call.attrs<MarginAttrs>().scale);
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    dx[r * n + c] = scale * dy[r * n + c] * (c == labels[r] ? margin.Slope(x[r * n + c]) : 1);
  });
}

template <class L>
void AddTaskLossKernels(KernelTable<L>& table) {
  table.template Add<float>("labelled_mean", LabelledMean<L>);
  table.template Add<float>("labelled_mean_gradient", LabelledMeanGradient<L>);
  table.template Add<float>("dice", Dice<L>);
  table.template Add<float>("dice_gradient", DiceGradient<L>);
  table.template Add<float>("add_margin", AddMargin<L>);
  table.template Add<float>("add_margin_gradient", AddMarginGradient<L>);
}

inline Signatures TaskLossSignatures() {
  return {
      {"labelled_mean", "F32 losses, I32 labels[=]", "F32 means, F32 counts"},
      {"labelled_mean_gradient", "F32 dmeans, I32 labels, F32 counts[=]", "F32 dlosses"},
      {"dice", "F32 probabilities, I32 labels, F32 shares[C]", "F32 losses[N], F32 overlaps"},
      {"dice_gradient", "F32 dlosses, I32 labels, F32 shares, F32 overlaps", "F32 dprobabilities"},
      {"add_margin", "F32 cosines, I32 labels[N]", "F32 logits[=]", AttributeNames<MarginAttrs>()},
      {"add_margin_gradient", "F32 cosines, I32 labels[N], F32 dlogits[=]", "F32 dcosines[=]",
       AttributeNames<MarginAttrs>()}};
}

}  // namespace octavo::portable
