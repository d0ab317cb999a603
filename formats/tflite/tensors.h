// The tensors of a .tflite file that hold a model's values.
#pragma once

#include <map>

#include "formats/tflite/file.h"
#include "kernels/portable/window.h"
#include "quant/frozen_model.h"

namespace octavo {

// A value of the model in one of its forms. It has several where a float layer meets an integer
// one, or where the widths change.
struct TfliteValue {
  bool is_float() const { return storage == DType::kFloat32; }

  ValueId id;
  DType storage;  // As in FusedLayer.
  auto operator<=>(const TfliteValue&) const = default;
};

// Reshapes and transposes are written only once a reader needs them, since many readers do not.
class TfliteTensors {
 public:
  TfliteTensors(const FrozenModel& frozen, int64_t batch) : frozen_(frozen), batch_(batch) {}

  TfliteFile& file() { return file_; }
  // New tensors are named after this layer.
  void SetLayer(const std::string& layer) { layer_ = layer; }
  std::string Name(const std::string& part = "");
  // For the graph that follows.
  void SetBatch(int64_t batch) { batch_ = batch; }
  // With the export's batch.
  Shape ShapeOf(ValueId id) const {
    return Batched(batch_, SampleShape(frozen_.model.graph().shape(id)));
  }

  // A new activation with the scale and zero point of `value`, if that is not a float one. `dtype`
  // is for one of 8 bits.
  int NewLike(TfliteValue value, const Shape& shape, const std::string& part = "",
              DType dtype = DType::kInt8);
  int NewQuantized(QuantParams qparams, const Shape& shape, const std::string& part = "",
                   DType dtype = DType::kInt8);
  // A constant of one stored value, with the type, the scale and the zero point of the tensor
  // `like`.
  int ScalarLike(int like, int quantized, const std::string& part);
  // A constant of values that are stored like those of `value`.
  int ConstantLike(TfliteValue value, const std::string& part, Tensor stored);
  int Floats(const std::string& part, const Tensor& values) {
    return file_.AddTensor({Name(part), values.type()}, values.bytes());
  }
  int Ints(const std::string& part, const Shape& values) {
    return Ints(part, {std::ssize(values)}, values);
  }
  int Ints(const std::string& part, const Shape& shape, const Shape& values);

  // Says that `tensor` holds `value`, perhaps under another shape.
  int Bind(TfliteValue value, int tensor) { return tensors_[value] = tensor; }
  int Define(TfliteValue value, const Shape& shape) { return Bind(value, NewLike(value, shape)); }
  int Define(TfliteValue value) { return Define(value, ShapeOf(value.id)); }
  // Says that `value` is `source` under another shape, or its transpose.
  void Alias(TfliteValue value, TfliteValue source) { aliases_[value] = Original(source); }
  void DeferTranspose(TfliteValue value, const Node& transpose) { transposes_[value] = &transpose; }

  bool Has(TfliteValue value) const {
    return tensors_.contains(Original(value)) || transposes_.contains(Original(value));
  }
  int Get(TfliteValue value, const Shape& shape);
  int Get(TfliteValue value) { return Get(value, ShapeOf(value.id)); }
  // A copy of the tensor `x` under that shape.
  int Reshaped(int x, const Shape& shape);
  // The same with its axes in another order, and of some of its places along an axis.
  int Transposed(int x, const std::vector<int>& order);
  int Sliced(int x, SliceAttrs slice);
  // Tensors of one scale and zero point, side by side.
  int Joined(const std::vector<int32_t>& parts, int axis);
  // The same parts, with some already joined if the runtime cannot join them all at once.
  std::vector<int32_t> FewEnoughToJoin(std::vector<int32_t> parts, int axis);
  int Gathered(int x, const GatherAttrs& gather);
  // For each quantized value of `x`, the entry of `table` that lies so far from `middles`, which
  // has one place or one for each channel. The entries are stored like `value`.
  int LookedUp(int x, const Shape& middles, TfliteValue value, const Tensor& table);
  // The transpose that makes `value`, apart from its shape; else null.
  const Node* TransposeOf(TfliteValue value) const;

  // The images `value` with zeros around them, or the lowest value. `pads` is top, left, bottom and
  // right.
  int Padded(TfliteValue value, const std::array<int, 4>& pads, bool lowest);
  // Those images and the padding to read them with. Any but SAME is written out.
  std::pair<int, tflite::Padding> UnderWindow(TfliteValue value, const Window& window, bool lowest);

 private:
  TfliteValue Original(TfliteValue value) const {
    return aliases_.contains(value) ? aliases_.at(value) : value;
  }
  void WriteTranspose(TfliteValue value);
  int Like(int x, const Shape& shape, const char* part);

  const FrozenModel& frozen_;
  int64_t batch_;
  TfliteFile file_;
  std::string layer_;
  std::map<std::string, int> names_;  // With how often each is used.
  std::map<TfliteValue, int> tensors_;
  std::map<TfliteValue, TfliteValue> aliases_;
  std::map<TfliteValue, const Node*> transposes_;
};

}  // namespace octavo
