// An integer convolution whose accumulators are requantized a few rows at a time, while in cache.
#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/product.h"
#include "kernels/cpu/avx512/requantizer.h"

namespace octavo {
namespace {

// As a ForwardProduct of bytes.
class DepthwiseProduct {
 public:
  explicit DepthwiseProduct(const ConvShape& s)
      : s_(s),
        corners_(Lattice::OfCorners(s)),
        weights_(RoundUp(s.inputs, kWords) * s.window.taps()) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    for (int64_t tap = 0; tap < s.window.taps(); ++tap)
      taps_.push_back((tap / x.kernel * y.dilation * x.padded() + tap % x.kernel * x.dilation) *
                      s.inputs);
  }

  int64_t weight_bytes() const { return std::ssize(weights_) * 4; }

  // Lays them out as [channel / kWords][tap][channel % kWords].
  void SetWeights(const int8_t* w) {
    const int64_t taps = s_.window.taps();
    for (int64_t c = 0; c < s_.inputs; ++c) {
      for (int64_t tap = 0; tap < taps; ++tap)
        weights_[(c / kWords * taps + tap) * kWords + c % kWords] = static_cast<uint8_t>(*w++);
    }
  }

  const uint8_t* Prepared(CpuQueue& queue, const uint8_t* x, uint8_t fill) const {
    return s_.window.padded() || s_.inputs % kWords != 0 ? Padded(queue, s_, x, fill) : x;
  }

  // `rows` has room for a multiple of eight.
  OCTAVO_AVX512 void Run(const uint8_t* x, int64_t first, int64_t count, int32_t* rows) const {
    constexpr int kPixels = 8;
    const int64_t n = s_.inputs;
    int64_t corners[Product<uint8_t>::kChunk];
    corners_.List(first, count, corners);
    std::fill(corners + count, corners + RoundUp(count, kPixels), corners_.start);
    for (int64_t pixel = 0; pixel < count; pixel += kPixels) {
      const int32_t* w = weights_.data();
      for (int64_t c = 0; c < n; c += kWords) {
        __m512i sums[kPixels] = {};
        for (const int64_t tap : taps_) {
          const __m512i weights = _mm512_loadu_si512(w);
          w += kWords;
#pragma GCC unroll 8
          for (int p = 0; p < kPixels; ++p)
            AddProducts<uint8_t>(
                sums[p], _mm512_cvtepu8_epi32(_mm_loadu_epi8(x + tap + c + corners[pixel + p])),
                weights);
        }
#pragma GCC unroll 8
        for (int p = 0; p < kPixels; ++p)
          StoreAccumulators(rows + (pixel + p) * n + c, First(n - c), sums[p]);
      }
    }
  }

 private:
  ConvShape s_;
  Lattice corners_;
  std::vector<int64_t> taps_;  // From a window's corner.
  std::vector<int32_t> weights_;
};

struct CachedSums {
  OCTAVO_AVX512 __m512i operator()(int64_t at, __mmask16 mask) const {
    return _mm512_maskz_loadu_epi32(mask, sums + at);
  }
  const int32_t* sums;
};

template <class Convolution, class Rescale>
class ConvRequantize final : public Kernel {
 public:
  ConvRequantize(KernelSpec spec, const ConvShape& s) : spec_(std::move(spec)), convolution_(s) {
    // The sums stay in the first cache, unless the weights are so many that they need longer use.
    constexpr int64_t kCachedSums = 4096, kCachedWeights = 1 << 17,
                      kTiles = Product<uint8_t>::kWholeTiles;
    chunk_ =
        convolution_.weight_bytes() > kCachedWeights
            ? Product<uint8_t>::kChunk / 2
            : Clamp(kCachedSums / s.outputs / kTiles * kTiles, kTiles, Product<uint8_t>::kChunk);
  }

  void SetWeights(Queue& /*queue*/, Operands operands) override {
    convolution_.SetWeights(static_cast<const int8_t*>(operands[1]));
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const Call call = {spec_, operands};
    const uint8_t* x = convolution_.Prepared(queue, call.In<uint8_t>(0),
                                             Narrow<uint8_t>(call.In<QuantParams>(2)->zero));
    auto* sums = queue.Scratch<int32_t>(chunk_ * call.output(0).columns());
    const Requantizer<Rescale> requantizer(queue, call);
    for (int64_t first = 0, rows = call.output(0).rows(); first < rows; first += chunk_) {
      convolution_.Run(x, first, Min(chunk_, rows - first), sums);
      requantizer.Rows(first, Min(chunk_, rows - first), CachedSums{sums});
    }
    requantizer.Finish();
  }

 private:
  KernelSpec spec_;
  Convolution convolution_;
  int64_t chunk_;  // Pixels.
};

template <class Convolution>
std::unique_ptr<Kernel> WithRounding(const KernelSpec& spec, const ConvShape& s) {
  if (spec.attributes.As<RoundingAttrs>().to_even)
    return std::make_unique<ConvRequantize<Convolution, InFloat>>(spec, s);
  return std::make_unique<ConvRequantize<Convolution, RoundingTwice>>(spec, s);
}

}  // namespace

std::unique_ptr<Kernel> NewAvx512ConvRequantize(const KernelSpec& spec) {
  const ConvShape s = ConvShapeOf(ConvPass::kAccumulators, spec);
  return s.groups > 1 ? WithRounding<DepthwiseProduct>(spec, s)
                      : WithRounding<ForwardProduct<uint8_t>>(spec, s);
}

}  // namespace octavo
