#include "formats/tflite/tensors.h"

#include <cfloat>

#include "absl/strings/str_cat.h"
#include "quant/targets/rewrites.h"

namespace octavo {

std::string TfliteTensors::Name(const std::string& part) {
  std::string name = part.empty() ? layer_ : layer_ + "/" + part;
  if (const int earlier = names_[name]++) absl::StrAppend(&name, "/", earlier);
  return name;
}

int TfliteTensors::NewLike(TfliteValue value, const Shape& shape, const std::string& part,
                           DType dtype) {
  if (value.is_float() || dtype == DType::kFloat32)
    return file_.AddTensor({Name(part), {DType::kFloat32, shape}});
  return NewQuantized(frozen_.QParamsOf(value.id, value.storage), shape, part,
                      value.storage == DType::kInt16 ? DType::kInt16 : dtype);
}

int TfliteTensors::NewQuantized(QuantParams qparams, const Shape& shape, const std::string& part,
                                DType dtype) {
  const int zero_point =
      static_cast<int>(qparams.zero) - (dtype == DType::kInt8 ? kUnsignedOffset : 0);
  return file_.AddTensor({Name(part), {dtype, shape}, {qparams.scale}, zero_point});
}

int TfliteTensors::ScalarLike(int like, int quantized, const std::string& part) {
  const TfliteTensor other = file_.tensor(like);
  const TensorType type = {other.type.dtype, {1}};
  const auto value =
      static_cast<int16_t>(quantized - (type.dtype == DType::kInt8 ? kUnsignedOffset : 0));
  return file_.AddTensor({Name(part), type, other.scales, other.zero_point},
                         Tensor(type, &value).bytes());
}

int TfliteTensors::ConstantLike(TfliteValue value, const std::string& part, Tensor stored) {
  if (value.is_float()) return Floats(part, stored);
  const QuantParams qparams = frozen_.QParamsOf(value.id, value.storage);
  if (value.storage == DType::kInt16)
    return file_.AddTensor({Name(part), stored.type(), {qparams.scale}}, stored.bytes());
  for (uint8_t& byte : stored.values<uint8_t>()) byte ^= kUnsignedOffset;
  return file_.AddTensor({Name(part),
                          stored.type().As(DType::kInt8),
                          {qparams.scale},
                          static_cast<int>(qparams.zero) - kUnsignedOffset},
                         stored.bytes());
}

int TfliteTensors::Ints(const std::string& part, const Shape& shape, const Shape& values) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  const Tensor ints({DType::kInt32, shape}, narrow.data());
  return file_.AddTensor({Name(part), ints.type()}, ints.bytes());
}

int TfliteTensors::Get(TfliteValue value, const Shape& shape) {
  value = Original(value);
  if (!tensors_.contains(value)) WriteTranspose(value);
  const int x = tensors_.at(value);
  return file_.tensor(x).type.shape == shape ? x : Reshaped(x, shape);
}

int TfliteTensors::Like(int x, const Shape& shape, const char* part) {
  TfliteTensor like = file_.tensor(x);
  like.name = Name(part);
  like.type.shape = shape;
  return file_.AddTensor(std::move(like));
}

int TfliteTensors::Transposed(int x, const std::vector<int>& order) {
  const int y = Like(x, Permuted(file_.tensor(x).type.shape, order), "transposed");
  file_.AddOperator(tflite::kTranspose, {x, Ints("order", {order.begin(), order.end()})}, y);
  return y;
}

int TfliteTensors::Sliced(int x, SliceAttrs slice) {
  Shape shape = file_.tensor(x).type.shape, begin(shape.size());
  if (shape[slice.axis] == slice.size) return x;
  begin[slice.axis] = slice.begin;
  shape[slice.axis] = slice.size;
  const int y = Like(x, shape, "part");
  file_.AddOperator(tflite::kSlice, {x, Ints("begin", begin), Ints("size", shape)}, y);
  return y;
}

std::vector<int32_t> TfliteTensors::FewEnoughToJoin(std::vector<int32_t> parts, int axis) {
  constexpr int kMostInMicro = 10;
  for (int first = 0; frozen_.model.target().is_micro() && std::ssize(parts) > kMostInMicro;
       ++first) {
    if (first + kMostInMicro > std::ssize(parts)) first = 0;
    const auto begin = parts.begin() + first, end = begin + kMostInMicro;
    *begin = Joined({begin, end}, axis);
    parts.erase(begin + 1, end);
  }
  return parts;
}

