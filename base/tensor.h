// Element types, shapes, and tensors in host memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

enum class DType { kFloat32, kBFloat16, kUint8, kInt8, kInt16, kInt32, kInt64, kFloat16, kFloat64 };

int64_t SizeOf(DType dtype);
// Names are those of safetensors: "F32", "U8" and so on.
std::string DTypeName(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);

// Row-major. Images are NHWC and filters OHWI: see layout.h.
using Shape = std::vector<int64_t>;

// Of a model's activations, with the batch.
inline constexpr int kMaxRank = 5;

// No tensor holds more values than this, so sizes never overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Whether no axis is negative and the product is at most kMaxElements. Check shapes from files.
bool IsSane(const Shape& shape);
int64_t Elements(const Shape& shape);
std::string ToString(const Shape& shape);
// `sample` with a leading batch axis, and the reverse.
Shape Batched(int64_t batch, const Shape& sample);
Shape SampleShape(const Shape& batched);
// With axes of size 1 after the batch, until it has at least that rank.
Shape WithRank(Shape batched, size_t rank);
// A batch of any rank from 2 as one of images, with the same last axis. A vector is one pixel, and
// a sequence is one row.
Shape AsImages(const Shape& batched);

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int64_t elements() const { return Elements(shape); }
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  // A tensor seen as a matrix has its last axis as columns.
  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return elements() / columns(); }
  TensorType As(DType other) const { return {other, shape}; }
  bool operator==(const TensorType&) const = default;
};

inline TensorType Floats(int64_t count) { return {DType::kFloat32, {count}}; }

class Tensor {
 public:
  Tensor() = default;
  // Filled with zeros.
  explicit Tensor(TensorType type) : type_(std::move(type)), bytes_(type_.bytes()) {}
  // Copies type.bytes() bytes.
  Tensor(TensorType type, const void* data) : Tensor(std::move(type)) {
    if (!bytes_.empty()) std::memcpy(bytes_.data(), data, bytes_.size());
  }

  const TensorType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  char* data() { return bytes_.data(); }
  const char* data() const { return bytes_.data(); }
  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

  template <class T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  bool operator==(const Tensor&) const = default;

 private:
  TensorType type_;
  std::vector<char> bytes_;
};

using TensorMap = std::map<std::string, Tensor>;

Tensor FloatVector(const std::vector<float>& values);

// The same values with output axis i taken from input axis order[i].
Tensor Transposed(const Tensor& tensor, const std::vector<int>& order);

constexpr int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return CeilDivide(a, multiple) * multiple;
}

}  // namespace octavo
