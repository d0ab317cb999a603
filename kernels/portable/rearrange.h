// Kernels that move or mix the rows of each sample by a table. A row is as many values as the
// attribute `width` says: most often a pixel.
#pragma once

#include "kernels/portable/fixed_point.h"
#include "kernels/portable/launch.h"

namespace octavo::portable {

struct RowCounts {
  explicit RowCounts(const Call& call)
      : samples(call.input(0).shape[0]),
        width(call.attrs<RowAttrs>().width),
        in(call.input(0).elements() / samples / width),
        out(call.output(0).elements() / samples / width) {}
  // Where row `row` begins in the input, within the sample of output row `r`.
  OCTAVO_PORTABLE int64_t Source(int64_t r, int64_t row) const {
    return (r / out * in + row) * width;
  }
  int64_t samples, width, in, out;
};

// x, the row of x for each row of y or -1 for zeros, (of quantized values: their qparams) -> y
template <class T, class L>
void PickRows(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const int32_t* from = call.In<int32_t>(1);
  const QuantParams* qparams = std::is_same_v<T, uint8_t> ? call.In<QuantParams>(2) : nullptr;
  T* y = call.Out<T>(0);
  const RowCounts rows(call);
  launch.Map(rows.samples * rows.out, rows.width, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int32_t row = from[r % rows.out];
    const T value = x[rows.Source(r, Max(row, 0)) + c],
            zero = std::is_same_v<T, uint8_t> ? Narrow<T>(qparams->zero) : T{};
    y[r * rows.width + c] = row < 0 ? zero : value;
  });
}

// Quantized values are mixed by weights that are whole multiples of this.
inline constexpr int kMixBits = 22;

// x, starts[rows of y + 1], rows of x, weights -> y: a sparse matrix in compressed rows.
// The ties of quantized values go away from the int8 value 0 as in LiteRT, or up as in XNNPACK.
template <class T, class L, bool kTiesUp = false>
void MixRows(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const int32_t *starts = call.In<int32_t>(1), *from = call.In<int32_t>(2);
  const float* weights = call.In<float>(3);
  T* y = call.Out<T>(0);
  const RowCounts rows(call);
  launch.Map(rows.samples * rows.out, rows.width, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const T* column = x + rows.Source(r, 0) + c;
    float sum = 0;
    int64_t code_sum = 0;
    for (int32_t i = starts[r % rows.out], end = starts[r % rows.out + 1]; i < end; ++i) {
      const float value = Widen(column[from[i] * rows.width]);
      sum += value * weights[i];
      code_sum += static_cast<int64_t>(value - kUnsignedOffset) *
                  static_cast<int64_t>(weights[i] * (1 << kMixBits));
    }
    const int32_t code = kTiesUp
                             ? static_cast<int32_t>((code_sum + (1 << (kMixBits - 1))) >> kMixBits)
                             : fixed_point::Down(code_sum, kMixBits);
    y[r * rows.width + c] =
        Narrow<T>(std::is_same_v<T, uint8_t> ? Widen(code + kUnsignedOffset) : sum);
  });
}

// filters[A, H, W, B] -> filters[B, H, W, A], turned by half a circle
template <class L>
void TurnFilters(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* y = call.Out<float>(0);
  const int64_t a = call.output(0).columns(), b = call.input(0).columns(),
                taps = call.input(0).elements() / a / b;
  launch.Map(b * taps, a, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * a + c] = x[(c * taps + taps - 1 - r % taps) * b + r / taps];
  });
}

template <class T, class L>
void AddRearrangeKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("pick_rows", PickRows<T, L>);
  table.template Add<T>("mix_rows", MixRows<T, L>);
}

template <class L>
void AddRearrangeKernels(KernelTable<L>& table) {
  AddRearrangeKernelsFor<float>(table);
  AddRearrangeKernelsFor<BFloat16>(table);
  AddRearrangeKernelsFor<uint8_t>(table);
  table.template Add<uint8_t>("mix_rows:xnnpack", MixRows<uint8_t, L, true>);
  table.template Add<int16_t>("pick_rows", PickRows<int16_t, L>);
  table.template Add<float>("turn_filters", TurnFilters<L>);
}

inline Signatures RearrangeSignatures() {
  return {{"pick_rows", "Float|U8|I16 x, I32 sources, F32 qparams[2]?", "Same y",
           AttributeNames<RowAttrs>()},
          {"mix_rows", "Float|U8 x, I32 starts, I32 sources, F32 weights, F32 qparams[2]?",
           "Same y", AttributeNames<RowAttrs>()},
          {"mix_rows:xnnpack", "U8 x, I32 starts, I32 sources, F32 weights, F32 qparams[2]", "U8 y",
           AttributeNames<RowAttrs>()},
          {"turn_filters", "F32 weights", "F32 turned[=]"}};
}

}  // namespace octavo::portable
