// Rounds a layer's gradient to 8 bits. It is read where it lies, with zeros where the layer has
// saturated, and in groups of the eight rows that share the bytes of that mask.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "kernels/cpu/avx512/backward.h"
#include "kernels/cpu/cpu_queue.h"

namespace octavo {

// Noise of up to half a step, which makes rounding right on average. It follows from the seed, the
// position of the micro-batch in the run, and the layer.
class Dither {
 public:
  explicit Dither(const Call& call)
      : next_(Random(call.In<int64_t>(kContext)[kSeed], RandomUse::kDither)
                  .Fork(call.In<int64_t>(kContext)[kFirstPosition])
                  .Bits(call.attrs<AccumulateAttrs>().index)) {}

  // Eight vectors.
  const __m512* Next() {
    constexpr uint64_t kStep = 37;
    return reinterpret_cast<const __m512*>(table_) + (next_ += kStep) % kLevels;
  }

 private:
  static constexpr int kLevels = 256;

  // Each lane has every level once, in an order of its own.
  static const float* Table() {
    static const DeviceMemory kTable = [] {
      DeviceMemory memory = AllocateAligned((kLevels + 8) * sizeof(__m512));
      auto* table = reinterpret_cast<float*>(memory.get());
      for (int64_t lane = 0; lane < kWords; ++lane) {
        const Random random = Random(0, RandomUse::kDither).Fork(lane);
        std::vector<int> levels(kLevels);
        std::iota(levels.begin(), levels.end(), 0);
        std::ranges::sort(levels, {}, [&](int level) { return random.Bits(level); });
        for (int64_t i = 0; i < kLevels + 8; ++i)
          table[i * kWords + lane] = (Widen(levels[i % kLevels]) + 0.5F) / kLevels - 0.5F;
      }
      return memory;
    }();
    return reinterpret_cast<const float*>(kTable.get());
  }

  uint64_t next_;
  const float* table_ = Table();
};

template <class T>
class GradientRounder {
 public:
  // The largest gradient under a scale is so many of its steps.
  static constexpr float kSteps = 127;

  explicit GradientRounder(const Call& call)
      : dy_(call.In<T>(kDy)),
        bits_(call.In<uint8_t>(kMaskBits)),
        n_(call.input(kDy).columns()),
        dither_(call) {}

  // Adds those rows to `totals`, and writes each channel's step. That is NaN if a value is.
  OCTAVO_AVX512 void Survey(int64_t first, int64_t count, float* totals, float* steps) const {
    constexpr float kLeastPeak = 1e-30F;
    std::fill_n(steps, RoundUp(n_, kWords), kLeastPeak);
    for (int64_t row = first; row < first + count; row += 8) {
      for (int64_t c = 0; c < n_; c += kWords) {
        __m512 g[8];
        Load(row, c, g);
        __builtin_prefetch(dy_ + (row + 32) * n_ + 8 * c);
        for (int line = 1; line < int{2 * sizeof(T)}; ++line)
          __builtin_prefetch(dy_ + (row + 32) * n_ + 8 * c + line * 64 / sizeof(T));
        const __m512 peak = Larger(Larger(Larger(g[0], g[1]), Larger(g[2], g[3])),
                                   Larger(Larger(g[4], g[5]), Larger(g[6], g[7])));
        _mm512_store_ps(steps + c, Larger(peak, _mm512_load_ps(steps + c)));
        _mm512_store_ps(totals + c, _mm512_load_ps(totals + c) + (((g[0] + g[1]) + (g[2] + g[3])) +
                                                                  ((g[4] + g[5]) + (g[6] + g[7]))));
      }
    }
    for (int64_t c = 0; c < n_; c += kWords)
      _mm512_store_ps(steps + c,
                      _mm512_load_ps(steps + c) / kSteps + _mm512_load_ps(totals + c) * 0);
  }

  // In each channel's steps, as words of four rows: [channel / 8][row / 4][channel % 8]. `sums`
  // gets each channel's total.
  OCTAVO_AVX512 void ByChannel(int64_t first, int64_t count, const float* steps, int32_t* words,
                               int32_t* sums) {
    const int64_t quads = RoundUp(count, 8) / 4;
    for (int64_t c = 0; c < n_; c += kWords) {
      const __m512 inverse = 1 / _mm512_load_ps(steps + c);
      auto* to = reinterpret_cast<__m256i*>(words + c * quads);
      __m512i total = _mm512_setzero_si512();
      for (int64_t row = first; row < first + count; row += 8) {
        __m512i q[8];
        LoadRounded(row, c, inverse, q);
#pragma GCC unroll 2
        for (int i = 0; i < 8; i += 4, ++to) {
          const __m512i four = TransposeBytes(PackFour(q + i));
          AddProducts<uint8_t>(total, _mm512_set1_epi8(1), four);
          to[0] = _mm512_castsi512_si256(four);
          to[quads] = _mm512_extracti64x4_epi64(four, 1);
        }
      }
      _mm512_store_si512(sums + c, total);
    }
  }

  // Times each channel's factor, plus 128. Row i of those goes to places[i] of `bytes`; there are
  // places up to a multiple of eight.
  OCTAVO_AVX512 void ByRow(int64_t first, int64_t count, const float* factors,
                           const int64_t* places, uint8_t* bytes) {
    GradientRounder own = *this;  // No store of bytes can change a copy.
    for (int64_t row = 0; row < count; row += 8) {
      for (int64_t c = 0; c < own.n_; c += kWords) {
        __m512i q[8];
        own.LoadRounded(first + row, c, _mm512_load_ps(factors + c), q);
#pragma GCC unroll 2
        for (int i = 0; i < 8; i += 4) {
          const int64_t* to = places + row + i;
          StoreQuarters(TransposeWords(PackFour(q + i)) ^ _mm512_set1_epi8(INT8_MIN),
                        First(own.n_ - c), bytes + to[0] + c, bytes + to[1] + c, bytes + to[2] + c,
                        bytes + to[3] + c);
        }
      }
    }
    dither_ = own.dither_;
  }

 private:
  OCTAVO_AVX512 static __m512 Larger(__m512 a, __m512 b) {
    constexpr int kLargerSize = 0b1011;
    return _mm512_range_ps(a, b, kLargerSize);
  }

  // Each quarter has four channels of each of the rows in turn.
  OCTAVO_AVX512 static __m512i PackFour(const __m512i* rows) {
    return _mm512_packs_epi16(_mm512_packs_epi32(rows[0], rows[1]),
                              _mm512_packs_epi32(rows[2], rows[3]));
  }

  // The mask has no bits for rows past the last.
  OCTAVO_AVX512 void Load(int64_t row, int64_t c, __m512 (&g)[8]) const {
    const __m128i passed = _mm_maskz_loadu_epi8(First(n_ - c), bits_ + row / 8 * n_ + c);
    const T* from = dy_ + row * n_ + c;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i, from += n_)
      g[i] = LoadFloats(from, _mm_test_epi8_mask(passed, _mm_set1_epi8(static_cast<char>(1 << i))));
  }

  OCTAVO_AVX512 void LoadRounded(int64_t row, int64_t c, __m512 factors, __m512i (&q)[8]) {
    __m512 g[8];
    Load(row, c, g);
    const __m512* noise = dither_.Next();
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) q[i] = _mm512_cvtps_epi32(_mm512_fmadd_ps(g[i], factors, noise[i]));
  }

  const T* dy_;
  const uint8_t* bits_;
  int64_t n_;
  Dither dither_;
};

}  // namespace octavo
