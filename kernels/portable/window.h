// The geometry of a window that slides over NHWC images. Pixels are counted through the batch.
#pragma once

#include <cstdint>

#include "kernels/call.h"
#include "kernels/portable/numbers.h"

namespace octavo {

struct WindowAxis {
  int in, out, kernel, stride, dilation;
  int before, after;  // Padding.

  OCTAVO_PORTABLE int padded() const { return before + in + after; }
  OCTAVO_PORTABLE int span() const { return (kernel - 1) * dilation + 1; }
  // The input position under `tap` of output position `at`; outside [0, in) it is padding.
  OCTAVO_PORTABLE int Source(int at, int tap) const {
    return at * stride - before + tap * dilation;
  }
  OCTAVO_PORTABLE bool Inside(int source) const { return source >= 0 && source < in; }
  // How many taps of output position `at` are inside the image. Requires no dilation.
  OCTAVO_PORTABLE int Covered(int at) const {
    return Min(in, Source(at, kernel)) - Max(0, Source(at, 0));
  }
  // The first and last output position whose window may cover input position `at`.
  OCTAVO_PORTABLE int FirstOver(int at) const {
    return Max(0, at + before - span() + stride) / stride;
  }
  OCTAVO_PORTABLE int LastOver(int at) const { return Min(out - 1, (at + before) / stride); }
  // The tap of output position `over` that lies on input position `at`, or -1.
  OCTAVO_PORTABLE int TapOn(int at, int over) const {
    const int distance = at - Source(over, 0);
    if (dilation == 1) return distance;
    return distance % dilation == 0 ? distance / dilation : -1;
  }
  // The same window with the padding that TensorFlow calls SAME: the odd pixel goes after.
  WindowAxis Same() const {
    WindowAxis same = *this;
    same.out = (in + stride - 1) / stride;
    const int total = Max(0, (same.out - 1) * stride + span() - in);
    same.before = total / 2;
    same.after = total - same.before;
    return same;
  }
  bool IsSame() const { return out == Same().out && before == Same().before; }
  // XNNPACK gets SAME wrong where input is left over, which takes a stride above the window.
  bool IsSafelySame() const { return IsSame() && (out - 1) * stride + span() >= in; }
};

struct Pixel {
  int image, y, x;
};

struct Window {
  int batch;
  WindowAxis y, x;

  OCTAVO_PORTABLE int taps() const { return y.kernel * x.kernel; }
  OCTAVO_PORTABLE bool padded() const { return y.padded() > y.in || x.padded() > x.in; }
  bool IsSame() const { return y.IsSame() && x.IsSame(); }
  bool IsSafelySame() const { return y.IsSafelySame() && x.IsSafelySame(); }
  OCTAVO_PORTABLE int64_t input_pixels() const { return int64_t{batch} * y.in * x.in; }
  OCTAVO_PORTABLE int64_t output_pixels() const { return int64_t{batch} * y.out * x.out; }
  OCTAVO_PORTABLE Pixel InputPixel(int64_t index) const { return Split(index, y.in, x.in); }
  OCTAVO_PORTABLE Pixel OutputPixel(int64_t index) const { return Split(index, y.out, x.out); }
  OCTAVO_PORTABLE int Covered(Pixel output) const {
    return y.Covered(output.y) * x.Covered(output.x);
  }

  // Calls visit(input pixel, tap) for the taps of `output` that are inside the image, in order.
  template <class Visit>
  OCTAVO_PORTABLE void ForEachUnder(Pixel output, Visit visit) const {
    for (int i = 0; i < y.kernel; ++i) {
      const int row = y.Source(output.y, i);
      if (!y.Inside(row)) continue;
      for (int j = 0; j < x.kernel; ++j) {
        const int column = x.Source(output.x, j);
        if (!x.Inside(column)) continue;
        visit((int64_t{output.image} * y.in + row) * x.in + column, i * x.kernel + j);
      }
    }
  }

  // Calls visit(output pixel, tap) for each window that has a tap on `input`, in order.
  template <class Visit>
  OCTAVO_PORTABLE void ForEachOver(Pixel input, Visit visit) const {
    const int first = x.FirstOver(input.x), last = x.LastOver(input.x);
    for (int row = y.FirstOver(input.y), end = y.LastOver(input.y); row <= end; ++row) {
      const int i = y.TapOn(input.y, row);
      for (int column = first; i >= 0 && column <= last; ++column) {
        const int j = x.TapOn(input.x, column);
        if (j < 0) continue;
        visit((int64_t{input.image} * y.out + row) * x.out + column, i * x.kernel + j);
      }
    }
  }

 private:
  OCTAVO_PORTABLE static Pixel Split(int64_t index, int height, int width) {
    const auto rows = static_cast<int>(index / width);
    return {rows / height, rows % height, static_cast<int>(index % width)};
  }
};

// The window over `input`, which is taken as images. One that does not fit has no output.
inline Window WindowOf(const Shape& input, const WindowAttrs& window) {
  const Shape images = AsImages(input);
  const auto axis = [&](int i) {
    const int in = static_cast<int>(images[1 + i]);
    WindowAxis a = {.in = in,
                    .out = 0,
                    .kernel = window.kernel[i] > 0 ? window.kernel[i] : in,
                    .stride = window.stride[i],
                    .dilation = window.dilation[i],
                    .before = window.pads[i],
                    .after = window.pads[2 + i]};
    if (window.same) return a.Same();
    if (a.padded() >= a.span()) a.out = (a.padded() - a.span()) / a.stride + 1;
    const int left_over = a.padded() - a.span() - (a.out - 1) * a.stride;
    if (window.ceil && left_over > 0 && a.Source(a.out, 0) < a.in) {
      a.after += a.stride - left_over;
      ++a.out;
    }
    return a;
  };
  return {static_cast<int>(input[0]), axis(0), axis(1)};
}

}  // namespace octavo
