// The backward pass of an integer depthwise convolution, a row at a time. The rows of dy and of x
// that a window spans wait in rings as bf16, so each is read from memory once.
#include <array>
#include <vector>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/backward.h"
#include "kernels/cpu/avx512/geometry.h"

namespace octavo {
namespace {

// A vector holds 32 channels. A word's two are kept apart by zeros in the other factor, so even and
// odd channels have a vector of sums each.
constexpr int64_t kBlockChannels = 32;

// The last few rows of an image, each as [block of channels][pixel], with zeros as its padding.
class Ring {
 public:
  Ring(CpuQueue& queue, int64_t rows, int64_t blocks, const WindowAxis& across, int64_t spare)
      : rows_(rows),
        blocks_(blocks),
        before_(across.before),
        pixels_(across.padded() + spare),
        vectors_(reinterpret_cast<__m512i*>(
            queue.Scratch<BFloat16>(rows * blocks * pixels_ * kBlockChannels))) {
    std::fill_n(reinterpret_cast<char*>(vectors_), rows * blocks * pixels_ * sizeof(__m512i), 0);
  }

  // Its first pixel that is no padding.
  __m512i* Row(int64_t row, int64_t block) const {
    return vectors_ + (row % rows_ * blocks_ + block) * pixels_ + before_;
  }

 private:
  int64_t rows_, blocks_, before_, pixels_;
  __m512i* vectors_;
};

class DepthwiseBackward final : public Kernel {
 public:
  explicit DepthwiseBackward(KernelSpec spec)
      : spec_(std::move(spec)),
        s_(BackwardShapeOf(spec_)),
        y_(s_.window.y),
        x_(s_.window.x),
        n_(s_.inputs),
        blocks_(CeilDivide(n_, kBlockChannels)),
        taps_(s_.window.taps()),
        memory_(AllocateAligned(blocks_ * taps_ * 2 * int64_t{sizeof(__m512i)})) {
    std::fill_n(memory_.get(), blocks_ * taps_ * 2 * sizeof(__m512i), 0);
  }

  // Lays them out as [block][tap][even, odd][channel % kBlockChannels].
  void SetWeights(Queue& /*queue*/, Operands operands) override {
    const Call call = {spec_, operands};
    auto* weights = reinterpret_cast<BFloat16*>(memory_.get());
    for (int64_t c = 0; c < n_; ++c) {
      for (int64_t tap = 0; tap < taps_; ++tap)
        weights[((c / kBlockChannels * taps_ + tap) * 2 + c % 2) * kBlockChannels +
                c % kBlockChannels] =
            Narrow<BFloat16>(Widen(call.In<int8_t>(kInt8Weights)[c * taps_ + tap]) *
                             call.In<float>(kWeightScales)[c]);
    }
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const Call call = {spec_, operands};
    const Ring dy(queue, y_.span(), blocks_, Around(x_), kPixels),
        x(queue, y_.span(), blocks_, x_, kTaps * x_.dilation);
    // As [block][tap, and then the bias][even, odd].
    auto* sums = queue.Scratch<float>(blocks_ * (taps_ + 1) * kBlockChannels);
    std::fill_n(sums, blocks_ * (taps_ + 1) * kBlockChannels, 0);
    auto* links = queue.Scratch<Link>(taps_);
    for (int64_t image = 0; image < s_.window.batch; ++image) {
      for (int row = 0, read = 0, written = 0; row < y_.out; ++row) {
        ReadGradients(call, image, row, dy, reinterpret_cast<__m512*>(sums));
        for (; read < Min(y_.in, y_.Source(row, y_.kernel - 1) + 1); ++read)
          ReadInputs(call, image, read, x);
        AddWeightGradients(row, dy, x, reinterpret_cast<__m512*>(sums));
        for (; call.output(kDx).elements() > 0 && written < y_.in && y_.LastOver(written) <= row;
             ++written)
          WriteInputGradients(written, dy, links,
                              call.Out<BFloat16>(kDx) + (image * y_.in + written) * x_.in * n_);
      }
    }
    Finish(call, sums, queue.Scratch<float>(n_ * taps_));
  }

 private:
  static constexpr int kTaps = 3;    // Across and down, at once.
  static constexpr int kPixels = 4;  // Of dx, at once.

  // A tap of the first pixel of a phase of dx.
  struct Link {
    int row, column;  // Of dy.
    int64_t tap;
    const __m512i* source = nullptr;  // For the block at hand.
  };

