// A convolution's forward pass, and in bf16 the gradient of its input.
#include <type_traits>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/product.h"

namespace octavo {
namespace {

template <class T, class Weight>
class Forward final : public Kernel {
 public:
  explicit Forward(const ConvShape& s) : s_(s), product_(s) {}

  void SetWeights(Queue& /*queue*/, Operands operands) override {
    product_.SetWeights(static_cast<const Weight*>(operands[1]));
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    using Output = std::conditional_t<sizeof(T) == 1, int32_t, BFloat16>;
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const T* x = product_.Prepared(
        queue, static_cast<const T*>(operands[0]),
        sizeof(T) == 1 ? Narrow<T>(static_cast<const QuantParams*>(operands[2])->zero) : T{});
    const int64_t pixels = s_.window.output_pixels();
    for (int64_t first = 0; first < pixels; first += Product<T>::kChunk)
      product_.Run(x, first, Min(Product<T>::kChunk, pixels - first),
                   static_cast<Output*>(operands.back()) + first * s_.outputs);
  }

 private:
  ConvShape s_;
  ForwardProduct<T> product_;
};

struct StoreAtPixels {
  OCTAVO_AVX512 void operator()(int64_t pixel, int64_t channel, __mmask16 mask,
                                __m512i sums) const {
    StoreAccumulators(dx + places[pixel] + channel, mask, sums);
  }
  BFloat16* dx;
  const int64_t* places;
};

class InputGradient final : public Kernel {
 public:
  explicit InputGradient(const ConvShape& s) : s_(s), all_(s) {}

  OCTAVO_AVX512 void SetWeights(Queue& /*queue*/, Operands operands) override {
    const int64_t size = s_.filter_size(), inputs = s_.inputs, outputs = s_.outputs;
    constexpr int64_t kFilters = 32;  // Read side by side.
    for (const auto& [from_dy, to_dx, product, taps] : all_.phases) {
      for (int64_t first = 0; first < outputs; first += kFilters) {
        for (int64_t run = 0; run < std::ssize(taps); ++run) {
          for (int64_t c = 0; c < inputs; c += kWords) {
            auto [to, step] = product.WeightsOf(c);
            to += (run * product.words() + first / 2) * step;
            const float* from = static_cast<const float*>(operands[1]) + taps[run] * inputs + c;
            const __mmask16 mask = First(inputs - c);
            for (int64_t o = first; o < Min(outputs, first + kFilters); o += 2, to += step) {
              *to = Interleave(ToBFloat16(_mm512_maskz_loadu_ps(mask, from + o * size)),
                               ToBFloat16(_mm512_maskz_loadu_ps(o + 1 < outputs ? mask : 0,
                                                                from + (o + 1) * size)));
            }
          }
        }
      }
    }
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    constexpr int64_t kChunk = Product<BFloat16>::kChunk;
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const auto* dy = static_cast<const BFloat16*>(operands[0]);
    if (all_.dy.window.padded() || s_.outputs % 2 != 0) dy = Padded(queue, all_.dy, dy, BFloat16{});
    int64_t places[kChunk];
    for (const auto& [from, to, product, taps] : all_.phases) {
      for (int64_t first = 0; first < to.size(); first += kChunk) {
        const int64_t count = Min(kChunk, to.size() - first);
        to.List(first, count, places);
        product.Run(dy, from, first, count,
                    StoreAtPixels{static_cast<BFloat16*>(operands[2]), places});
      }
    }
  }

 private:
  ConvShape s_;
  InputPhases<BFloat16> all_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512Products(ConvPass pass, const KernelSpec& spec) {
  const ConvShape shape = ConvShapeOf(pass, spec);
  if (pass == ConvPass::kAccumulators) return std::make_unique<Forward<uint8_t, int8_t>>(shape);
  if (pass == ConvPass::kForward) return std::make_unique<Forward<BFloat16, float>>(shape);
  return std::make_unique<InputGradient>(shape);
}

}  // namespace octavo
