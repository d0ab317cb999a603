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

  OCTAVO_AVX512 __m512i operator()(__m512i accumulators) const {
    const __m512i shifted = _mm512_sllv_epi32(accumulators, left_),
                  nudge = _mm512_set1_epi64(1 << 30), zero = _mm512_setzero_si512();
    const __m512i even = _mm512_mul_epi32(shifted, even_) + nudge,
                  odd = _mm512_mul_epi32(_mm512_srli_epi64(shifted, 32), odd_) + nudge;
    const __m512i high =
        _mm512_mask_mov_epi32(_mm512_srli_epi64(even, 31), 0xAAAA, _mm512_slli_epi64(odd, 1));
    const __m512i size = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(high), half_), right_);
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

  OCTAVO_AVX512 __m512i operator()(__m512i accumulators) const {
    const __m512 most = _mm512_set1_ps(0x1p20F);
    return _mm512_cvtps_epi32(
        _mm512_min_ps(_mm512_max_ps(_mm512_cvtepi32_ps(accumulators) * factors_, -most), most));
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
    const int64_t n = n_;
    const __m512i zero = _mm512_set1_epi32(limits_.zero),
                  dead = _mm512_set1_epi32(limits_.dead_sum);
    const __m512i low = _mm512_set1_epi32(limits_.low - limits_.zero),
                  high = _mm512_set1_epi32(limits_.high - limits_.zero);
    uint8_t *quantized = call_.Out<uint8_t>(0) + begin * n,
            *bits = call_.Out<uint8_t>(1) + begin / 8 * n;
    for (int64_t first = 0; first < rows; first += 8, bits += n) {
      for (int64_t c = 0; c < n; c += kWords) {
        const __mmask16 mask = First(n - c);
        const Rescale rescale(_mm512_maskz_loadu_epi32(mask, table_ + c),
                              _mm512_maskz_loadu_epi32(mask, table_ + n + c));
        const __m512i offset = _mm512_maskz_loadu_epi32(mask, offsets_ + c);
        __m512i min = _mm512_load_si512(least_ + c), max = _mm512_load_si512(greatest_ + c);
        __m128i passed = _mm_setzero_si128(), bit = _mm_set1_epi8(1);
        for (int64_t r = first; r < Min(rows, first + 8); ++r, bit = _mm_add_epi8(bit, bit)) {
          const __m512i accumulators = _mm512_add_epi32(sums_at(r * n + c, mask), offset),
                        steps = rescale(accumulators);
          const __m512i kept = _mm512_min_epi32(_mm512_max_epi32(steps, low), high);
          _mm_mask_storeu_epi8(quantized + r * n + c, mask,
                               _mm512_cvtepi32_epi8(_mm512_add_epi32(kept, zero)));
          __builtin_prefetch(quantized + r * n + c + kAhead, 1);
          passed = _mm_mask_add_epi8(passed,
                                     _mm512_mask_cmpgt_epi32_mask(
                                         _mm512_cmpeq_epi32_mask(kept, steps), accumulators, dead),
                                     passed, bit);
          min = _mm512_min_epi32(min, accumulators);
          max = _mm512_max_epi32(max, accumulators);
        }
        _mm_mask_storeu_epi8(bits + c, mask, passed);
        _mm512_store_si512(least_ + c, min);
        _mm512_store_si512(greatest_ + c, max);
      }
    }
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
  const Call& call_;
  int64_t n_;
  const int32_t *offsets_, *table_;
  portable::Limits limits_;
  int32_t *least_, *greatest_;
};

}  // namespace octavo
