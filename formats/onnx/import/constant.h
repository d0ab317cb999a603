// The tensors of an ONNX graph that do not depend on its input: weights, and sums about shapes.
#pragma once

#include <algorithm>

#include "base/files.h"
#include "base/tensor.h"
#include "onnx.pb.h"

namespace octavo {

struct Constant {
  Shape shape;
  std::vector<double> values;
  bool whole = false;  // Whether it is of an integer type.

  // Held within +-2^40.
  Shape Ints() const;
  std::vector<float> Floats() const { return {values.begin(), values.end()}; }
  Tensor AsTensor() const { return {{DType::kFloat32, shape}, Floats().data()}; }
  // Whether it has values, and they are all the same.
  bool IsUniform() const {
    return !values.empty() && std::ranges::count(values, values[0]) == std::ssize(values);
  }
};

// A node's inputs. Those that are left out, or are no constants, are null.
using Constants = std::vector<const Constant*>;

inline Constant Scalar(double value) { return {{}, {value}}; }

inline Constant IntConstant(const Shape& values) {
  return {{std::ssize(values)}, {values.begin(), values.end()}, true};
}

// External data must lie in `folder`. An error is a sentence about the tensor.
absl::StatusOr<Constant> ReadConstant(const onnx::TensorProto& tensor, const Path& folder);

// A node's attributes, with their defaults.
class NodeAttributes {
 public:
  explicit NodeAttributes(const onnx::NodeProto& node) : node_(node) {}

  const onnx::AttributeProto* Find(const std::string& name) const;
  // Held within +-2^40.
  int64_t Int(const std::string& name, int64_t otherwise) const;
  Shape Ints(const std::string& name, Shape otherwise = {}) const;
  float Float(const std::string& name, float otherwise) const {
    return Find(name) != nullptr ? Find(name)->f() : otherwise;
  }
  std::string Text(const std::string& name, const std::string& otherwise) const {
    return Find(name) != nullptr ? Find(name)->s() : otherwise;
  }

 private:
  const onnx::NodeProto& node_;
};

}  // namespace octavo
