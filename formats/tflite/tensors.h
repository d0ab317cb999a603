// The tensors of a .tflite file that stand for the integer model's codes.
#pragma once

#include <map>

#include "formats/tflite/file.h"
#include "graph/ops/op.h"
#include "kernels/portable/window.h"
#include "quant/integer_model.h"

namespace octavo {

// A tensor is made only once a reader needs it, and reshaped only if a reader needs that.
class TfliteTensors {
 public:
  explicit TfliteTensors(const IntegerModel& model) : model_(model), g_(model.graph) {}

  TfliteFile& file() { return file_; }
  // New tensors are named after this layer.
  void SetLayer(const std::string& layer) { layer_ = layer; }
  std::string Name(const std::string& part = "");

  // A new activation on the grid of `codes`, or a float32 one if they are real values.
  int OnGridOf(ValueId codes, const Shape& shape, const std::string& part = "",
               DType dtype = DType::kInt8);
  // A constant of one code, on the grid of the tensor `like`.
  int CodeLike(int like, int code, const std::string& part);
  int Floats(const std::string& part, const Tensor& values) {
    return file_.AddTensor({Name(part), values.type()}, values.bytes());
  }
  int Ints(const std::string& part, const Shape& values) {
    return Ints(part, {std::ssize(values)}, values);
  }
  int Ints(const std::string& part, const Shape& shape, const Shape& values);

  // Says that `tensor` holds the values of `codes`, perhaps under another shape.
  int Bind(ValueId codes, int tensor) { return tensors_[codes] = tensor; }
  int Define(ValueId codes, const Shape& shape) { return Bind(codes, OnGridOf(codes, shape)); }
  int Define(ValueId codes) { return Define(codes, g_.shape(codes)); }

  int Get(ValueId codes, const Shape& shape);
  int Get(ValueId codes) { return Get(codes, g_.shape(codes)); }
  // The images `codes` with zeros around them, or the lowest value. `pads` is top, bottom, left and
  // right.
  int Padded(ValueId codes, const Shape& pads, bool lowest);
  // Those images and the padding to read them with. Any but SAME is written out.
  std::pair<int, tflite::Padding> UnderWindow(ValueId codes, const Window& w, bool lowest);

  // Whether a node of that op makes the value.
  bool ComesFrom(ValueId id, std::string_view op) const {
    return g_.value(id).producer >= 0 && g_.producer(id).op == op;
  }
  // The codes that views lead back to.
  ValueId Viewed(ValueId codes) const;

 private:
  void Transpose(const Node& node);

  const IntegerModel& model_;
  const Graph& g_;
  TfliteFile file_;
  std::string layer_;
  std::map<std::string, int> names_;  // With how often each is used.
  std::map<ValueId, int> tensors_;
};

}  // namespace octavo
