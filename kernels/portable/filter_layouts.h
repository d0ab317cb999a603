// Filters and gradients in the layouts that the GPU's tuned kernels read.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// x -> y, with as many rows, each filled up with zeros. The output sets the number of rows.
template <class T, class L>
void PadRows(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  const int64_t rows = call.output(0).rows(), padded = call.output(0).columns(),
                n = call.input(0).elements() / rows;
  launch.Map(rows, padded, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * padded + c] = c < n ? x[r * n + c] : T{};
  });
}

// Quantized weights[O, taps, C], scales[O] -> weights[C, taps, O'], filled up with zeros: as they
// are in int8, or dequantized in bf16.
template <class To, class L>
void TransposeFiltersTo(L& launch, const Call& call) {
  const int8_t* w = call.In<int8_t>(0);
  const float* scales = call.In<float>(1);
  To* y = call.Out<To>(0);
  const Shape& out = call.output(0).shape;
  const auto filters = static_cast<int>(call.input(0).shape[0]), inputs = static_cast<int>(out[0]),
             taps = static_cast<int>(out[1]), padded = static_cast<int>(out[2]);
  launch.Map(int64_t{inputs} * taps, padded, [=] OCTAVO_PORTABLE(int64_t r, int64_t o) {
    const int c = static_cast<int>(r) / taps, tap = static_cast<int>(r) % taps;
    const float scale = o < filters && std::is_same_v<To, BFloat16> ? scales[o] : 1;
    y[r * padded + o] =
        Narrow<To>(o < filters ? Widen(w[(o * taps + tap) * inputs + c]) * scale : 0.0F);
  });
}

template <class L>
void TransposeFilters(L& launch, const Call& call) {
  if (call.output(0).dtype == DType::kInt8) return TransposeFiltersTo<int8_t>(launch, call);
  TransposeFiltersTo<BFloat16>(launch, call);
}

template <class L>
void AddFilterLayoutKernels(KernelTable<L>& table) {
  table.template Add<int8_t>("pad_rows", PadRows<int8_t, L>);
  table.template Add<BFloat16>("pad_rows", PadRows<BFloat16, L>);
  table.template Add<int8_t>("transpose_filters", TransposeFilters<L>);
}

inline Signatures FilterLayoutSignatures() {
  return {{"pad_rows", "I8|BF16 x", "Same y"},
          {"transpose_filters", "I8 weights, F32 scales[N]", "I8|BF16 transposed"}};
}

}  // namespace octavo::portable
