#include "formats/tflite/tensors.h"

#include <cfloat>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "graph/ops/op.h"

namespace octavo {

std::string TfliteTensors::Name(const std::string& part) {
  std::string name = part.empty() ? layer_ : layer_ + "/" + part;
  if (const int earlier = names_[name]++) absl::StrAppend(&name, "/", earlier);
  return name;
}

int TfliteTensors::OnGridOf(ValueId codes, const Shape& shape, const std::string& part,
                            DType dtype) {
  if (g_.type(codes).dtype == DType::kFloat32) dtype = DType::kFloat32;
  TfliteTensor tensor = {Name(part), {dtype, shape}};
  if (dtype != DType::kFloat32) {
    const Grid grid = model_.GridOf(codes);
    tensor.scales = {grid.scale};
    tensor.zero_point = static_cast<int>(grid.zero) - (dtype == DType::kInt8 ? kCodeOffset : 0);
  }
  return file_.AddTensor(std::move(tensor));
}

int TfliteTensors::CodeLike(int like, int code, const std::string& part) {
  const TfliteTensor other = file_.tensor(like);
  return file_.AddTensor({Name(part), {DType::kInt8, {1}}, other.scales, other.zero_point},
                         std::string(1, static_cast<char>(code - kCodeOffset)));
}

int TfliteTensors::Ints(const std::string& part, const Shape& shape, const Shape& values) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  const Tensor ints({DType::kInt32, shape}, narrow.data());
  return file_.AddTensor({Name(part), ints.type()}, ints.bytes());
}

ValueId TfliteTensors::Viewed(ValueId codes) const {
  while (ComesFrom(codes, kView)) codes = g_.producer(codes).inputs[0];
  return codes;
}

int TfliteTensors::Get(ValueId codes, const Shape& shape) {
  codes = Viewed(codes);
  if (!tensors_.contains(codes)) Transpose(g_.producer(codes));
  const int x = tensors_.at(codes);
  if (file_.tensor(x).type.shape == shape) return x;
  const std::vector<int32_t> sizes(shape.begin(), shape.end());
  const int y = OnGridOf(codes, shape, "reshaped");
  file_.AddOperator(tflite::kReshape, {x, Ints("shape", shape)}, y,
                    tflite::CreateReshapeOptionsDirect(file_.builder(), &sizes));
  return y;
}

void TfliteTensors::Transpose(const Node& node) {
  OCTAVO_CHECK(node.op == "transpose");  // Any other op lacks its exporter.
  const std::vector<int> order = AxisOrder(node);
  const std::vector<int32_t> inputs = {Get(node.inputs[0]),
                                       Ints("order", {order.begin(), order.end()})};
  file_.AddOperator(tflite::kTranspose, inputs, Define(node.outputs[0]));
}

int TfliteTensors::Padded(ValueId codes, const Shape& pads, bool lowest) {
  Shape shape = AsImages(g_.shape(codes));
  const int x = Get(codes, shape);
  std::vector<int32_t> inputs = {
      x, Ints("padding", {4, 2}, {0, 0, pads[0], pads[1], pads[2], pads[3], 0, 0})};
  if (lowest && file_.tensor(x).zero_point != INT8_MIN)
    inputs.push_back(file_.tensor(x).scales.empty() ? Floats("lowest", FloatVector({-FLT_MAX}))
                                                    : CodeLike(x, 0, "lowest"));
  shape[1] += pads[0] + pads[1];
  shape[2] += pads[2] + pads[3];
  const int y = OnGridOf(codes, shape, "padded");
  file_.AddOperator(inputs.size() == 2 ? tflite::kPad : tflite::kPadWithValue, inputs, y);
  return y;
}

std::pair<int, tflite::Padding> TfliteTensors::UnderWindow(ValueId codes, const Window& w,
                                                           bool lowest) {
  if (w.padded() && !w.IsSafelySame())
    return {Padded(codes, {w.y.before, w.y.after, w.x.before, w.x.after}, lowest),
            tflite::Padding::VALID};
  return {Get(codes, AsImages(g_.shape(codes))),
          w.padded() ? tflite::Padding::SAME : tflite::Padding::VALID};
}

}  // namespace octavo
