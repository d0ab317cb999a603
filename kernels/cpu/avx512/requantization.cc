#include <algorithm>
#include <utility>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/vectors.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/portable/requantize.h"

namespace octavo {
namespace {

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

OCTAVO_AVX512 inline __m512i SumsAt(const portable::StoredAccumulators& source, int64_t at,
                                    __mmask16 mask) {
  __builtin_prefetch(source.accumulators + at + kAhead);
  return _mm512_maskz_loadu_epi32(mask, source.accumulators + at);
}

OCTAVO_AVX512 inline __m512i Rescaled(const uint8_t* quantized, __mmask16 mask,
                                      const Addend& addend) {
  const RoundingTwice rescale(_mm512_set1_epi32(addend.multiplier.mantissa),
                              _mm512_set1_epi32(addend.multiplier.exponent));
  const __m512i steps = _mm512_sub_epi32(
      _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, quantized)), _mm512_set1_epi32(addend.zero));
  return rescale(_mm512_slli_epi32(steps, kAddShift));
}

OCTAVO_AVX512 inline __m512i SumsAt(const portable::AddedValues& source, int64_t at,
                                    __mmask16 mask) {
  return _mm512_add_epi32(Rescaled(source.a + at, mask, source.addends[0]),
                          Rescaled(source.b + at, mask, source.addends[1]));
}

template <class Source, class Rescale>
OCTAVO_AVX512 void Requantize(CpuQueue& queue, const Call& call) {
  const int64_t rows = call.output(0).rows(), n = call.output(0).columns();
  const Source source(call);
  const int32_t *offsets = call.In<int32_t>(Source::kInputs),
                *table = call.In<int32_t>(Source::kInputs + 1);
  const portable::Limits limits = *call.In<portable::Limits>(Source::kInputs + 2);
  const __m512i zero = _mm512_set1_epi32(limits.zero), dead = _mm512_set1_epi32(limits.dead_sum);
  const __m512i low = _mm512_set1_epi32(limits.low - limits.zero),
                high = _mm512_set1_epi32(limits.high - limits.zero);
  uint8_t *quantized = call.Out<uint8_t>(0), *bits = call.Out<uint8_t>(1);
  auto *least = queue.Scratch<int32_t>(RoundUp(n, kWords)),
       *greatest = queue.Scratch<int32_t>(RoundUp(n, kWords));
  std::fill_n(least, RoundUp(n, kWords), INT32_MAX);
  std::fill_n(greatest, RoundUp(n, kWords), INT32_MIN);
  for (int64_t first = 0; first < rows; first += 8, bits += n) {
    for (int64_t c = 0; c < n; c += kWords) {
      const __mmask16 mask = First(n - c);
      const Rescale rescale(_mm512_maskz_loadu_epi32(mask, table + c),
                            _mm512_maskz_loadu_epi32(mask, table + n + c));
      const __m512i offset = _mm512_maskz_loadu_epi32(mask, offsets + c);
      __m512i min = _mm512_load_si512(least + c), max = _mm512_load_si512(greatest + c);
      __m128i passed = _mm_setzero_si128(), bit = _mm_set1_epi8(1);
      for (int64_t r = first; r < Min(rows, first + 8); ++r, bit = _mm_add_epi8(bit, bit)) {
        const __m512i accumulators = _mm512_add_epi32(SumsAt(source, r * n + c, mask), offset),
                      steps = rescale(accumulators);
        const __m512i kept = _mm512_min_epi32(_mm512_max_epi32(steps, low), high);
        _mm_mask_storeu_epi8(quantized + r * n + c, mask,
                             _mm512_cvtepi32_epi8(_mm512_add_epi32(kept, zero)));
        __builtin_prefetch(quantized + r * n + c + kAhead, 1);
        passed = _mm_mask_add_epi8(
            passed,
            _mm512_mask_cmpgt_epi32_mask(_mm512_cmpeq_epi32_mask(kept, steps), accumulators, dead),
            passed, bit);
        min = _mm512_min_epi32(min, accumulators);
        max = _mm512_max_epi32(max, accumulators);
      }
      _mm_mask_storeu_epi8(bits + c, mask, passed);
      _mm512_store_si512(least + c, min);
      _mm512_store_si512(greatest + c, max);
    }
  }
  const MultiplierTable units(table, n);
  const float from = call.attrs<ClampAttrs>().low, to = call.attrs<ClampAttrs>().high;
  for (int64_t c = 0; c < n; ++c) {
    call.Out<float>(2)[c] = Clamp(Widen(least[c]) * units.unit(c), from, to);
    call.Out<float>(2)[n + c] = Clamp(Widen(greatest[c]) * units.unit(c), from, to);
  }
}

