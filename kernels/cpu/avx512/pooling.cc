#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/geometry.h"
#include "kernels/cpu/avx512/vectors.h"

namespace octavo {
namespace {

// The largest so far of a vector of channels. `Take` says where its values are larger.
template <class T>
struct Largest {
  static constexpr int64_t kChannels = kWords;
  OCTAVO_AVX512 Largest() : best(_mm512_set1_ps(-kInfinity)) {}
  OCTAVO_AVX512 __mmask32 Take(const T* from, __mmask32 mask) {
    const __m512 x = LoadFloats(from, static_cast<__mmask16>(mask)), before = best;
    best = _mm512_max_ps(x, before);
    return _mm512_cmp_ps_mask(x, before, _CMP_GT_OQ);
  }
  OCTAVO_AVX512 void Store(T* to, __mmask32 mask) const {
    StoreFloats(to, static_cast<__mmask16>(mask), best);
  }
  __m512 best;
};

template <>
struct Largest<uint8_t> {
  static constexpr int64_t kChannels = 2 * kWords;
  OCTAVO_AVX512 Largest() : best(_mm512_set1_epi16(-1)) {}
  OCTAVO_AVX512 __mmask32 Take(const uint8_t* from, __mmask32 mask) {
    const __m512i x = _mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8(mask, from)), before = best;
    best = _mm512_max_epi16(x, before);
    return _mm512_cmpgt_epi16_mask(x, before);
  }
  OCTAVO_AVX512 void Store(uint8_t* to, __mmask32 mask) const {
    _mm256_mask_storeu_epi8(to, mask, _mm512_cvtepi16_epi8(best));
  }
  __m512i best;
};

template <class T>
class MaxPool final : public Kernel {
 public:
  MaxPool(const Window& window, int64_t channels)
      : images_(window.batch), channels_(channels), links_(Links::Under(window)) {}

  OCTAVO_AVX512 void Launch(Queue& /*queue*/, Operands operands) const override {
    const T* image = static_cast<const T*>(operands[0]);
    T* y = static_cast<T*>(operands[1]);
    auto* winners = static_cast<int16_t*>(operands[2]);
    const int64_t n = channels_;
    for (int i = 0; i < images_; ++i, image += links_.linked_pixels * n) {
      for (const auto& row : links_.rows) {
        for (const auto& column : links_.columns) {
          for (int64_t c = 0; c < n; c += Largest<T>::kChannels) {
            const __mmask32 mask = First(Min(n - c, Largest<T>::kChannels));
            Largest<T> largest;
            __m512i winner = _mm512_setzero_si512();
            for (const Links::Link& a : row) {
              for (const Links::Link& b : column)
                winner = _mm512_mask_set1_epi16(
                    winner, largest.Take(image + (a.pixel + b.pixel) * n + c, mask),
                    static_cast<int16_t>(a.tap + b.tap));
            }
            largest.Store(y + c, mask);
            _mm512_mask_storeu_epi16(winners + c, mask, winner);
          }
          y += n;
          winners += n;
        }
      }
    }
  }

 private:
  int images_;
  int64_t channels_;
  Links links_;
};

class MaxPoolGradient final : public Kernel {
 public:
  MaxPoolGradient(const Window& window, int64_t channels)
      : images_(window.batch), channels_(channels), links_(Links::Over(window)) {}

  OCTAVO_AVX512 void Launch(Queue& /*queue*/, Operands operands) const override {
    const auto* dy = static_cast<const BFloat16*>(operands[0]);
    const auto* winners = static_cast<const int16_t*>(operands[1]);
    auto* dx = static_cast<BFloat16*>(operands[2]);
    const int64_t n = channels_;
    for (int64_t image = 0; image < images_; ++image) {
      for (const auto& row : links_.rows) {
        for (const auto& column : links_.columns) {
          for (int64_t c = 0; c < n; c += 2 * kWords) {
            const __mmask32 mask = First(n - c);
            __m512 even = _mm512_setzero_ps(), odd = even;
            for (const Links::Link& a : row) {
              for (const Links::Link& b : column) {
                const int64_t at = (image * links_.linked_pixels + a.pixel + b.pixel) * n + c;
                const __m512i won = _mm512_maskz_mov_epi16(
                    _mm512_cmpeq_epi16_mask(_mm512_maskz_loadu_epi16(mask, winners + at),
                                            _mm512_set1_epi16(static_cast<int16_t>(a.tap + b.tap))),
                    _mm512_maskz_loadu_epi16(mask, dy + at));
                even += _mm512_castsi512_ps(_mm512_slli_epi32(won, 16));
                odd += _mm512_castsi512_ps(Odds(won));
              }
            }
            _mm512_mask_storeu_epi16(dx + c, mask, Interleave(ToBFloat16(even), ToBFloat16(odd)));
          }
          dx += n;
        }
      }
    }
  }

 private:
  int images_;
  int64_t channels_;
  Links links_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512Pooling(const KernelSpec& spec) {
  const TensorType& first = spec.inputs[0];
  if (spec.name == "max_pool_gradient" && first.dtype == DType::kBFloat16) {
    return std::make_unique<MaxPoolGradient>(
        WindowOf(spec.outputs[0].shape, spec.attributes.As<WindowAttrs>()), first.columns());
  }
  if (spec.name != "max_pool" || first.dtype == DType::kFloat32 || first.dtype == DType::kInt16)
    return nullptr;
  const Window window = WindowOf(first.shape, spec.attributes.As<WindowAttrs>());
  if (first.dtype == DType::kUint8)
    return std::make_unique<MaxPool<uint8_t>>(window, first.columns());
  return std::make_unique<MaxPool<BFloat16>>(window, first.columns());
}

}  // namespace octavo
