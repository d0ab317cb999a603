// How the order of a tensor's axes in octavo relates to that in PyTorch and ONNX.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/tensor.h"

namespace octavo {

enum class Layout {
  kPlain,         // The same order.
  kChannelsLast,  // They have octavo's last axis second: NHWC is NCHW there, and OHWI is OIHW.
};

// For each axis as PyTorch and ONNX have it, octavo's.
inline std::vector<int> ChannelsFirstOrder(Layout layout, size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::kChannelsLast && rank > 2)
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

// The order that undoes `order`.
inline std::vector<int> InverseOrder(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

inline Shape Permuted(const Shape& shape, const std::vector<int>& order) {
  Shape permuted;
  for (const int axis : order) permuted.push_back(shape[axis]);
  return permuted;
}

inline Shape ChannelsFirst(const Shape& shape, Layout layout) {
  return Permuted(shape, ChannelsFirstOrder(layout, shape.size()));
}

inline Tensor ToChannelsFirst(Tensor tensor, Layout layout) {
  if (layout == Layout::kPlain) return tensor;
  return Transposed(tensor, ChannelsFirstOrder(layout, tensor.shape().size()));
}

inline Tensor FromChannelsFirst(Tensor tensor, Layout layout) {
  if (layout == Layout::kPlain) return tensor;
  return Transposed(tensor, InverseOrder(ChannelsFirstOrder(layout, tensor.shape().size())));
}

}  // namespace octavo
