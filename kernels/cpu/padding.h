#pragma once

#include <algorithm>

#include "kernels/portable/convolution.h"

namespace octavo {

inline int64_t PaddedElements(const ConvShape& s) {
  return int64_t{s.window.batch} * s.window.y.padded() * s.window.x.padded() * s.inputs;
}

// Copies a convolution's input with its padding written out as `fill`.
template <class From, class To>
[[gnu::always_inline]] inline void CopyPadded(const ConvShape& s, const From* from, To fill,
                                              To* to) {
  const WindowAxis &y = s.window.y, &x = s.window.x;
  const int64_t channels = s.inputs, line = x.in * channels, padded_line = x.padded() * channels;
  for (int image = 0; image < s.window.batch; ++image) {
    to = std::fill_n(to, y.before * padded_line, fill);
    for (int row = 0; row < y.in; ++row, from += line) {
      to = std::fill_n(to, x.before * channels, fill);
      to = std::copy_n(from, line, to);
      to = std::fill_n(to, x.after * channels, fill);
    }
    to = std::fill_n(to, y.after * padded_line, fill);
  }
}

}  // namespace octavo