OCTAVO_AVX512 void RequantizeGradient(CpuQueue& queue, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns(),
                width = RoundUp(n, 2 * kWords);
  const auto* dy = call.In<BFloat16>(0);
  const auto* bits = call.In<uint8_t>(1);
  auto* daccumulators = call.Out<BFloat16>(0);
  // Of each 32 columns, the even ones and then the odd ones.
  auto *totals = queue.Scratch<float>(width), *chunk = queue.Scratch<float>(width);
  std::fill_n(totals, width, 0);
  std::fill_n(chunk, width, 0);
  for (int64_t first = 0; first < rows; first += 8, bits += n) {
    for (int64_t c = 0; c < n; c += 2 * kWords) {
      const __mmask32 mask = First(n - c);
      const __m256i passed = _mm256_maskz_loadu_epi8(mask, bits + c);
      __m256i bit = _mm256_set1_epi8(1);
      __m512 even = _mm512_load_ps(chunk + c), odd = _mm512_load_ps(chunk + c + kWords);
      for (int64_t r = first; r < Min(rows, first + 8); ++r, bit = _mm256_add_epi8(bit, bit)) {
        const __m512i kept =
            _mm512_maskz_loadu_epi16(_mm256_test_epi8_mask(passed, bit), dy + r * n + c);
        __builtin_prefetch(dy + r * n + c + kAhead);
        __builtin_prefetch(daccumulators + r * n + c + kAhead, 1);
        _mm512_mask_storeu_epi16(daccumulators + r * n + c, mask, kept);
        even += _mm512_castsi512_ps(_mm512_slli_epi32(kept, 16));
        odd += _mm512_castsi512_ps(Odds(kept));
      }
      _mm512_store_ps(chunk + c, even);
      _mm512_store_ps(chunk + c + kWords, odd);
    }
    if ((first + 8) % kRowsSummedAtOnce != 0 && first + 8 < rows) continue;
    for (int64_t c = 0; c < width; ++c) totals[c] += std::exchange(chunk[c], 0.0F);
  }
  for (int64_t c = 0; c < n; ++c)
    call.Out<float>(1)[c] = totals[c - c % (2 * kWords) + c % 2 * kWords + c / 2 % kWords];
}

class Pass final : public Kernel {
 public:
  Pass(KernelSpec spec, void (*function)(CpuQueue&, const Call&))
      : spec_(std::move(spec)), function_(function) {}

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    function_(queue, {spec_, operands});
  }

 private:
  KernelSpec spec_;
  void (*function_)(CpuQueue&, const Call&);
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512Requantization(const KernelSpec& spec) {
  using portable::AddedValues, portable::StoredAccumulators;
  if (spec.name == "requantize")
    return std::make_unique<Pass>(spec, Requantize<StoredAccumulators, RoundingTwice>);
  if (spec.name == "requantize:float")
    return std::make_unique<Pass>(spec, Requantize<StoredAccumulators, InFloat>);
  if (spec.name == "add_accumulators+requantize")
    return std::make_unique<Pass>(spec, Requantize<AddedValues, RoundingTwice>);
  if (spec.name == "requantize_gradient" && spec.inputs[0].dtype == DType::kBFloat16)
    return std::make_unique<Pass>(spec, RequantizeGradient);
  return nullptr;
}

}  // namespace octavo
