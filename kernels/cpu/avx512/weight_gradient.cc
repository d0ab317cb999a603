#include <array>
#include <bit>
#include <span>
#include <vector>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/geometry.h"
#include "kernels/cpu/avx512/vectors.h"

namespace octavo {
namespace {

// The sum runs over pixels, so a word holds the values of two. For a chunk of pixels dy is paired
// up once, and x a strip at a time, which stays in the first cache while all filters pass over it.
class WeightGradient final : public Kernel {
 public:
  explicit WeightGradient(const ConvShape& s)
      : s_(s),
        corners_(Lattice::OfCorners(s)),
        chunk_(
            RoundUp(CeilDivide(corners_.size(), CeilDivide(corners_.size(), 2 * kMostPairs)), 2)) {
    const Runs runs = Runs::Under(s);
    for (int64_t run = 0; run < std::ssize(runs.starts); ++run) {
      for (int64_t at = 0; at < runs.length; at += kWords) {
        pieces_.push_back({runs.starts[run] + at, run * runs.length + at,
                           static_cast<__mmask16>((1 << Min(kWords, runs.length - at)) - 1)});
      }
    }
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const auto* x = static_cast<const BFloat16*>(operands[1]);
    if (s_.window.padded()) x = Padded(queue, s_, x, BFloat16{});
    int32_t* dy = queue.Scratch<int32_t>(RoundUp(s_.outputs, kWords) * kMostPairs);
    auto* marks = queue.Scratch<uint64_t>(RoundUp(s_.outputs, kFilters));
    int64_t corners[2 * kMostPairs + 1];
    for (int64_t first = 0; first < corners_.size(); first += chunk_) {
      const int64_t count = Min(chunk_, corners_.size() - first);
      corners_.List(first, count, corners);
      corners[count] = corners[0];  // It meets zeros.
      const int64_t pairs = CeilDivide(count, 2),
                    set = PairUp(static_cast<const BFloat16*>(operands[0]) + first * s_.outputs,
                                 count, dy);
      auto* dw = static_cast<float*>(operands[2]);
      if (pieces_.size() % kWide == 0 && set * kSparse < pairs * s_.outputs) {
        if (first == 0) std::fill_n(dw, s_.outputs * s_.filter_size(), 0);
        for (int64_t from = 0; from < pairs; from += kFewPairs)
          AddSparsely(x, corners, dy, pairs, from, marks, dw);
        continue;
      }
      for (size_t piece = 0; piece < pieces_.size(); piece += 3) {
        constexpr std::array kByWidth = {&WeightGradient::Strip<1>, &WeightGradient::Strip<2>,
                                         &WeightGradient::Strip<3>};
        (this->*kByWidth[Min<size_t>(3, pieces_.size() - piece) - 1])(&pieces_[piece], x, corners,
                                                                      dy, pairs, first > 0, dw);
      }
    }
  }

 private:
  static constexpr int64_t kMostPairs = 128, kFilters = 8;
  // Max pooling zeroes most gradients. Where fewer than one word in kSparse is set, a filter at a
  // time passes over a wide strip of a few pairs, and only over those that it has gradients for.
  static constexpr int64_t kSparse = 3, kWide = 9, kFewPairs = 64;

  // Up to a vector of a run.
  struct Piece {
    int64_t in_window, in_filter;
    __mmask16 mask;
  };

  // Gives words [filter / kFilters][pair][filter % kFilters], and counts those that are not zero.
  OCTAVO_AVX512 int64_t PairUp(const BFloat16* dy, int64_t count, int32_t* words) const {
    const int64_t n = s_.outputs, pairs = CeilDivide(count, 2);
    int64_t set = 0;
    for (int64_t o = 0; o < n; o += kWords) {
      const __mmask16 mask = First(n - o);
      auto* to = reinterpret_cast<__m256i*>(words + o * pairs);
      for (int64_t p = 0; p < count; p += 2, ++to) {
        const __m512i both =
            Interleave(_mm256_maskz_loadu_epi16(mask, dy + p * n + o),
                       _mm256_maskz_loadu_epi16(p + 1 < count ? mask : 0, dy + (p + 1) * n + o));
        __builtin_prefetch(dy + (count + p + o / kWords % 2) * n + o);
        to[0] = _mm512_castsi512_si256(both);
        to[pairs] = _mm512_extracti64x4_epi64(both, 1);
        set += std::popcount(_mm512_test_epi32_mask(both, both));
      }
    }
    return set;
  }

