// Kernels that treat each element, or each channel, alike. T is an activation's type.
#pragma once

#include "base/random.h"
#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"

namespace octavo::portable {

// x -> y
template <class From, class To, class L>
void Cast(L& launch, const Call& call) {
  const From* x = call.In<From>(0);
  To* y = call.Out<To>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = Narrow<To>(Widen(x[i])); });
}

// pixels, mean, deviation -> y. The last two repeat along the pixels.
template <class L>
void Normalize(L& launch, const Call& call) {
  const uint8_t* x = call.In<uint8_t>(0);
  const float *mean = call.In<float>(1), *deviation = call.In<float>(2);
  float* y = call.Out<float>(0);
  const int64_t n = call.input(1).elements();
  launch.Map(call.input(0).elements() / n, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = (Widen(x[r * n + c]) / 255 - mean[c]) / deviation[c];
  });
}

// x -> y, held between the attributes `low` and `high`. NaN passes, so that it is noticed.
template <class T, class L>
void ClampValues(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  const float low = call.attrs<ClampAttrs>().low, high = call.attrs<ClampAttrs>().high;
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = Narrow<T>(Min(Max(Widen(x[i]), low), high));
  });
}

// dy, y -> dx
template <class T, class L>
void ClampGradient(L& launch, const Call& call) {
  const T *dy = call.In<T>(0), *y = call.In<T>(1);
  T* dx = call.Out<T>(0);
  const float low = call.attrs<ClampAttrs>().low, high = call.attrs<ClampAttrs>().high;
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const T gradient = dy[i];
    dx[i] = Widen(y[i]) > low && Widen(y[i]) < high ? gradient : T{};
  });
}

// a, b -> y
template <class T, class L>
void Add(L& launch, const Call& call) {
  const T *a = call.In<T>(0), *b = call.In<T>(1);
  T* y = call.Out<T>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = Narrow<T>(Widen(a[i]) + Widen(b[i]));
  });
}

// a, b -> y
template <class T, class L>
void Multiply(L& launch, const Call& call) {
  const T *a = call.In<T>(0), *b = call.In<T>(1);
  T* y = call.Out<T>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = Narrow<T>(Widen(a[i]) * Widen(b[i]));
  });
}

// quantized values of a, quantized values of b, their qparams -> the int32 products of their steps
// from zero
template <class T, class L>
void QuantizedMultiply(L& launch, const Call& call) {
  const T *a = call.In<T>(0), *b = call.In<T>(1);
  const QuantParams *of_a = call.In<QuantParams>(2), *of_b = call.In<QuantParams>(3);
  int32_t* y = call.Out<int32_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = (a[i] - static_cast<int32_t>(of_a->zero)) * (b[i] - static_cast<int32_t>(of_b->zero));
  });
}

// x, bias[C] -> y
template <class T, class L>
void Bias(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const float* bias = call.In<float>(1);
  T* y = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = Narrow<T>(Widen(x[r * n + c]) + bias[c]);
  });
}

// x -> sums[C], where x is any whole number of rows of C.
template <class T, class L>
void ColumnSums(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  float* accumulators = call.Out<float>(0);
  const int64_t n = call.output(0).elements();
  launch.ReduceColumns(
      call.input(0).elements() / n, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<float>{Widen(x[r * n + c])}; },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) { accumulators[c] = total.first; });
}

// Copies `count` columns of each row, between matrices of the given widths.
template <class T, class L>
void CopyColumns(L& launch, int64_t rows, int64_t count, const T* from, int64_t from_width, T* to,
                 int64_t to_width) {
  launch.Map(rows, count, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    to[r * to_width + c] = from[r * from_width + c];
  });
}

// x... -> y, joined along the last axis.
template <class T, class L>
void Concat(L& launch, const Call& call) {
  T* y = call.Out<T>(0);
  for (size_t i = 0; i < call.spec.inputs.size(); ++i) {
    const int64_t n = call.input(i).columns();
    CopyColumns(launch, call.input(i).rows(), n, call.In<T>(i), n, y, call.output(0).columns());
    y += n;
  }
}

// x -> y, the columns from the attribute `begin` on.
template <class T, class L>
void Slice(L& launch, const Call& call) {
  const int64_t n = call.output(0).columns();
  CopyColumns(launch, call.input(0).rows(), n, call.In<T>(0) + call.attrs<ColumnAttrs>().begin,
              call.input(0).columns(), call.Out<T>(0), n);
}

// dy -> dx, with zeros in the columns that Slice has left out.
template <class T, class L>
void SliceGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  T* dx = call.Out<T>(0);
  const int64_t n = call.output(0).columns(), count = call.input(0).columns();
  launch.Map(1, call.output(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { dx[i] = T{}; });
  CopyColumns(launch, call.input(0).rows(), count, dy, count, dx + call.attrs<ColumnAttrs>().begin,
              n);
}

