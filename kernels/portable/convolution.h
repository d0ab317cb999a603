// The definition of convolutions and matrix products, an output at a time. It is the reference for
// the fast versions and stands in where there is none. A dense layer is a convolution of one pixel.
#pragma once

#include <type_traits>

#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"
#include "kernels/portable/window.h"

namespace octavo {

enum class ConvPass {
  kForward,         // "conv": x, w -> y. w is float32, and is rounded to x's type.
  kInputGradient,   // "conv_input_gradient": dy, w -> dx. Likewise.
  kWeightGradient,  // "conv_weight_gradient": dy, x -> dw, in float32.
  kAccumulators,  // "conv_accumulators": quantized values, quantized weights, qparams -> the int32
                  // sums of their products, with the zero point as padding.
};

struct ConvShape {
  Window window;
  int inputs, outputs, groups;  // Channels in all.

  bool depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
  OCTAVO_PORTABLE int group_inputs() const { return inputs / groups; }
  OCTAVO_PORTABLE int group_outputs() const { return outputs / groups; }
  OCTAVO_PORTABLE int64_t filter_size() const { return int64_t{window.taps()} * group_inputs(); }
  // The first input channel that `output` reads.
  OCTAVO_PORTABLE int FirstInput(int64_t output) const {
    return static_cast<int>(output / group_outputs()) * group_inputs();
  }
};

inline ConvShape ConvShapeOf(ConvPass pass, const KernelSpec& spec) {
  const bool forward = pass == ConvPass::kForward || pass == ConvPass::kAccumulators;
  const TensorType& y = forward ? spec.outputs[0] : spec.inputs[0];
  const TensorType& x = forward                            ? spec.inputs[0]
                        : pass == ConvPass::kInputGradient ? spec.outputs[0]
                                                           : spec.inputs[1];
  return {WindowOf(x.shape, spec.attributes.As<WindowAttrs>()), static_cast<int>(x.columns()),
          static_cast<int>(y.columns()), spec.attributes.As<WindowAttrs>().groups};
}

namespace portable {

// Each of these gives element `index` of its pass's output.

template <class T>
struct ConvForward {
  using Output = T;
  explicit ConvForward(const Call& call)
      : s(ConvShapeOf(ConvPass::kForward, call.spec)), x(call.In<T>(0)), w(call.In<float>(1)) {}

  OCTAVO_PORTABLE T operator()(int64_t index) const {
    const int64_t o = index % s.outputs, n = s.group_inputs();
    float sum = 0;
    s.window.ForEachUnder(s.window.OutputPixel(index / s.outputs), [&](int64_t pixel, int tap) {
      const T* values = x + pixel * s.inputs + s.FirstInput(o);
      const float* weights = w + o * s.filter_size() + tap * n;
      for (int i = 0; i < n; ++i) sum += Widen(values[i]) * Widen(Narrow<T>(weights[i]));
    });
    return Narrow<T>(sum);
  }

  ConvShape s;
  const T* x;
  const float* w;
};

template <class T>
struct ConvInputGradient {
  using Output = T;
  explicit ConvInputGradient(const Call& call)
      : s(ConvShapeOf(ConvPass::kInputGradient, call.spec)),
        dy(call.In<T>(0)),
        w(call.In<float>(1)) {}

  OCTAVO_PORTABLE T operator()(int64_t index) const {
    const int64_t channel = index % s.inputs, n = s.group_inputs();
    const int64_t first = channel / n * s.group_outputs();
    float sum = 0;
    s.window.ForEachOver(s.window.InputPixel(index / s.inputs), [&](int64_t pixel, int tap) {
      for (int64_t o = first; o < first + s.group_outputs(); ++o) {
        const float weight = w[o * s.filter_size() + tap * n + channel % n];
        sum += Widen(dy[pixel * s.outputs + o]) * Widen(Narrow<T>(weight));
      }
    });
    return Narrow<T>(sum);
  }

