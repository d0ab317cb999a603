#include "formats/tflite_tensors.h"

#include "absl/strings/str_cat.h"
#include "graph/op.h"

namespace octavo {

std::string TfliteTensors::Name(const std::string& part) {
  std::string name = part.empty() ? layer_ : layer_ + "/" + part;
  if (const int earlier = names_[name]++) absl::StrAppend(&name, "/", earlier);
  return name;
}

int TfliteTensors::OnGridOf(ValueId codes, const Shape& shape, const std::string& part,
                            DType dtype) {
  const Grid grid = model_.GridOf(codes);
  TfliteTensor tensor = {Name(part), {dtype, shape}};
  if (dtype != DType::kFloat32) {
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
  while (g_.producer(codes).op == kView) codes = g_.producer(codes).inputs[0];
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
  const std::vector<int> order = AxisOrder(node);
  const std::vector<int32_t> inputs = {Get(node.inputs[0]),
                                       Ints("order", {order.begin(), order.end()})};
  file_.AddOperator(tflite::kTranspose, inputs, Define(node.outputs[0]));
}

}  // namespace octavo