// Which values dropout keeps: a function of the seed, the layer and the sample's position.
struct DropoutMask {
  explicit DropoutMask(const Call& call)
      : context(call.In<int64_t>(1)),
        stream(call.attrs<DropoutAttrs>().stream),
        rate(Widen(call.attrs<DropoutAttrs>().rate)) {}

  OCTAVO_PORTABLE bool Keeps(int64_t sample, int64_t i) const {
    const Random layer = Random(context[kSeed], RandomUse::kDropout).Fork(stream);
    return layer.Fork(context[kFirstPosition] + sample).Uniform(i) >= rate;
  }

  const int64_t* context;
  int stream;
  float rate;
};

// x, context -> y
template <class T, class L>
void Dropout(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  const DropoutMask mask(call);
  const float gain = 1 / (1 - mask.rate);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).elements() / samples;
  launch.Map(samples, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = Narrow<T>(Widen(x[r * n + c]) * (mask.Keeps(r, c) ? gain : 0.0F));
  });
}

// quantized values, context, qparams -> quantized values. The gain is in the output's qparams: see
// DropoutQParams.
template <class T, class L>
void QuantizedDropout(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const QuantParams* qparams = call.In<QuantParams>(2);
  T* y = call.Out<T>(0);
  const DropoutMask mask(call);
  const int64_t samples = call.input(0).shape[0], n = call.input(0).elements() / samples;
  launch.Map(samples, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = mask.Keeps(r, c) ? x[r * n + c] : static_cast<T>(qparams->zero);
  });
}

// qparams -> qparams
template <class L>
void DropoutQParams(L& launch, const Call& call) {
  const QuantParams* in = call.In<QuantParams>(0);
  QuantParams* out = call.Out<QuantParams>(0);
  const float kept = 1 - Widen(call.attrs<DropoutAttrs>().rate);
  launch.Once([=] OCTAVO_PORTABLE() { *out = {in->scale / kept, in->zero}; });
}

template <class T, class L>
void AddPointwiseKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("clamp", ClampValues<T, L>);
  table.template Add<T>("clamp_gradient", ClampGradient<T, L>);
  table.template Add<T>("add", Add<T, L>);
  table.template Add<T>("mul", Multiply<T, L>);
  table.template Add<T>("bias", Bias<T, L>);
  table.template Add<T>("column_sums", ColumnSums<T, L>);
  table.template Add<T>("concat", Concat<T, L>);
  table.template Add<T>("slice", Slice<T, L>);
  table.template Add<T>("slice_gradient", SliceGradient<T, L>);
  table.template Add<T>("dropout", Dropout<T, L>);
}

template <class T, class L>
void AddQuantizedPointwiseKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("mul_accumulators", QuantizedMultiply<T, L>);
  table.template Add<T>("concat", Concat<T, L>);
  table.template Add<T>("slice", Slice<T, L>);
  table.template Add<T>("dropout", QuantizedDropout<T, L>);
}

template <class L>
void AddPointwiseKernels(KernelTable<L>& table) {
  AddPointwiseKernelsFor<float>(table);
  AddPointwiseKernelsFor<BFloat16>(table);
  table.template Add<float>("cast", Cast<float, BFloat16, L>);
  table.template Add<BFloat16>("cast", Cast<BFloat16, float, L>);
  table.template Add<uint8_t>("normalize", Normalize<L>);
  AddQuantizedPointwiseKernelsFor<uint8_t>(table);
  AddQuantizedPointwiseKernelsFor<int16_t>(table);
  table.template Add<float>("dropout_qparams", DropoutQParams<L>);
}

inline Signatures PointwiseSignatures() {
  return {{"cast", "Float x", "Float y[=]"},
          {"normalize", "U8 pixels, F32 mean, F32 deviation", "F32 y[=]"},
          {"clamp", "Float x", "Same y[=]", AttributeNames<ClampAttrs>()},
          {"clamp_gradient", "Float dy, Same y[=]", "Same dx[=]", AttributeNames<ClampAttrs>()},
          {"add mul", "Float a, Same b[=]", "Same y[=]"},
          {"mul_accumulators", "U8|I16 a, Same b[=], F32 qparams_of_a[2], F32 qparams_of_b[2]",
           "I32 accumulators[=]"},
          {"bias", "Float x, F32 bias[C]", "Same y[=]"},
          {"column_sums", "Float x", "F32 totals"},
          {"concat", "Float|U8|I16 x...", "Same y"},
          {"slice", "Float|U8|I16 x", "Same y", AttributeNames<ColumnAttrs>()},
          {"slice_gradient", "Float dy", "Same dx", AttributeNames<ColumnAttrs>()},
          {"dropout", "Float x, I64 context", "Same y[=]", AttributeNames<DropoutAttrs>()},
          {"dropout", "U8|I16 x, I64 context, F32 qparams[2]", "Same y[=]",
           AttributeNames<DropoutAttrs>()},
          {"dropout_qparams", "F32 qparams[2]", "F32 widened[2]", AttributeNames<DropoutAttrs>()}};
}

}  // namespace octavo::portable
