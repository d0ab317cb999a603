#include <algorithm>
#include <map>

#include "formats/read_back.h"
#include "onnx.pb.h"

namespace octavo {
namespace {

class QdqRules {
 public:
  QdqRules(const onnx::GraphProto& graph, const Target& target) : symmetric_(target.symmetric) {
    for (const onnx::TensorProto& tensor : graph.initializer()) constants_[tensor.name()] = &tensor;
    for (const onnx::NodeProto& node : graph.node()) {
      producers_[node.output(0)] = node.op_type();
      for (const std::string& input : node.input()) readers_[input].push_back(node.op_type());
    }
  }

  // The rule that the node breaks, or null.
  const char* BrokenBy(const onnx::NodeProto& node) {
    const std::string& op = node.op_type();
    if (symmetric_ && op.ends_with("uantizeLinear")) {
      const onnx::TensorProto& zero = *constants_.at(node.input(2));
      const bool plain = zero.data_type() == onnx::TensorProto::INT8 &&
                         zero.raw_data().find_first_not_of('\0') == std::string::npos;
      return plain ? nullptr : "every zero point is an int8 0";
    }
    if (op != "Conv" && op != "ConvTranspose" && op != "Gemm") return nullptr;
    if (producers_[node.input(0)] != "DequantizeLinear" ||
        producers_[node.input(1)] != "DequantizeLinear")
      return "a weighted layer's inputs come from a DequantizeLinear";
    if (symmetric_)
      return constants_.contains(node.input(2)) ? nullptr : "a bias is a float constant";
    return readers_[node.output(0)] == std::vector<std::string>{"QuantizeLinear"}
               ? nullptr
               : "only a QuantizeLinear reads a weighted layer";
  }

 private:
  bool symmetric_;
  std::map<std::string, const onnx::TensorProto*> constants_;
  std::map<std::string, std::string> producers_;
  std::map<std::string, std::vector<std::string>> readers_;
};

}  // namespace

absl::Status CheckQdq(const std::string& file, const Target& target,
                      const std::set<std::string>& float_layers) {
  onnx::ModelProto model;
  if (!model.ParseFromString(file)) return BreaksRule(target, "its start", "it is an ONNX model");
  QdqRules rules(model.graph(), target);
  for (const onnx::NodeProto& node : model.graph().node()) {
    const bool in_float = float_layers.contains(node.name().substr(0, node.name().find('/')));
    if (const char* rule = in_float ? nullptr : rules.BrokenBy(node))
      return BreaksRule(target, node.name(), rule);
  }
  return absl::OkStatus();
}

}  // namespace octavo
