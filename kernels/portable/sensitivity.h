// How much rounding and clipping each channel would change the model's output.
#pragma once

#include "base/random.h"
#include "kernels/attribute_types.h"
#include "kernels/portable/launch.h"
#include "kernels/signature.h"

namespace octavo {

// Clipping is measured with an end of the range at 0.2, 0.3 and so on to 0.9 of a channel's own.
inline constexpr int kClippingEdges = 8;
inline constexpr float kFirstClippingEdge = 0.2F, kClippingEdgeStep = 0.1F;

// The rows of the kernel `channel_effects`. Values count in units of their channel's reach.
enum ChannelEffect {
  kChannelMean,
  kChannelMeanSquare,
  kSquaredGradients,  // Their sum, over the values that are not zero.
  // For each edge of the low end and then of the high end: the square of what clipping there adds
  // to the probed output, to first order.
  kClippingEffects,
  // Likewise, the mean square of what is clipped, in units of that end.
  kClippedSquares = kClippingEffects + 2 * kClippingEdges,
  kChannelEffects = kClippedSquares + 2 * kClippingEdges
};

// No effect is larger, so that those of 128 samples can be summed like gradients.
inline constexpr float kMostChannelEffect = 0x1p15F;

namespace portable {

// context -> `size` or its negative, by the seed and each sample's position.
template <class L>
void RandomSigns(L& launch, const Call& call) {
  const int64_t* context = call.In<int64_t>(0);
  float* y = call.Out<float>(0);
  const float size = call.attrs<SignAttrs>().size;
  const int stream = call.attrs<SignAttrs>().stream;
  const int64_t n = call.output(0).columns();
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const Random random =
        Random(context[kSeed], RandomUse::kProbe).Fork(stream).Fork(context[kFirstPosition] + r);
    y[r * n + c] = random.Uniform(c) < 0.5F ? -size : size;
  });
}

// The sums of one sample over a few neighbouring channels.
struct ChannelSums {
  static constexpr int kChannels = 32, kRows = 16;

  // Rows lie far apart, so several are fetched at once. `inverses` is [3, stride]: see
  // ChannelEffects.
  OCTAVO_PORTABLE void AddRows(const float* x, const float* dx, int rows, const float* inverses,
                               int64_t stride, int count) {
    float near_x[kRows][kChannels], near_dx[kRows][kChannels];
    for (int r = 0; r < rows; ++r) {
      for (int c = 0; c < count; ++c) {
        near_x[r][c] = x[r * stride + c];
        near_dx[r][c] = dx[r * stride + c];
      }
    }
    for (int r = 0; r < rows; ++r) Add(near_x[r], near_dx[r], inverses, stride, count);
  }

  OCTAVO_PORTABLE void Add(const float* x, const float* dx, const float* inverses, int64_t stride,
                           int count) {
    float shares[2][kChannels] = {}, gradient[kChannels] = {};
    for (int c = 0; c < count; ++c) {
      const float value = x[c] * inverses[2 * stride + c], squared = dx[c] * dx[c];
      values[c] += value;
      squares[c] += value * value;
      gradients[c] += x[c] != 0 ? squared : 0.0F;
      shares[0][c] = Min(x[c] * inverses[c], 1.0F);
      shares[1][c] = Min(x[c] * inverses[stride + c], 1.0F);
      gradient[c] = dx[c];
    }
    // Most terms are zero, but without branches all channels go at once.
    for (int i = 0; i < 2 * kClippingEdges; ++i) {
      const float edge = kFirstClippingEdge + kClippingEdgeStep * Widen(i % kClippingEdges);
      for (int c = 0; c < kChannels; ++c) {
        const float cut = Max(shares[i / kClippingEdges][c] - edge, 0.0F);
        effects[i][c] += gradient[c] * cut;
        clipped[i][c] += cut * cut;
      }
    }
  }

  float values[kChannels], squares[kChannels], gradients[kChannels];
  float effects[2 * kClippingEdges][kChannels], clipped[2 * kClippingEdges][kChannels];
};

// x[N, ..., C], its gradient, inverses[3, C] -> effects[N, kChannelEffects, C]. The inverses are
// those of each channel's low end, high end and reach. An end with 0 there is not measured.
template <class L>
void ChannelEffects(L& launch, const Call& call) {
  const float *x = call.In<float>(0), *dx = call.In<float>(1), *inverses = call.In<float>(2);
  float* all = call.Out<float>(0);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).columns(),
                pixels = call.input(0).rows() / samples,
                blocks = CeilDivide(n, ChannelSums::kChannels);
  launch.Map(samples * blocks, 1, [=] OCTAVO_PORTABLE(int64_t r, int64_t) {
    const int64_t sample = r / blocks, first = r % blocks * ChannelSums::kChannels;
    const auto count = static_cast<int>(Min<int64_t>(ChannelSums::kChannels, n - first));
    ChannelSums sums = {};
    for (int64_t row = sample * pixels, end = row + pixels; row < end; row += ChannelSums::kRows)
      sums.AddRows(x + row * n + first, dx + row * n + first,
                   static_cast<int>(Min<int64_t>(ChannelSums::kRows, end - row)), inverses + first,
                   n, count);
    for (int c = 0; c < count; ++c) {
      float* effects = all + sample * kChannelEffects * n + first + c;
      const float reach = 1 / inverses[2 * n + first + c];
      effects[kChannelMean * n] = sums.values[c] / Widen(pixels);
      effects[kChannelMeanSquare * n] = sums.squares[c] / Widen(pixels);
      effects[kSquaredGradients * n] = Min(kMostChannelEffect, sums.gradients[c] * reach * reach);
      for (int i = 0; i < 2 * kClippingEdges; ++i) {
        const float inverse = inverses[i / kClippingEdges * n + first + c],
                    effect = inverse == 0 ? 0 : sums.effects[i][c] / inverse;
        effects[(kClippingEffects + i) * n] = Min(kMostChannelEffect, effect * effect);
        effects[(kClippedSquares + i) * n] = sums.clipped[i][c] / Widen(pixels);
      }
    }
  });
}

template <class L>
void AddSensitivityKernels(KernelTable<L>& table) {
  table.template Add<int64_t>("random_signs", RandomSigns<L>);
  table.template Add<float>("channel_effects", ChannelEffects<L>);
}

inline Signatures SensitivitySignatures() {
  return {{"random_signs", "I64 context", "F32 signs", AttributeNames<SignAttrs>()},
          {"channel_effects", "F32 x, F32 dx[=], F32 inverses", "F32 effects"}};
}

}  // namespace portable

}  // namespace octavo
