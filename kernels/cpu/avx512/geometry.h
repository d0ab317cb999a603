// Where the pixels of a convolution or a pool lie in memory.

#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/padding.h"
#include "kernels/portable/convolution.h"

namespace octavo {

// Evenly spaced pixels of a batch of images. Places and steps count values.
struct Lattice {
  // The first pixel of each window in the padded input.
  static Lattice OfCorners(const ConvShape& s) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    const int64_t line = int64_t{x.padded()} * s.inputs;
    return {s.window.batch,    y.out,           x.out,
            y.padded() * line, y.stride * line, int64_t{x.stride} * s.inputs};
  }

  static Lattice OfRows(int64_t rows, int64_t width) {
    return {1, 1, rows, rows * width, 0, width};
  }
  // The pixels of the input, in its padded copy.
  static Lattice InsidePadding(const ConvShape& s) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    const int64_t line = int64_t{x.padded()} * s.inputs;
    return {s.window.batch,
            y.in,
            x.in,
            y.padded() * line,
            line,
            s.inputs,
            y.before * line + int64_t{x.before} * s.inputs};
  }

  int64_t size() const { return images * rows * columns; }

  // The places of `count` pixels from `first` on.
  void List(int64_t first, int64_t count, int64_t* places) const {
    for (int64_t line = first / columns, x = first % columns; count > 0; ++line, x = 0) {
      const int64_t begin = start + line / rows * image_step + line % rows * row_step;
      for (; x < columns && count > 0; ++x, --count) *places++ = begin + x * column_step;
    }
  }

  int64_t images, rows, columns, image_step, row_step, column_step, start = 0;
};

// The values under a window form runs of neighbours in the padded input, which follow one another
// in a filter too.
struct Runs {
  static Runs Under(const ConvShape& s) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    const int taps = x.dilation == 1 ? x.kernel : 1;
    Runs runs = {.length = int64_t{taps} * s.inputs};
    for (int64_t i = 0; i < y.kernel; ++i) {
      for (int64_t j = 0; j < x.kernel; j += taps)
        runs.starts.push_back((i * y.dilation * x.padded() + j * x.dilation) * s.inputs);
    }
    return runs;
  }

  std::vector<int64_t> starts;  // From the window's corner.
  int64_t length;
};

// An axis of a window's output, with the padding that every input needs to find a value under each
// of its taps.
inline WindowAxis Around(const WindowAxis& a) {
  return {.in = a.out,
          .before = Max(0, (a.span() - 1 - a.before) / a.stride),
          .after = Max(0, (a.in - 1 + a.before) / a.stride - (a.out - 1))};
}

// A copy of `x` with its padding written out, and some values more.
template <class T>
const T* Padded(CpuQueue& queue, const ConvShape& s, const T* x, T fill) {
  T* padded = queue.Scratch<T>(PaddedElements(s) + 16);
  CopyPadded(s, x, fill, padded);
  std::fill_n(padded + PaddedElements(s), 16, fill);
  return padded;
}

// For each pixel on one side of a window, the pixels of its image on the other side that it is tied
// to. Each is the sum of a link of its row and one of its column.
struct Links {
  struct Link {
    int64_t pixel, tap;
  };
  using Axis = std::vector<std::vector<Link>>;

  // From outputs to inputs.
  static Links Under(const Window& w) {
    return {Under(w.y, w.x.in, w.x.kernel), Under(w.x, 1, 1), int64_t{w.y.in} * w.x.in};
  }
  // From inputs to outputs.
  static Links Over(const Window& w) {
    return {Over(w.y, w.x.out, w.x.kernel), Over(w.x, 1, 1), int64_t{w.y.out} * w.x.out};
  }

  Axis rows, columns;
  int64_t linked_pixels;  // In an image on the other side.

 private:
  static Axis Under(const WindowAxis& a, int64_t pixel_step, int64_t tap_step) {
    Axis links(a.out);
    for (int at = 0; at < a.out; ++at) {
      for (int tap = 0; tap < a.kernel; ++tap) {
        if (a.Inside(a.Source(at, tap)))
          links[at].push_back({a.Source(at, tap) * pixel_step, tap * tap_step});
      }
    }
    return links;
  }
  static Axis Over(const WindowAxis& a, int64_t pixel_step, int64_t tap_step) {
    Axis links(a.in);
    const Axis under = Under(a, 1, tap_step);
    for (int at = 0; at < a.out; ++at) {
      for (const Link& link : under[at]) links[link.pixel].push_back({at * pixel_step, link.tap});
    }
    return links;
  }
};

}  // namespace octavo
