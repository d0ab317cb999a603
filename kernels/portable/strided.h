// Kernels that reorder or repeat the axes of a tensor of any rank, by strides.
#pragma once

#include "base/layout.h"
#include "kernels/portable/launch.h"

namespace octavo::portable {

// A walk through a tensor in row-major order of `sizes`. Missing axes come first, with a size of 1.
struct StridedWalk {
  StridedWalk(const Shape& shape, const Shape& steps) {
    std::ranges::copy_backward(shape, std::end(sizes));
    std::ranges::copy_backward(steps, std::end(strides));
  }

  OCTAVO_PORTABLE int64_t rows() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  OCTAVO_PORTABLE int64_t columns() const { return sizes[4]; }
  OCTAVO_PORTABLE int64_t Offset(int64_t row, int64_t column) const {
    const int64_t third = row / sizes[3], second = third / sizes[2], first = second / sizes[1];
    return first * strides[0] + (second - first * sizes[1]) * strides[1] +
           (third - second * sizes[2]) * strides[2] + (row - third * sizes[3]) * strides[3] +
           column * strides[4];
  }

  int64_t sizes[kMaxRank] = {1, 1, 1, 1, 1}, strides[kMaxRank] = {};
};

// Row-major strides, with 0 for each axis of size 1, so that it can be repeated.
inline Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size());
  for (int64_t axis = std::ssize(shape) - 1, stride = 1; axis >= 0; stride *= shape[axis--])
    strides[axis] = shape[axis] == 1 ? 0 : stride;
  return strides;
}

template <class T, class L>
void CopyStrided(L& launch, const Call& call, const Shape& strides) {
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  const StridedWalk walk(call.output(0).shape, strides);
  launch.Map(walk.rows(), walk.columns(), [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * walk.columns() + c] = x[walk.Offset(r, c)];
  });
}

// x -> y
template <class T, class L>
void Transpose(L& launch, const Call& call) {
  CopyStrided<T>(
      launch, call,
      Permuted(StridesOf(call.input(0).shape), call.attrs<TransposeAttrs>().WithBatch()));
}

// x -> y, of the same rank. The axes of size 1 repeat.
template <class T, class L>
void Broadcast(L& launch, const Call& call) {
  CopyStrided<T>(launch, call, StridesOf(call.input(0).shape));
}

// dy -> dx. Each value is summed in row-major order. The batch axis never repeats.
template <class T, class L>
void BroadcastGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  T* dx = call.Out<T>(0);
  const Shape &whole = call.input(0).shape, &kept = call.output(0).shape;
  Shape repeats(whole.size());
  std::ranges::transform(whole, kept, repeats.begin(), std::divides());
  const StridedWalk walk(kept, StridesOf(whole)), over(repeats, StridesOf(whole));
  launch.Map(walk.rows(), walk.columns(), [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    float sum = 0;
    for (int64_t i = 0; i < over.sizes[1]; ++i) {
      for (int64_t j = 0; j < over.sizes[2]; ++j) {
        const T* plane = dy + walk.Offset(r, c) + i * over.strides[1] + j * over.strides[2];
        for (int64_t k = 0; k < over.sizes[3]; ++k) {
          for (int64_t m = 0; m < over.sizes[4]; ++m)
            sum += Widen(plane[k * over.strides[3] + m * over.strides[4]]);
        }
      }
    }
    dx[r * walk.columns() + c] = Narrow<T>(sum);
  });
}

template <class T, class L>
void AddStridedKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("transpose", Transpose<T, L>);
  table.template Add<T>("broadcast", Broadcast<T, L>);
}

template <class L>
void AddStridedKernels(KernelTable<L>& table) {
  AddStridedKernelsFor<float>(table);
  AddStridedKernelsFor<BFloat16>(table);
  AddStridedKernelsFor<uint8_t>(table);
  AddStridedKernelsFor<int16_t>(table);
  table.template Add<float>("broadcast_gradient", BroadcastGradient<float, L>);
  table.template Add<BFloat16>("broadcast_gradient", BroadcastGradient<BFloat16, L>);
}

inline Signatures StridedSignatures() {
  return {{"transpose", "Float|U8|I16 x", "Same y[=]", AttributeNames<TransposeAttrs>()},
          {"broadcast", "Float|U8|I16 x", "Same y"},
          {"broadcast_gradient", "Float dy", "Same dx"}};
}

}  // namespace octavo::portable
