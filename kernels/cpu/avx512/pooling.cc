#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/geometry.h"
#include "kernels/cpu/avx512/vectors.h"

namespace octavo {
namespace {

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
          for (int64_t c = 0; c < n; c += kWords) {
            const __mmask16 mask = First(n - c);
            __m512 best = _mm512_set1_ps(-kInfinity);
            __m256i winner = _mm256_setzero_si256();
            for (const Links::Link& a : row) {
              for (const Links::Link& b : column) {
                const __m512 x = LoadFloats(image + (a.pixel + b.pixel) * n + c, mask);
                winner = _mm256_mask_set1_epi16(winner, _mm512_cmp_ps_mask(x, best, _CMP_GT_OQ),
                                                static_cast<int16_t>(a.tap + b.tap));
                best = _mm512_max_ps(x, best);
              }
            }
            StoreFloats(y + c, mask, best);
            _mm256_mask_storeu_epi16(winners + c, mask, winner);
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
          for (int64_t c = 0; c < n; c += kWords) {
            const __mmask16 mask = First(n - c);
            __m512 sum = _mm512_setzero_ps();
            for (const Links::Link& a : row) {
              for (const Links::Link& b : column) {
                const int64_t at = (image * links_.linked_pixels + a.pixel + b.pixel) * n + c;
                const __mmask16 won =
                    _mm256_cmpeq_epi16_mask(_mm256_maskz_loadu_epi16(mask, winners + at),
                                            _mm256_set1_epi16(static_cast<int16_t>(a.tap + b.tap)));
                sum = _mm512_mask_add_ps(sum, won, sum, LoadFloats(dy + at, mask));
              }
            }
            StoreFloats(dx + c, mask, sum);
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
