#pragma once

#include <map>

#include "formats/exported.h"
#include "onnx.pb.h"

namespace octavo {

// Assembles an ONNX model. Values are known by their names.
class OnnxWriter {
 public:
  // A node under construction.
  class NodeBuilder {
   public:
    explicit NodeBuilder(onnx::NodeProto& node) : node_(node) {}
    NodeBuilder& Int(const std::string& name, int64_t value);
    NodeBuilder& Ints(const std::string& name, const Shape& values);
    NodeBuilder& Float(const std::string& name, float value);
    NodeBuilder& Text(const std::string& name, const std::string& value);
    const std::string& output() const { return node_.output(0); }
    // Gives the node another, and returns it.
    std::string SecondOutput() { return *node_.add_output() = output() + "/second"; }

   private:
    onnx::AttributeProto& Add(const std::string& name, onnx::AttributeProto::AttributeType type);
    onnx::NodeProto& node_;
  };

  // `batch` is 0 for any size.
  explicit OnnxWriter(int64_t batch);

  // For an op that a later version of ONNX has brought.
  void RequireOpset(int64_t version);

  // New values are named after this layer.
  void SetLayer(const std::string& layer) { layer_ = layer; }

  NodeBuilder Node(const std::string& op, const std::vector<std::string>& inputs);
  // A name that is taken gets a number.
  std::string Initializer(const std::string& name, const Tensor& tensor);
  // The same, but only once for each name, since layers may share their weights.
  std::string Weights(const std::string& name, const Tensor& tensor);
  std::string Constant(const std::string& part, const Tensor& tensor) {
    return Initializer(layer_ + "/" + part, tensor);
  }
  std::string Ints(const std::string& part, const Shape& values) {
    return Constant(part, {{DType::kInt64, {std::ssize(values)}}, values.data()});
  }
  std::string Scalar(const std::string& part, float value) {
    return Constant(part, {{DType::kFloat32, {}}, &value});
  }

  // A tensor of one sample and that rank, for each sample of the batch.
  std::string RepeatedForBatch(const std::string& one, size_t rank);

  // The shapes and layouts are those of the model's values. An output must be a node's.
  std::string AddInput(Port port, Layout layout);
  void AddOutput(const std::string& value, Port port, Layout layout);

  absl::StatusOr<Exported> Finish() &&;

 private:
  std::string Unique(const std::string& name);
  Port Declare(Port port, Layout layout, onnx::ValueInfoProto& info) const;

  int64_t batch_;
  onnx::ModelProto model_;
  Exported exported_;
  std::string layer_;
  std::map<std::string, int> names_;  // With how often each is used.
  std::map<std::string, std::string> weights_;
};

}  // namespace octavo
