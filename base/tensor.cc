#include "base/tensor.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace octavo {
namespace {

struct DTypeInfo {
  const char* name;
  int64_t size;
};
// In the order of DType.
constexpr DTypeInfo kDTypes[] = {{"F32", 4}, {"BF16", 2}, {"U8", 1},  {"I8", 1}, {"I16", 2},
                                 {"I32", 4}, {"I64", 8},  {"F16", 2}, {"F64", 8}};

}  // namespace

int64_t SizeOf(DType dtype) { return kDTypes[static_cast<int>(dtype)].size; }

std::string DTypeName(DType dtype) { return kDTypes[static_cast<int>(dtype)].name; }

std::optional<DType> DTypeNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    if (name == kDTypes[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

bool IsSane(const Shape& shape) {
  double product = 1;
  for (int64_t size : shape) {
    if (size < 0) return false;
    product *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  return product <= static_cast<double>(kMaxElements);
}

int64_t Elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

Shape Batched(int64_t batch, const Shape& sample) {
  Shape shape(sample.size() + 1, batch);
  std::copy(sample.begin(), sample.end(), shape.begin() + 1);
  return shape;
}

Shape SampleShape(const Shape& batched) { return {batched.begin() + 1, batched.end()}; }

Shape WithRank(Shape batched, size_t rank) {
  if (batched.size() < rank) batched.insert(batched.begin() + 1, rank - batched.size(), 1);
  return batched;
}

Shape AsImages(const Shape& batched) {
  if (batched.size() == 2) return {batched[0], 1, 1, batched[1]};
  return {batched[0], Elements({batched.begin() + 1, batched.end() - 2}), batched.end()[-2],
          batched.back()};
}

Tensor FloatVector(const std::vector<float>& values) {
  return {{DType::kFloat32, {std::ssize(values)}}, values.data()};
}

Tensor Transposed(const Tensor& tensor, const std::vector<int>& order) {
  const int rank = static_cast<int>(order.size());
  const int64_t size = SizeOf(tensor.type().dtype);
  Shape shape(rank), strides(rank), index(rank);
  for (int i = 0; i < rank; ++i) {
    shape[i] = tensor.shape()[order[i]];
    strides[i] = size * Elements({tensor.shape().begin() + order[i] + 1, tensor.shape().end()});
  }
  Tensor result({tensor.type().dtype, shape});
  int64_t from = 0;
  for (int64_t to = 0, end = result.type().bytes(); to < end; to += size) {
    std::memcpy(result.data() + to, tensor.data() + from, size);
    for (int axis = rank - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

}  // namespace octavo
