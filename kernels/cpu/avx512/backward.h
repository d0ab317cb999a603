// What the fused kernels of the backward pass have in common: see placement/cpu_fusions.h.
#pragma once

#include <atomic>

#include "kernels/cpu/avx512/vectors.h"
#include "kernels/portable/convolution.h"

namespace octavo {

enum BackwardInput {
  kDy,
  kMaskBits,
  kLayerInput,
  kInputQParams,
  kInt8Weights,
  kWeightScales,
  kContext,
  kShiftOfSums
};
enum BackwardOutput { kWeightSums, kDx, kDBias, kFaults };

inline ConvShape BackwardShapeOf(const KernelSpec& spec) {
  const auto window = spec.attributes.As<WindowAttrs>();
  return {WindowOf(spec.inputs[kLayerInput].shape, window),
          static_cast<int>(spec.inputs[kLayerInput].columns()),
          static_cast<int>(spec.inputs[kDy].columns()), window.groups};
}

// The kernel `accumulate`, a vector at a time. The caller holds the lock of those sums.
class WeightSums {
 public:
  explicit WeightSums(const Call& call) : sums_(call.Out<int64_t>(kWeightSums)) {
    const auto attrs = call.attrs<AccumulateAttrs>();
    faults_ = call.Out<int64_t>(kFaults) + attrs.index;
    limit_ = kFixedPointLimit / Widen(attrs.micro_batches);
    gain_ = GainOfShift(attrs.scaled ? call.In<float>(kShiftOfSums) : nullptr) * 0x1p40F;
  }

  int64_t* sums() const { return sums_; }

  OCTAVO_AVX512 void Add(int64_t place, __mmask16 mask, __m512 gradients) const {
    const __mmask16 fit =
        _mm512_mask_cmp_ps_mask(mask, _mm512_abs_ps(gradients), _mm512_set1_ps(limit_), _CMP_LT_OQ);
    if (fit != mask) [[unlikely]]
      ++std::atomic_ref(*faults_);
    const __m512 scaled = gradients * gain_;
    AddHalf(sums_ + place, static_cast<__mmask8>(fit), _mm512_castps512_ps256(scaled));
    AddHalf(sums_ + place + kWords / 2, static_cast<__mmask8>(fit >> 8),
            _mm512_extractf32x8_ps(scaled, 1));
  }

 private:
  OCTAVO_AVX512 static void AddHalf(int64_t* to, __mmask8 mask, __m256 scaled) {
    _mm512_mask_storeu_epi64(to, mask,
                             _mm512_maskz_loadu_epi64(mask, to) + _mm512_cvtps_epi64(scaled));
  }

  int64_t *sums_, *faults_;
  float limit_, gain_;
};

}  // namespace octavo
