// The definition of batched matrix products, an output at a time. It is the reference for the fast
// versions, and stands in where there is none.
#pragma once

#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"

namespace octavo::portable {

// y[batches, rows, columns] = a[batches, rows, depth] b[batches, depth, columns]
struct ProductShape {
  explicit ProductShape(const KernelSpec& spec) : attrs(spec.attributes.As<ProductAttrs>()) {
    const TensorType& y = spec.outputs[0];
    columns = y.columns();
    rows = y.shape[y.shape.size() - 2];
    batches = y.rows() / rows;
    depth = spec.inputs[0].elements() / y.rows();
  }

  OCTAVO_PORTABLE int64_t InFirst(int64_t batch, int64_t row, int64_t k) const {
    return batch * rows * depth + (attrs.transposes_first ? k * rows + row : row * depth + k);
  }
  OCTAVO_PORTABLE int64_t InSecond(int64_t batch, int64_t k, int64_t column) const {
    return batch * depth * columns +
           (attrs.transposes_second ? column * depth + k : k * columns + column);
  }

  ProductAttrs attrs;
  int64_t batches, rows, columns, depth;
};

// a, b -> y
template <class T, class L>
void BatchMatmul(L& launch, const Call& call) {
  const ProductShape s(call.spec);
  const T *a = call.In<T>(0), *b = call.In<T>(1);
  T* y = call.Out<T>(0);
  launch.Map(s.batches * s.rows, s.columns, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int64_t batch = r / s.rows, row = r % s.rows;
    float sum = 0;
    for (int64_t k = 0; k < s.depth; ++k)
      sum += Widen(a[s.InFirst(batch, row, k)]) * Widen(b[s.InSecond(batch, k, c)]);
    y[r * s.columns + c] = Narrow<T>(sum);
  });
}

template <class T>
using ProductSum = std::conditional_t<std::is_same_v<T, int16_t>, int64_t, int32_t>;

// What is taken off a quantized value. It is 0 for one of 16 bits.
template <class T>
OCTAVO_PORTABLE int32_t ZeroPointOf(const QuantParams* qparams) {
  return std::is_same_v<T, uint8_t> ? static_cast<int32_t>(qparams->zero) : 0;
}

// quantized values of a, quantized values of b, their qparams -> the sums of the products of their
// steps from zero
template <class T, class L>
void BatchMatmulAccumulators(L& launch, const Call& call) {
  const ProductShape s(call.spec);
  const T *a = call.In<T>(0), *b = call.In<T>(1);
  const QuantParams *of_a = call.In<QuantParams>(2), *of_b = call.In<QuantParams>(3);
  ProductSum<T>* y = call.Out<ProductSum<T>>(0);
  launch.Map(s.batches * s.rows, s.columns, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int64_t batch = r / s.rows, row = r % s.rows;
    ProductSum<T> sum = 0;
    for (int64_t k = 0; k < s.depth; ++k)
      sum += (a[s.InFirst(batch, row, k)] - ZeroPointOf<T>(of_a)) *
             (b[s.InSecond(batch, k, c)] - ZeroPointOf<T>(of_b));
    y[r * s.columns + c] = sum;
  });
}

template <class L>
void AddProductKernels(KernelTable<L>& table) {
  table.template Add<float>("batch_matmul", BatchMatmul<float, L>);
  table.template Add<BFloat16>("batch_matmul", BatchMatmul<BFloat16, L>);
  table.template Add<uint8_t>("batch_matmul_accumulators", BatchMatmulAccumulators<uint8_t, L>);
  table.template Add<int16_t>("batch_matmul_accumulators", BatchMatmulAccumulators<int16_t, L>);
}

inline Signatures ProductSignatures() {
  const std::string qparams = "F32 qparams_of_a[2], F32 qparams_of_b[2]";
  const std::vector<std::string> product = AttributeNames<ProductAttrs>();
  const std::string accumulators = "batch_matmul_accumulators tuned_batch_matmul_accumulators";
  return {{"batch_matmul", "Float a, Same b", "Same y", product},
          {"tuned_batch_matmul", "BF16 a, BF16 b", "BF16 y", product},
          {accumulators, "U8 a, U8 b, " + qparams, "I32 accumulators", product},
          {accumulators, "I16 a, I16 b, " + qparams, "I64 accumulators", product}};
}

}  // namespace octavo::portable