  OCTAVO_AVX512 void ReadGradients(const Call& call, int64_t image, int row, const Ring& dy,
                                   __m512* sums) const {
    const int64_t n = n_, first = (image * y_.out + row) * x_.out;
    const __m512i ones = _mm512_set1_epi16(static_cast<int16_t>(Narrow<BFloat16>(1)));
    for (int64_t block = 0, c = 0; block < blocks_; ++block, c += kBlockChannels) {
      const auto* from = call.In<BFloat16>(kDy) + c;
      const auto* bits = call.In<uint8_t>(kMaskBits) + c;
      __m512i *to = dy.Row(row, block), even = _mm512_setzero_si512(), odd = even;
      for (int64_t pixel = first; pixel < first + x_.out; ++pixel) {
        const __mmask32 passed =
            _mm256_test_epi8_mask(_mm256_maskz_loadu_epi8(First(n - c), bits + (pixel >> 3) * n),
                                  _mm256_set1_epi8(static_cast<char>(1 << (pixel & 7))));
        const __m512i kept = *to++ = _mm512_maskz_loadu_epi16(passed, from + pixel * n);
        __builtin_prefetch(from + (pixel + x_.out) * n);
        AddProducts<BFloat16>(even, kept, Evens(ones));
        AddProducts<BFloat16>(odd, kept, Odds(ones));
      }
      sums[(block * (taps_ + 1) + taps_) * 2] += _mm512_castsi512_ps(even);
      sums[(block * (taps_ + 1) + taps_) * 2 + 1] += _mm512_castsi512_ps(odd);
    }
  }

  // In steps from the zero point, which bf16 holds exactly.
  OCTAVO_AVX512 void ReadInputs(const Call& call, int64_t image, int row, const Ring& x) const {
    const int64_t n = n_, pixels = x_.in;
    const __m512 zero = _mm512_set1_ps(call.In<QuantParams>(kInputQParams)->zero);
    for (int64_t block = 0, c = 0; block < blocks_; ++block, c += kBlockChannels) {
      const uint8_t* from = call.In<uint8_t>(kLayerInput) + (image * y_.in + row) * pixels * n + c;
      const __mmask16 low = First(n - c), high = First(n - c - kWords);
      __m512i* to = x.Row(row, block);
      for (int64_t pixel = 0; pixel < pixels; ++pixel, from += n) {
        __builtin_prefetch(from + pixels * n);
        to[pixel] = reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(
            LoadFloats(from + kWords, high) - zero, LoadFloats(from, low) - zero));
      }
    }
  }

  void AddWeightGradients(int row, const Ring& dy, const Ring& x, __m512* sums) const {
    constexpr std::array kByHeight = {&DepthwiseBackward::AddTaps<1>,
                                      &DepthwiseBackward::AddTaps<2>,
                                      &DepthwiseBackward::AddTaps<3>};
    int first = 0, end = y_.kernel;
    while (first < end && !y_.Inside(y_.Source(row, first))) ++first;
    while (first < end && !y_.Inside(y_.Source(row, end - 1))) --end;
    for (int64_t block = 0; block < blocks_; ++block) {
      for (int down = first; down < end; down += kTaps) {
        for (int across = 0; across < x_.kernel; across += kTaps)
          (this->*kByHeight[Min(kTaps, end - down) - 1])(row, block, down, across, dy, x,
                                                         sums + block * (taps_ + 1) * 2);
      }
    }
  }

  template <int kLines>
  OCTAVO_AVX512 void AddTaps(int row, int64_t block, int down, int across, const Ring& dy,
                             const Ring& x, __m512* totals) const {
    const __m512i *gradients = dy.Row(row, block), *lines[kLines];
    for (int line = 0; line < kLines; ++line)
      lines[line] = x.Row(y_.Source(row, down + line), block) + x_.Source(0, across);
    __m512i sums[kLines][kTaps][2] = {};
    const int64_t stride = x_.stride, dilation = x_.dilation;
    for (int64_t at = 0, end = x_.out; at < end; ++at) {
      const __m512i even = Evens(gradients[at]), odd = Odds(gradients[at]);
#pragma GCC unroll 9
      for (int i = 0; i < kLines * kTaps; ++i) {
        const __m512i values = lines[i / kTaps][at * stride + i % kTaps * dilation];
        AddProducts<BFloat16>(sums[i / kTaps][i % kTaps][0], values, even);
        AddProducts<BFloat16>(sums[i / kTaps][i % kTaps][1], values, odd);
      }
    }
#pragma GCC unroll 9
    for (int i = 0; i < kLines * kTaps; ++i) {
      if (across + i % kTaps >= x_.kernel) continue;
      __m512* to = totals + int64_t{2} * ((down + i / kTaps) * x_.kernel + across + i % kTaps);
      to[0] += _mm512_castsi512_ps(sums[i / kTaps][i % kTaps][0]);
      to[1] += _mm512_castsi512_ps(sums[i / kTaps][i % kTaps][1]);
    }
  }

