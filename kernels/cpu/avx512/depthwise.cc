#include <array>
#include <vector>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/geometry.h"
#include "kernels/cpu/avx512/vectors.h"

namespace octavo {
namespace {

// A vector holds 32 channels of bf16. A word's two are kept apart by zeros in the other factor, so
// even and odd channels have a vector of sums each.
constexpr int64_t kChannels = 32;

// The forward pass or the input's gradient, by the direction of its links.
class Mix final : public Kernel {
 public:
  Mix(const ConvShape& s, Links links)
      : s_(s),
        links_(std::move(links)),
        memory_(AllocateAligned(RoundUp(s.inputs, kChannels) * s.window.taps() * 4)),
        weights_(reinterpret_cast<BFloat16*>(memory_.get())) {
    std::fill_n(weights_, RoundUp(s.inputs, kChannels) * s.window.taps() * 2, BFloat16{});
  }

  // Lays them out as [channel / kChannels][tap][even, odd][channel % kChannels].
  void SetWeights(Queue& /*queue*/, Operands operands) override {
    const auto* w = static_cast<const float*>(operands[1]);
    const int64_t taps = s_.window.taps();
    for (int64_t c = 0; c < s_.inputs; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap)
        weights_[((c / kChannels * taps + tap) * 2 + c % 2) * kChannels + c % kChannels] =
            Narrow<BFloat16>(*w++);
    }
  }

  OCTAVO_AVX512 void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const auto* image = static_cast<const BFloat16*>(operands[0]);
    auto* y = static_cast<BFloat16*>(operands[2]);
    const int64_t n = s_.inputs, taps = s_.window.taps();
    auto* const places = queue.Scratch<Links::Link>(taps);  // In values, for one pixel.
    for (int i = 0; i < s_.window.batch; ++i, image += links_.linked_pixels * n) {
      for (const auto& row : links_.rows) {
        for (const auto& column : links_.columns) {
          Links::Link* end = places;
          for (const Links::Link& a : row) {
            for (const Links::Link& b : column)
              *end++ = {(a.pixel + b.pixel) * n, (a.tap + b.tap) * 2 * kChannels};
          }
          for (int64_t c = 0; c < n; c += kChannels) {
            const __mmask32 mask = First(n - c);
            const BFloat16* weights = weights_ + 2 * c * taps;
            __m512i even = _mm512_setzero_si512(), odd = even;
            for (const Links::Link* place = places; place < end; ++place) {
              const __m512i x = _mm512_maskz_loadu_epi16(mask, image + place->pixel + c);
              AddProducts<BFloat16>(even, x, _mm512_load_si512(weights + place->tap));
              AddProducts<BFloat16>(odd, x, _mm512_load_si512(weights + place->tap + kChannels));
            }
            __builtin_prefetch(y + c + kAhead, 1);
            _mm512_mask_storeu_epi16(y + c, mask,
                                     Interleave(ToBFloat16(_mm512_castsi512_ps(even)),
                                                ToBFloat16(_mm512_castsi512_ps(odd))));
          }
          y += n;
        }
      }
    }
  }

 private:
  ConvShape s_;
  Links links_;
  DeviceMemory memory_;
  BFloat16* weights_;
};

class DepthwiseGradient final : public Kernel {
 public:
  explicit DepthwiseGradient(const ConvShape& s) : s_(s), rows_(Links::Under(s.window).rows) {}

  OCTAVO_AVX512 void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const WindowAxis &y = s_.window.y, &x = s_.window.x;
    const int64_t n = s_.inputs, taps = s_.window.taps(), count = RoundUp(n, kChannels) * taps;
    auto* sums = queue.Scratch<float>(count);  // [channel / kChannels][tap][even, odd]
    std::fill_n(sums, count, 0);
    const auto *dy = static_cast<const BFloat16*>(operands[0]),
               *image = static_cast<const BFloat16*>(operands[1]);
    for (int i = 0; i < s_.window.batch; ++i, image += n * y.in * x.in) {
      for (const auto& row : rows_) {
        for (size_t link = 0; link < row.size(); link += kTaps) {
          constexpr std::array kByHeight = {&DepthwiseGradient::AddRow<1>,
                                            &DepthwiseGradient::AddRow<2>,
                                            &DepthwiseGradient::AddRow<3>};
          const auto add = kByHeight[Min<size_t>(kTaps, row.size() - link) - 1];
          for (int64_t c = 0; c < n; c += kChannels) {
            for (int tap = 0; tap < x.kernel; tap += kTaps)
              (this->*add)(dy + c, image + c, &row[link], First(n - c), tap, sums + c * taps);
          }
        }
        dy += x.out * n;
      }
    }
    auto* dw = static_cast<float*>(operands[2]);
    for (int64_t c = 0; c < n; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap)
        *dw++ = sums[(c / kChannels * taps + tap) * kChannels + c % 2 * kWords + c % kChannels / 2];
    }
  }

 private:
  static constexpr int kTaps = 3;  // Across and down, at once.

  // For one row of dy, and so many of the lines under it.
  template <int kLines>
  OCTAVO_AVX512 void AddRow(const BFloat16* dy, const BFloat16* image, const Links::Link* lines,
                            __mmask32 mask, int first_tap, float* totals) const {
    const WindowAxis x = s_.window.x;
    const int64_t n = s_.inputs, next_lines = n * x.in * s_.window.y.stride;
    const BFloat16* starts[kLines];
    __m512i sums[kLines][kTaps][2] = {};
    for (int line = 0; line < kLines; ++line) starts[line] = image + lines[line].pixel * n;
    for (int at = 0; at < x.out; ++at) {
      const __m512i gradients = _mm512_maskz_loadu_epi16(mask, dy + at * n),
                    even = Evens(gradients), odd = Odds(gradients);
      __builtin_prefetch(dy + (x.out + at) * n);
#pragma GCC unroll 3
      for (int tap = 0; tap < kTaps; ++tap) {
        const int source = x.Source(at, first_tap + tap);
        if (!x.Inside(source)) continue;
        if (tap < x.stride) __builtin_prefetch(starts[kLines - 1] + source * n + next_lines);
#pragma GCC unroll 3
        for (int line = 0; line < kLines; ++line) {
          const __m512i values = _mm512_maskz_loadu_epi16(mask, starts[line] + source * n);
          AddProducts<BFloat16>(sums[line][tap][0], values, even);
          AddProducts<BFloat16>(sums[line][tap][1], values, odd);
        }
      }
    }
#pragma GCC unroll 9
    for (int i = 0; i < kLines * kTaps; ++i) {
      const int line = i / kTaps, tap = i % kTaps;
      if (first_tap + tap >= x.kernel) continue;
      auto* to = reinterpret_cast<__m512*>(totals) + 2 * (lines[line].tap + first_tap + tap);
      to[0] += _mm512_castsi512_ps(sums[line][tap][0]);
      to[1] += _mm512_castsi512_ps(sums[line][tap][1]);
    }
  }

  ConvShape s_;
  Links::Axis rows_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512Depthwise(ConvPass pass, const ConvShape& shape) {
  if (pass == ConvPass::kWeightGradient) return std::make_unique<DepthwiseGradient>(shape);
  return std::make_unique<Mix>(
      shape, pass == ConvPass::kForward ? Links::Under(shape.window) : Links::Over(shape.window));
}

}  // namespace octavo
