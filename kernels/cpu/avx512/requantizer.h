// The kernel `requantize`, a few rows at a time.
#pragma once

#include <algorithm>

#include "kernels/cpu/avx512/vectors.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/portable/requantize.h"

namespace octavo {

// RescaleRoundingTwice, with a multiplier for each word.
class RoundingTwice {
 public:
  OCTAVO_AVX512 RoundingTwice(__m512i mantissas, __m512i exponents)
      : even_(mantissas),
        odd_(_mm512_srli_epi64(mantissas, 32)),
        left_(_mm512_max_epi32(exponents, _mm512_setzero_si512())),
        right_(_mm512_sub_epi32(left_, exponents)),
        half_(_mm512_srli_epi32(_mm512_sllv_epi32(_mm512_set1_epi32(1), right_), 1)) {}

  OCTAVO_AVX512 __m512i Multiply(__m512i accumulators) const {
    const __m512i shifted = _mm512_sllv_epi32(accumulators, left_),
                  nudge = _mm512_set1_epi64(1 << 30);
    const __m512i even = _mm512_mul_epi32(shifted, even_) + nudge,
                  odd = _mm512_mul_epi32(_mm512_srli_epi64(shifted, 32), odd_) + nudge;
    return _mm512_mask_mov_epi32(_mm512_srli_epi64(even, 31), 0xAAAA, _mm512_slli_epi64(odd, 1));
  }
  OCTAVO_AVX512 __m512i Round(__m512i high) const {
    const __m512i size = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(high), half_), right_),
                  zero = _mm512_setzero_si512();
    return _mm512_mask_sub_epi32(size, _mm512_cmplt_epi32_mask(high, zero), zero, size);
  }

 private:
  __m512i even_, odd_, left_, right_, half_;
};

// RescaleInFloat.
class InFloat {
 public:
  OCTAVO_AVX512 InFloat(__m512i mantissas, __m512i /*exponents*/)
      : factors_(_mm512_castsi512_ps(mantissas)) {}

  OCTAVO_AVX512 __m512i Multiply(__m512i accumulators) const {
    return _mm512_castps_si512(_mm512_cvtepi32_ps(accumulators) * factors_);
  }
  OCTAVO_AVX512 static __m512i Round(__m512i products) {
    const __m512 most = _mm512_set1_ps(0x1p20F);
    return _mm512_cvtps_epi32(
        _mm512_min_ps(_mm512_max_ps(_mm512_castsi512_ps(products), -most), most));
  }

 private:
  __m512 factors_;
};

// The call's last inputs and its outputs are those of that kernel.
template <class Rescale>
class Requantizer {
 public:
  Requantizer(CpuQueue& queue, const Call& call)
      : call_(call),
        n_(call.output(0).columns()),
        offsets_(call.In<int32_t>(call.spec.inputs.size() - 3)),
        table_(call.In<int32_t>(call.spec.inputs.size() - 2)),
        limits_(*call.In<portable::Limits>(call.spec.inputs.size() - 1)),
        least_(queue.Scratch<int32_t>(RoundUp(n_, kWords))),
        greatest_(queue.Scratch<int32_t>(RoundUp(n_, kWords))) {
    std::fill_n(least_, RoundUp(n_, kWords), INT32_MAX);
    std::fill_n(greatest_, RoundUp(n_, kWords), INT32_MIN);
  }

  // `begin` is a multiple of eight. sums_at(place, mask) gives accumulators, counted from that row.
  template <class Source>
  OCTAVO_AVX512 void Rows(int64_t begin, int64_t rows, const Source sums_at) const {
    const Requantizer own = *this;  // No store of bytes can change a copy.
    uint8_t *quantized = call_.Out<uint8_t>(0) + begin * n_,
            *bits = call_.Out<uint8_t>(1) + begin / 8 * n_;
    int64_t first = 0;
    for (; first + 8 <= rows; first += 8) own.Group(first, 8, sums_at, quantized, bits);
    if (first < rows) own.Group(first, rows - first, sums_at, quantized, bits);
  }

  // Writes the min and max, once all rows are through.
  void Finish() const {
    const MultiplierTable units(table_, n_);
    const auto [from, to] = call_.attrs<ClampAttrs>();
    for (int64_t c = 0; c < n_; ++c) {
      call_.Out<float>(2)[c] = Clamp(Widen(least_[c]) * units.unit(c), from, to);
      call_.Out<float>(2)[n_ + c] = Clamp(Widen(greatest_[c]) * units.unit(c), from, to);
    }
  }

