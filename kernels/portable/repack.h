// Between our tensors and those that tensor cores take: aligned channels, and signed bytes.
#pragma once

#include "kernels/portable/convolution.h"

namespace octavo::portable {

// x[A, B, C, D] -> y[A, B', C, D'], cut off or filled up with zeros.
template <class From, class To, class L>
void RepackAs(L& launch, const Call& call) {
  const Shape &in = call.input(0).shape, &out = call.output(0).shape;
  const int64_t in_b = in[1], out_b = out[1], c = in[2], in_d = in[3], out_d = out[3];
  const From* x = call.In<From>(0);
  To* y = call.Out<To>(0);
  launch.Map(call.output(0).rows(), out_d, [=] OCTAVO_PORTABLE(int64_t row, int64_t d) {
    const int64_t within = in_b == out_b ? 0 : row % (out_b * c);
    const int64_t source = in_b == out_b ? row : row / (out_b * c) * in_b * c + within;
    y[row * out_d + d] =
        d < in_d && within < in_b * c ? Narrow<To>(Widen(x[source * in_d + d])) : To{};
  });
}

template <class L>
void RepackFloats(L& launch, const Call& call) {
  if (call.output(0).dtype == DType::kFloat32) return RepackAs<float, float>(launch, call);
  RepackAs<float, BFloat16>(launch, call);
}

// quantized values, qparams -> int8 [N, padded height, padded width, groups, aligned channels],
// less 128. Libraries pad with 0, which is not the zero point, so the padding is written out.
template <class L>
void SignedValues(L& launch, const Call& call) {
  const Window w = WindowOf(call.input(0).shape, call.attrs<WindowAttrs>());
  const auto groups = static_cast<int>(call.output(0).shape[3]),
             aligned = static_cast<int>(call.output(0).shape[4]);
  const auto n = static_cast<int>(call.input(0).columns()) / groups;
  const int height = w.y.padded(), width = w.x.padded();
  const uint8_t* quantized = call.In<uint8_t>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  int8_t* y = call.Out<int8_t>(0);
  launch.Map(call.output(0).rows(), aligned, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const auto group = static_cast<int>(r % groups), pixel = static_cast<int>(r / groups),
               line = pixel / width;
    const int row = line % height - w.y.before, column = pixel % width - w.x.before;
    const int64_t source =
        ((int64_t{line / height} * w.y.in + row) * w.x.in + column) * groups + group;
    const bool inside = c < n && w.y.Inside(row) && w.x.Inside(column);
    y[r * aligned + c] = static_cast<int8_t>(
        (inside ? quantized[source * n + c] : static_cast<int>(qparams->zero)) - kUnsignedOffset);
  });
}

// quantized weights[O, ...] -> what each filter's accumulators lack when 128 is taken from every
// input.
template <class L>
void SignedShortfall(L& launch, const Call& call) {
  const int8_t* w = call.In<int8_t>(0);
  int32_t* shortfall = call.Out<int32_t>(0);
  const int64_t filters = call.output(0).elements(), n = call.input(0).elements() / filters;
  launch.ReduceRows(
      filters, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<int32_t>{w[r * n + c]}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> total) {
        shortfall[r] = total.first * kUnsignedOffset;
      });
}

// signed accumulators[pixels, groups, aligned filters], shortfall[O] -> accumulators[pixels, O]
template <class L>
void UnsignedSums(L& launch, const Call& call) {
  const int32_t *signed_sums = call.In<int32_t>(0), *shortfall = call.In<int32_t>(1);
  int32_t* accumulators = call.Out<int32_t>(0);
  const int64_t groups = call.input(0).shape[1], aligned = call.input(0).shape[2],
                n = call.output(0).columns();
  const auto in_group = static_cast<int>(n / groups);
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int group = static_cast<int>(c) / in_group, filter = static_cast<int>(c) % in_group;
    accumulators[r * n + c] = signed_sums[(r * groups + group) * aligned + filter] + shortfall[c];
  });
}

template <class L>
void AddRepackKernels(KernelTable<L>& table) {
  table.template Add<float>("repack", RepackFloats<L>);
  table.template Add<BFloat16>("repack", RepackAs<BFloat16, BFloat16, L>);
  table.template Add<int8_t>("repack", RepackAs<int8_t, int8_t, L>);
  table.template Add<uint8_t>("signed_values", SignedValues<L>);
  table.template Add<int8_t>("signed_shortfall", SignedShortfall<L>);
  table.template Add<int32_t>("unsigned_sums", UnsignedSums<L>);
}

}  // namespace octavo::portable