  ConvShape s;
  const T* dy;
  const float* w;
};

template <class T>
struct ConvWeightGradient {
  using Output = float;
  explicit ConvWeightGradient(const Call& call)
      : s(ConvShapeOf(ConvPass::kWeightGradient, call.spec)), dy(call.In<T>(0)), x(call.In<T>(1)) {}

  OCTAVO_PORTABLE float operator()(int64_t index) const {
    const WindowAxis &down = s.window.y, &across = s.window.x;
    const int64_t o = index / s.filter_size(), channel = s.FirstInput(o) + index % s.group_inputs();
    const auto tap = static_cast<int>(index % s.filter_size() / s.group_inputs());
    float sum = 0;
    for (int64_t row = 0; row < int64_t{s.window.batch} * down.out; ++row) {
      const int y = down.Source(static_cast<int>(row % down.out), tap / across.kernel);
      if (!down.Inside(y)) continue;
      const T* line = x + (row / down.out * down.in + y) * across.in * s.inputs + channel;
      for (int column = 0; column < across.out; ++column) {
        const int at = across.Source(column, tap % across.kernel);
        if (!across.Inside(at)) continue;
        sum += Widen(dy[(row * across.out + column) * s.outputs + o]) *
               Widen(line[int64_t{at} * s.inputs]);
      }
    }
    return sum;
  }

  ConvShape s;
  const T *dy, *x;
};

struct ConvAccumulators {
  using Output = int32_t;
  explicit ConvAccumulators(const Call& call)
      : s(ConvShapeOf(ConvPass::kAccumulators, call.spec)),
        x(call.In<uint8_t>(0)),
        w(call.In<int8_t>(1)),
        qparams(call.In<QuantParams>(2)) {}

  OCTAVO_PORTABLE int32_t operator()(int64_t index) const {
    const int64_t o = index % s.outputs, n = s.group_inputs();
    const int8_t* filter = w + o * s.filter_size();
    const auto zero = static_cast<int32_t>(qparams->zero);
    int64_t sum = 0;
    for (int64_t i = 0; i < s.filter_size(); ++i) sum += int64_t{filter[i]} * zero;
    s.window.ForEachUnder(s.window.OutputPixel(index / s.outputs), [&](int64_t pixel, int tap) {
      const uint8_t* quantized = x + pixel * s.inputs + s.FirstInput(o);
      for (int i = 0; i < n; ++i) sum += int64_t{filter[tap * n + i]} * (quantized[i] - zero);
    });
    return static_cast<int32_t>(sum);
  }

  ConvShape s;
  const uint8_t* x;
  const int8_t* w;
  const QuantParams* qparams;
};

template <class Definition, class L>
void Convolve(L& launch, const Call& call) {
  const Definition definition(call);
  auto* out = call.Out<typename Definition::Output>(0);
  launch.Map(call.output(0).elements(), 1,
             [=] OCTAVO_PORTABLE(int64_t i, int64_t) { out[i] = definition(i); });
}

template <class T, class L>
void AddConvolutionKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("conv", Convolve<ConvForward<T>, L>);
  table.template Add<T>("conv_input_gradient", Convolve<ConvInputGradient<T>, L>);
  table.template Add<T>("conv_weight_gradient", Convolve<ConvWeightGradient<T>, L>);
}

template <class L>
void AddConvolutionKernels(KernelTable<L>& table) {
  AddConvolutionKernelsFor<float>(table);
  AddConvolutionKernelsFor<BFloat16>(table);
  table.template Add<uint8_t>("conv_accumulators", Convolve<ConvAccumulators, L>);
}

inline Signatures ConvolutionSignatures() {
  return {
      {"conv", "Float x, F32 weights", "Same y", AttributeNames<WindowAttrs>()},
      {"conv_input_gradient", "Float dy, F32 weights", "Same dx", AttributeNames<WindowAttrs>()},
      {"conv_weight_gradient", "Float dy, Same x", "F32 dweights", AttributeNames<WindowAttrs>()},
      {"conv_accumulators", "U8 x, I8 weights, F32 qparams[2]", "I32 accumulators",
       AttributeNames<WindowAttrs>()}};
}

}  // namespace portable
}  // namespace octavo
