// Operands that several tuned kernels and their definitions share. One that a kernel can do without
// is an empty tensor in a call, and null here.
#pragma once

#include "kernels/cuda/intrinsics.h"
#include "kernels/portable/convolution.h"
#include "kernels/portable/requantize.h"

namespace octavo::gpu {

// Input `back` from the end, where 1 is the last.
template <class T>
const T* InputFromEnd(const Call& call, size_t back) {
  const size_t i = call.spec.inputs.size() - back;
  return call.input(i).elements() > 0 ? call.In<T>(i) : nullptr;
}

template <class T>
T* OptionalOutput(const Call& call, size_t i) {
  return call.output(i).elements() > 0 ? call.Out<T>(i) : nullptr;
}

// ..., context -> ..., observed[micro-batches, 2]: the least and the greatest real value, and zero.
struct MinMaxSlots {
  explicit MinMaxSlots(const Call& call)
      : context(InputFromEnd<int64_t>(call, 1)),
        bits(OptionalOutput<uint32_t>(call, call.spec.outputs.size() - 1)) {}

  OCTAVO_DEVICE uint32_t* OfThisMicroBatch() const {
    return bits == nullptr ? nullptr : bits + 2 * context[kMicroBatchIndex];
  }

  const int64_t* context;
  uint32_t* bits;
};

// ..., offsets, multipliers, limits, context -> y, mask, observed
// Bit i % 8 of byte i / 8 of the mask says whether element i passes a gradient.
struct Requantization {
  explicit Requantization(const Call& call)
      : offsets(InputFromEnd<int32_t>(call, 4)),
        multipliers(InputFromEnd<int32_t>(call, 3)),
        limits(InputFromEnd<portable::Limits>(call, 2)),
        y(call.Out<uint8_t>(0)),
        mask(OptionalOutput<uint8_t>(call, 1)),
        observed(call),
        channels(static_cast<int>(call.output(0).columns())),
        low(call.attrs<ClampAttrs>().low),
        high(call.attrs<ClampAttrs>().high),
        in_float(call.attrs<RoundingAttrs>().to_even) {}

  const int32_t *offsets, *multipliers;
  const portable::Limits* limits;
  uint8_t *y, *mask;
  MinMaxSlots observed;
  int channels;
  float low, high;
  bool in_float;
};

// ..., addend, mask, branch mask -> dx, branch dx
// The second output is dx under one more mask, for a layer that feeds an addition.
template <class T>
struct GradientOperands {
  explicit GradientOperands(const Call& call)
      : addend(InputFromEnd<T>(call, 3)),
        mask(InputFromEnd<uint8_t>(call, 2)),
        branch_mask(InputFromEnd<uint8_t>(call, 1)),
        dx(call.Out<T>(0)),
        branch_dx(OptionalOutput<T>(call, 1)),
        channels(static_cast<int>(call.output(0).columns())) {}

  const T* addend;
  const uint8_t *mask, *branch_mask;
  T *dx, *branch_dx;
  int channels;
};

// dy, x, qparams, any shift of the first -> fixed-point sums of the weights' gradient and of the
// bias's, faults Each of `parts` partial sums is rounded to fixed point and added on its own. Those
// additions are exact, so blocks and streams may make them in any order.
struct WeightGradientOperands {
  WeightGradientOperands(const Call& call, int64_t parts)
      : shape(ConvShapeOf(ConvPass::kWeightGradient, call.spec)),
        dy(call.In<BFloat16>(0)),
        x(call.In<uint8_t>(1)),
        qparams(call.In<QuantParams>(2)),
        shift(call.attrs<AccumulateAttrs>().scaled ? call.In<float>(3) : nullptr),
        weight_sums(call.Out<int64_t>(0)),
        bias_sums(OptionalOutput<int64_t>(call, 1)),
        faults(call.Out<int64_t>(2) + call.attrs<AccumulateAttrs>().index),
        filters(static_cast<int>(call.output(0).shape[0])),
        weights_in_tap(static_cast<int>(call.output(0).elements() / filters / shape.window.taps())),
        limit(kFixedPointLimit / Widen(call.attrs<AccumulateAttrs>().micro_batches) /
              Widen(parts)) {}

  OCTAVO_DEVICE void Add(int64_t* sum, float part, float gain = 1) const {
    if (fabsf(part) < limit) return AtomicAdd(sum, llrintf(part * gain * 0x1p40F));
    AtomicAdd(faults, 1);
  }

  ConvShape shape;  // Its channels include those that only align dy and x.
  const BFloat16* dy;
  const uint8_t* x;
  const QuantParams* qparams;
  const float* shift;
  int64_t *weight_sums, *bias_sums, *faults;
  int filters, weights_in_tap;
  float limit;
};

// x[N, H, W, C], qparams -> y[N, H, W', C']. Pixel i of a line of y holds `span` bytes of x's line,
// from i * stride - before on. All else is the zero point.
struct UnfoldOperands {
  explicit UnfoldOperands(const Call& call)
      : x(call.In<uint8_t>(0)),
        qparams(call.In<QuantParams>(1)),
        y(call.Out<uint8_t>(0)),
        span(call.attrs<UnfoldAttrs>().span),
        stride(call.attrs<UnfoldAttrs>().stride),
        before(call.attrs<UnfoldAttrs>().before),
        lines(call.attrs<UnfoldAttrs>().lines),
        line_bytes(static_cast<int>(call.input(0).elements() / lines)),
        width(static_cast<int>(call.output(0).rows() / lines)),
        channels(static_cast<int>(call.output(0).columns())) {}

  const uint8_t* x;
  const QuantParams* qparams;
  uint8_t* y;
  int span, stride, before, lines, line_bytes, width, channels;
};

// pixels, mean, deviation, qparams, context -> y, observed. Mean and deviation repeat along the
// pixels.
struct PixelOperands {
  explicit PixelOperands(const Call& call)
      : pixels(call.In<uint8_t>(0)),
        mean(call.In<float>(1)),
        deviation(call.In<float>(2)),
        qparams(call.In<QuantParams>(3)),
        y(call.Out<uint8_t>(0)),
        observed(call),
        count(static_cast<int>(call.input(0).elements())),
        period(static_cast<int>(call.input(1).elements())),
        ties_to_even(call.attrs<RoundingAttrs>().to_even) {}

  OCTAVO_DEVICE float Normalized(uint32_t pixel, int phase) const {
    return (Widen(pixel) / 255 - mean[phase]) / deviation[phase];
  }
  OCTAVO_DEVICE int32_t Quantized(float x, QuantParams on) const {
    return ties_to_even ? QuantizeTiesToEven(x, on) : Quantize(x, on);
  }

  const uint8_t* pixels;
  const float *mean, *deviation;
  const QuantParams* qparams;
  uint8_t* y;
  MinMaxSlots observed;
  int count, period;
  bool ties_to_even;
};

}  // namespace octavo::gpu