int TfliteTensors::Joined(const std::vector<int32_t>& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = file_.tensor(parts[0]).type.shape;
  shape[axis] = 0;
  for (const int32_t part : parts) shape[axis] += file_.tensor(part).type.shape[axis];
  const int y = Like(parts[0], shape, "joined");
  const std::vector<int32_t> inputs = FewEnoughToJoin(parts, axis);
  file_.AddOperator(tflite::kConcatenation, inputs, y,
                    tflite::CreateConcatenationOptions(file_.builder(), axis));
  return y;
}

int TfliteTensors::Gathered(int x, const GatherAttrs& gather) {
  std::vector<int32_t> parts;
  for (const SliceAttrs slice : SlicesOf(gather)) parts.push_back(Sliced(x, slice));
  return Joined(parts, gather.axis);
}

int TfliteTensors::LookedUp(int x, const Shape& middles, TfliteValue value, const Tensor& table) {
  const TensorType places = file_.tensor(x).type.As(DType::kInt32);
  const int steps = file_.AddTensor({Name("steps"), places}),
            indices = file_.AddTensor({Name("indices"), places});
  file_.AddOperator(tflite::kCast, {x}, steps);
  const int offsets = Ints("middles", middles);
  file_.AddOperator(tflite::kAdd, {steps, offsets}, indices,
                    tflite::CreateAddOptions(file_.builder()));
  const int entries = ConstantLike(value, "table", table), y = NewLike(value, places.shape);
  file_.AddOperator(tflite::kGather, {entries, indices}, y,
                    tflite::CreateGatherOptions(file_.builder(), 0));
  return y;
}

int TfliteTensors::Reshaped(int x, const Shape& shape) {
  const std::vector<int32_t> sizes(shape.begin(), shape.end());
  const int y = Like(x, shape, "reshaped");
  file_.AddOperator(tflite::kReshape, {x, Ints("shape", shape)}, y,
                    tflite::CreateReshapeOptionsDirect(file_.builder(), &sizes));
  return y;
}

const Node* TfliteTensors::TransposeOf(TfliteValue value) const {
  const auto entry = transposes_.find(Original(value));
  return entry == transposes_.end() ? nullptr : entry->second;
}

void TfliteTensors::WriteTranspose(TfliteValue value) {
  const Node& node = *transposes_.at(value);
  const std::vector<int> order = node.attrs<TransposeAttrs>().WithBatch();
  const std::vector<int32_t> inputs = {Get({node.inputs[0], value.storage}),
                                       Ints("order", {order.begin(), order.end()})};
  file_.AddOperator(tflite::kTranspose.From(order.size() > 4 ? 4 : 2), inputs, Define(value));
}

int TfliteTensors::Padded(TfliteValue value, const std::array<int, 4>& pads, bool lowest) {
  const auto [top, left, bottom, right] = pads;
  Shape shape = AsImages(ShapeOf(value.id));
  const int x = Get(value, shape);
  std::vector<int32_t> inputs = {x,
                                 Ints("padding", {4, 2}, {0, 0, top, bottom, left, right, 0, 0})};
  if (lowest && file_.tensor(x).zero_point != INT8_MIN)
    inputs.push_back(value.is_float()
                         ? Floats("lowest", FloatVector({-FLT_MAX}))
                         : ScalarLike(x, value.storage == DType::kInt16 ? INT16_MIN : 0, "lowest"));
  shape[1] += top + bottom;
  shape[2] += left + right;
  const int y = NewLike(value, shape, "padded");
  file_.AddOperator(inputs.size() == 2 ? tflite::kPad : tflite::kPadV2, inputs, y);
  return y;
}

std::pair<int, tflite::Padding> TfliteTensors::UnderWindow(TfliteValue value, const Window& window,
                                                           bool lowest) {
  if (window.padded() && !window.IsSafelySame())
    return {
        Padded(value, {window.y.before, window.x.before, window.y.after, window.x.after}, lowest),
        tflite::Padding::VALID};
  return {Get(value, AsImages(ShapeOf(value.id))),
          window.padded() ? tflite::Padding::SAME : tflite::Padding::VALID};
}

}  // namespace octavo