 private:
  // Up to eight rows, of which the last stands in for any that are missing. They go through each
  // stage together, since one row's chain of instructions is too long for the CPU to look past.
  template <class Source>
  [[gnu::always_inline]] OCTAVO_AVX512 void Group(int64_t first, int64_t rows,
                                                  const Source& sums_at, uint8_t* quantized,
                                                  uint8_t* bits) const {
    const int64_t n = n_;
    const __m512i dead = _mm512_set1_epi32(limits_.dead_sum), least = _mm512_set1_epi32(INT32_MIN);
    for (int64_t c = 0; c < n; c += kWords) {
      const __mmask16 mask = First(n - c);
      const Rescale rescale(_mm512_maskz_loadu_epi32(mask, table_ + c),
                            _mm512_maskz_loadu_epi32(mask, table_ + n + c));
      const __m512i offset = _mm512_maskz_loadu_epi32(mask, offsets_ + c);
      __m512i min = _mm512_load_si512(least_ + c), max = _mm512_load_si512(greatest_ + c), steps[8];
      __mmask16 alive[8];
#pragma GCC unroll 8
      for (int64_t r = 0; r < 8; ++r) {
        const __m512i sums =
            _mm512_add_epi32(sums_at((first + Min(r, rows - 1)) * n + c, mask), offset);
        min = _mm512_min_epi32(min, sums);
        max = _mm512_max_epi32(max, sums);
        alive[r] = _mm512_cmpgt_epi32_mask(sums, dead);
        steps[r] = rescale.Multiply(sums);
      }
      _mm512_store_si512(least_ + c, min);
      _mm512_store_si512(greatest_ + c, max);
      // What a ReLU zeroes then lies below the limits.
#pragma GCC unroll 8
      for (int r = 0; r < 8; ++r)
        steps[r] = _mm512_mask_mov_epi32(least, alive[r], rescale.Round(steps[r]));
      __builtin_prefetch(quantized + first * n + 8 * c + kAhead, 1);
      __builtin_prefetch(quantized + first * n + 8 * c + kAhead + 64, 1);
      const __m128i passed = Store(steps, rows, mask, quantized + first * n + c);
      _mm_mask_storeu_epi8(bits + first / 8 * n + c, mask,
                           passed & _mm_set1_epi8(static_cast<char>((1 << rows) - 1)));
    }
  }

  // Clamps two rows at a time, in 16 bits. Returns a byte for each channel, with the bits of the
  // rows that were within the limits.
  [[gnu::always_inline]] OCTAVO_AVX512 __m128i Store(const __m512i (&steps)[8], int64_t rows,
                                                     __mmask16 mask, uint8_t* to) const {
    const __m512i zero = _mm512_set1_epi16(static_cast<int16_t>(limits_.zero)),
                  low = _mm512_set1_epi16(static_cast<int16_t>(limits_.low)),
                  high = _mm512_set1_epi16(static_cast<int16_t>(limits_.high));
    // Each quarter of a packed vector has four channels of one row, and then those of the next.
    const __m512i first_bits = _mm512_set4_epi32(0x20002, 0x20002, 0x10001, 0x10001);
    __m512i kept[4], passed = _mm512_setzero_si512();
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) {
      const __m512i pair =
          _mm512_adds_epi16(_mm512_packs_epi32(steps[2 * i], steps[2 * i + 1]), zero);
      kept[i] = _mm512_min_epi16(_mm512_max_epi16(pair, low), high);
      passed = _mm512_mask_add_epi16(passed, _mm512_cmpeq_epi16_mask(kept[i], pair), passed,
                                     _mm512_slli_epi16(first_bits, static_cast<int>(2 * i)));
    }
#pragma GCC unroll 2
    for (int64_t r = 0; r < 8; r += 4) {
      const __m512i four = TransposeWords(_mm512_packus_epi16(kept[r / 2], kept[r / 2 + 1]));
      StoreQuarters(four, mask, to + Min(r, rows - 1) * n_, to + Min(r + 1, rows - 1) * n_,
                    to + Min(r + 2, rows - 1) * n_, to + Min(r + 3, rows - 1) * n_);
    }
    passed |= _mm512_bsrli_epi128(passed, 8);
    return _mm512_castsi512_si128(TransposeWords(_mm512_packus_epi16(passed, passed)));
  }

  const Call& call_;
  int64_t n_;
  const int32_t *offsets_, *table_;
  portable::Limits limits_;
  int32_t *least_, *greatest_;
};

}  // namespace octavo