  template <int kVectors>
  OCTAVO_AVX512 static void Gather(const Piece* pieces, const BFloat16* x, const int64_t* corners,
                                   int64_t pairs, __m512i (*strip)[kVectors]) {
    for (int64_t p = 0; p < pairs; ++p) {
      for (int v = 0; v < kVectors; ++v) {
        const BFloat16* from = x + pieces[v].in_window;
        strip[p][v] =
            Interleave(_mm256_maskz_loadu_epi16(pieces[v].mask, from + corners[2 * p]),
                       _mm256_maskz_loadu_epi16(pieces[v].mask, from + corners[2 * p + 1]));
      }
    }
  }

  // Of up to kFewPairs from `first` on. Each filter's marks get a bit for each of its words that is
  // set.
  OCTAVO_AVX512 void AddSparsely(const BFloat16* x, const int64_t* corners, const int32_t* dy,
                                 int64_t pairs, int64_t first, uint64_t* marks, float* dw) const {
    const int64_t count = Min(kFewPairs, pairs - first), filters = s_.outputs,
                  size = s_.filter_size();
    for (int64_t o = 0; o < filters; o += kFilters) {
      const auto* words = reinterpret_cast<const __m256i*>(dy + o * pairs) + first;
      __m512i set = _mm512_setzero_si512(), bit = _mm512_set1_epi64(1);
      for (int64_t p = 0; p < count; ++p, bit = _mm512_slli_epi64(bit, 1))
        set = _mm512_mask_or_epi64(set, _mm256_test_epi32_mask(words[p], words[p]), set, bit);
      _mm512_store_si512(marks + o, set);
    }
    __m512i strip[kFewPairs][kWide];
    for (const Piece* pieces = pieces_.data(); pieces < pieces_.data() + pieces_.size();
         pieces += kWide) {
      Gather<kWide>(pieces, x, corners + 2 * first, count, strip);
      for (int64_t o = 0; o < filters; ++o) {
        const int32_t* words = dy + (o - o % kFilters) * pairs + first * kFilters + o % kFilters;
        __m512i sums[kWide];
#pragma GCC unroll 9
        for (int v = 0; v < kWide; ++v)
          sums[v] = _mm512_maskz_loadu_epi32(pieces[v].mask, dw + o * size + pieces[v].in_filter);
        for (uint64_t left = marks[o]; left != 0; left &= left - 1) {
          const int64_t p = std::countr_zero(left);
          const __m512i gradients = _mm512_set1_epi32(words[p * kFilters]);
#pragma GCC unroll 9
          for (int v = 0; v < kWide; ++v) AddProducts<BFloat16>(sums[v], gradients, strip[p][v]);
        }
#pragma GCC unroll 9
        for (int v = 0; v < kWide; ++v)
          _mm512_mask_storeu_epi32(dw + o * size + pieces[v].in_filter, pieces[v].mask, sums[v]);
      }
    }
  }

  template <int kVectors>
  OCTAVO_AVX512 void Strip(const Piece* pieces, const BFloat16* x, const int64_t* corners,
                           const int32_t* dy, int64_t pairs, bool adds, float* dw) const {
    __m512i strip[kMostPairs][kVectors];
    Gather<kVectors>(pieces, x, corners, pairs, strip);
    const int64_t filters = s_.outputs, size = s_.filter_size();
    for (int64_t o = 0; o < filters; o += kFilters) {
      __m512i sums[kFilters][kVectors];
#pragma GCC unroll 8
      for (int f = 0; f < kFilters; ++f) {
        for (int v = 0; v < kVectors; ++v) {
          sums[f][v] = _mm512_setzero_si512();
          __builtin_prefetch(dw + (o + f) * size + pieces[v].in_filter, 1);
        }
      }
      for (int64_t p = 0; p < pairs; ++p, dy += kFilters) {
#pragma GCC unroll 8
        for (int f = 0; f < kFilters; ++f) {
          const __m512i gradients = _mm512_set1_epi32(dy[f]);
          for (int v = 0; v < kVectors; ++v)
            AddProducts<BFloat16>(sums[f][v], gradients, strip[p][v]);
        }
      }
#pragma GCC unroll 8
      for (int f = 0; f < kFilters; ++f) {
        for (int v = 0; v < kVectors && o + f < filters; ++v) {
          float* to = dw + (o + f) * size + pieces[v].in_filter;
          const __m512 before = _mm512_maskz_loadu_ps(adds ? pieces[v].mask : 0, to);
          _mm512_mask_storeu_ps(to, pieces[v].mask, before + _mm512_castsi512_ps(sums[f][v]));
        }
      }
    }
  }

  ConvShape s_;
  Lattice corners_;
  int64_t chunk_;  // Pixels.
  std::vector<Piece> pieces_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512WeightGradient(const ConvShape& shape) {
  return std::make_unique<WeightGradient>(shape);
}

}  // namespace octavo
