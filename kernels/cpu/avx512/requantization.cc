#include <algorithm>
#include <utility>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/requantizer.h"
#include "kernels/cpu/isa.h"

namespace octavo {
namespace {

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
  return rescale.Round(rescale.Multiply(_mm512_slli_epi32(steps, kAddShift)));
}

OCTAVO_AVX512 inline __m512i SumsAt(const portable::AddedValues& source, int64_t at,
                                    __mmask16 mask) {
  return _mm512_add_epi32(Rescaled(source.a + at, mask, source.addends[0]),
                          Rescaled(source.b + at, mask, source.addends[1]));
}

template <class Source>
struct SumsOf {
  OCTAVO_AVX512 __m512i operator()(int64_t at, __mmask16 mask) const {
    return SumsAt(source, at, mask);
  }
  Source source;
};

template <class Source, class Rescale>
void Requantize(CpuQueue& queue, const Call& call) {
  const Requantizer<Rescale> requantizer(queue, call);
  requantizer.Rows(0, call.output(0).rows(), SumsOf<Source>{Source(call)});
  requantizer.Finish();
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
  if (spec.name == "requantize_gradient" && ThisCpu().bf16 &&
      spec.inputs[0].dtype == DType::kBFloat16)
    return std::make_unique<Pass>(spec, RequantizeGradient);
  return nullptr;
}

}  // namespace octavo