  // The pixels of a row that are a whole number of strides apart meet the same taps.
  void WriteInputGradients(int row, const Ring& dy, Link* links, BFloat16* dx) const {
    for (int phase = 0; phase < Min(x_.stride, x_.in); ++phase) {
      Link* end = links;
      for (int over = y_.FirstOver(row); over <= y_.LastOver(row); ++over) {
        const int down = y_.TapOn(row, over);
        for (int across = 0; across < x_.kernel && down >= 0; ++across) {
          const int distance = phase - x_.Source(0, across);
          if (distance % x_.stride == 0)
            *end++ = {over, distance / x_.stride, int64_t{down} * x_.kernel + across};
        }
      }
      for (int64_t block = 0; block < blocks_; ++block)
        MixPhase({links, end}, dy, block, CeilDivide(x_.in - phase, x_.stride),
                 dx + phase * n_ + block * kBlockChannels);
    }
  }

  OCTAVO_AVX512 void MixPhase(std::span<Link> links, const Ring& dy, int64_t block, int64_t pixels,
                              BFloat16* dx) const {
    const __m512i* weights = reinterpret_cast<const __m512i*>(memory_.get()) + block * taps_ * 2;
    const __mmask32 mask = First(n_ - block * kBlockChannels);
    const int64_t step = x_.stride * n_, next_row = x_.in * n_;
    for (Link& link : links) link.source = dy.Row(link.row, block) + link.column;
    for (int64_t first = 0; first < pixels; first += kPixels) {
      __m512i even[kPixels] = {}, odd[kPixels] = {};
      for (const Link& link : links) {
#pragma GCC unroll 4
        for (int p = 0; p < kPixels; ++p) {
          AddProducts<BFloat16>(even[p], link.source[first + p], weights[2 * link.tap]);
          AddProducts<BFloat16>(odd[p], link.source[first + p], weights[2 * link.tap + 1]);
        }
      }
#pragma GCC unroll 4
      for (int p = 0; p < kPixels; ++p) {
        __builtin_prefetch(dx + (first + p) * step + next_row, 1);
        _mm512_mask_storeu_epi16(dx + (first + p) * step, first + p < pixels ? mask : 0,
                                 Interleave(ToBFloat16(_mm512_castsi512_ps(even[p])),
                                            ToBFloat16(_mm512_castsi512_ps(odd[p]))));
      }
    }
  }

  OCTAVO_AVX512 void Finish(const Call& call, const float* sums, float* dw) const {
    const float scale = call.In<QuantParams>(kInputQParams)->scale;
    for (int64_t c = 0; c < n_; ++c) {
      const float* own = sums + c / kBlockChannels * (taps_ + 1) * kBlockChannels + c % 2 * kWords +
                         c % kBlockChannels / 2;
      for (int64_t tap = 0; tap < taps_; ++tap)
        dw[c * taps_ + tap] = own[tap * kBlockChannels] * scale;
      call.Out<float>(kDBias)[c] = own[taps_ * kBlockChannels];
    }
    const WeightSums totals(call);
    const std::lock_guard lock(LockOfSums(totals.sums()));
    for (int64_t at = 0; at < n_ * taps_; at += kWords)
      totals.Add(at, First(n_ * taps_ - at), LoadFloats(dw + at, First(n_ * taps_ - at)));
  }

  KernelSpec spec_;
  ConvShape s_;
  WindowAxis y_, x_;
  int64_t n_, blocks_, taps_;
  DeviceMemory memory_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512DepthwiseBackward(const KernelSpec& spec) {
  return std::make_unique<DepthwiseBackward>(spec);
}

}  // namespace octavo
