#include "formats/onnx/writer.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace octavo {
namespace {

onnx::TensorProto::DataType OnnxType(DType dtype) {
  using Type = onnx::TensorProto;
  static const std::map<DType, Type::DataType> kTypes = {{DType::kFloat32, Type::FLOAT},
                                                         {DType::kUint8, Type::UINT8},
                                                         {DType::kInt8, Type::INT8},
                                                         {DType::kInt32, Type::INT32},
                                                         {DType::kInt64, Type::INT64}};
  return kTypes.at(dtype);
}

}  // namespace

onnx::AttributeProto& OnnxWriter::NodeBuilder::Add(const std::string& name,
                                                   onnx::AttributeProto::AttributeType type) {
  onnx::AttributeProto& attribute = *node_.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

OnnxWriter::NodeBuilder& OnnxWriter::NodeBuilder::Int(const std::string& name, int64_t value) {
  Add(name, onnx::AttributeProto::INT).set_i(value);
  return *this;
}

OnnxWriter::NodeBuilder& OnnxWriter::NodeBuilder::Ints(const std::string& name,
                                                       const Shape& values) {
  Add(name, onnx::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  return *this;
}

OnnxWriter::NodeBuilder& OnnxWriter::NodeBuilder::Float(const std::string& name, float value) {
  Add(name, onnx::AttributeProto::FLOAT).set_f(value);
  return *this;
}

OnnxWriter::NodeBuilder& OnnxWriter::NodeBuilder::Text(const std::string& name,
                                                       const std::string& value) {
  Add(name, onnx::AttributeProto::STRING).set_s(value);
  return *this;
}

OnnxWriter::OnnxWriter(int64_t batch) : batch_(batch) {
  constexpr int64_t kFirstWithHardSwish = 14;
  model_.add_opset_import();
  RequireOpset(kFirstWithHardSwish);
  model_.set_producer_name("octavo");
  model_.mutable_graph()->set_name("main");
}

// Up to version 17, every op that octavo writes keeps its inputs and attributes.
void OnnxWriter::RequireOpset(int64_t version) {
  OCTAVO_CHECK(version <= 17);
  onnx::OperatorSetIdProto& opset = *model_.mutable_opset_import(0);
  opset.set_version(std::max(opset.version(), version));
  model_.set_ir_version(opset.version() < 15 ? 7 : 8);
}

std::string OnnxWriter::Unique(const std::string& name) {
  const int earlier = names_[name]++;
  return earlier == 0 ? name : absl::StrCat(name, "/", earlier);
}

OnnxWriter::NodeBuilder OnnxWriter::Node(const std::string& op,
                                         const std::vector<std::string>& inputs) {
  onnx::NodeProto& node = *model_.mutable_graph()->add_node();
  node.set_op_type(op);
  node.set_name(Unique(layer_ + "/" + op));
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(node.name());
  return NodeBuilder(node);
}

std::string OnnxWriter::Initializer(const std::string& name, const Tensor& tensor) {
  onnx::TensorProto& proto = *model_.mutable_graph()->add_initializer();
  proto.set_name(Unique(name));
  proto.set_data_type(OnnxType(tensor.type().dtype));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_raw_data(tensor.data(), tensor.bytes().size());
  return proto.name();
}

std::string OnnxWriter::Weights(const std::string& name, const Tensor& tensor) {
  if (!weights_.contains(name)) weights_[name] = Initializer(name, tensor);
  return weights_[name];
}

std::string OnnxWriter::RepeatedForBatch(const std::string& one, size_t rank) {
  if (batch_ == 1) return one;
  const std::string of_input = Node("Shape", {exported_.inputs[0].name}).output();
  const std::string batch =
      Node("Slice", {of_input, Ints("starts", {0}), Ints("ends", {1})}).output();
  const std::string shape =
      Node("Concat", {batch, Ints("ones", Shape(rank - 1, 1))}).Int("axis", 0).output();
  return Node("Expand", {one, shape}).output();
}

Port OnnxWriter::Declare(Port port, Layout layout, onnx::ValueInfoProto& info) const {
  port.layout = LayoutName(port.type.shape.size(), layout, /*channels_first=*/true);
  port.type.shape = ChannelsFirst(port.type.shape, layout);
  port.type.shape[0] = batch_ == 0 ? -1 : batch_;
  info.set_name(port.name);
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(OnnxType(port.type.dtype));
  for (const int64_t size : port.type.shape)
    size < 0 ? type.mutable_shape()->add_dim()->set_dim_param("batch")
             : type.mutable_shape()->add_dim()->set_dim_value(size);
  return port;
}

std::string OnnxWriter::AddInput(Port port, Layout layout) {
  port.name = Unique(port.name);
  // Indices are int64, as in the models that they come from.
  if (port.type.dtype == DType::kInt32) port.type.dtype = DType::kInt64;
  return exported_.inputs
      .emplace_back(Declare(std::move(port), layout, *model_.mutable_graph()->add_input()))
      .name;
}

void OnnxWriter::AddOutput(const std::string& value, Port port, Layout layout) {
  port.name = Unique(port.name);
  for (onnx::NodeProto& node : *model_.mutable_graph()->mutable_node()) {
    std::ranges::replace(*node.mutable_input(), value, port.name);
    std::ranges::replace(*node.mutable_output(), value, port.name);
  }
  exported_.outputs.push_back(
      Declare(std::move(port), layout, *model_.mutable_graph()->add_output()));
}

absl::StatusOr<Exported> OnnxWriter::Finish() && {
  const auto bytes = static_cast<int64_t>(model_.ByteSizeLong());
  if (bytes > INT32_MAX)
    return BadInput("The model takes %s, and a .onnx file holds 2 GiB. Make it smaller.",
                    ByteSize(bytes));
  exported_.bytes = model_.SerializeAsString();
  return std::move(exported_);
}

}  // namespace octavo
