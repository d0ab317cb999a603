// How the nodes of an ONNX model hang together. Errors are sentences about "it".
#pragma once

#include <map>
#include <set>

#include "base/status.h"
#include "onnx.pb.h"

namespace octavo {

absl::StatusOr<int64_t> OpsetOf(const onnx::ModelProto& model);

// The nodes that the outputs depend on.
class Structure {
 public:
  using Nodes = std::vector<const onnx::NodeProto*>;

  static absl::StatusOr<Structure> Of(const onnx::GraphProto& graph);

  // In an order in which they can run.
  const Nodes& nodes() const { return nodes_; }
  // The place in that order of the node that makes a value, or -1.
  int PlaceOfMaker(const std::string& value) const;
  // Without the nodes that only ask for its shape. An output has a null reader.
  Nodes ReadersOf(const std::string& value) const;
  // Whether it depends on the values of an input, and not only on their shape.
  bool IsComputed(const std::string& value) const { return computed_.contains(value); }
  // Whether all that happens to it is to be moved, scaled, masked or multiplied into the logits of
  // a softmax.
  bool EndsInSoftmax(const std::string& value) const { return before_softmax_.contains(value); }

 private:
  void Index(const onnx::GraphProto& graph);
  void FindValuesBeforeSoftmax();

  Nodes nodes_;
  std::map<std::string, int> places_;
  std::map<std::string, Nodes> readers_;
  std::set<std::string> computed_, before_softmax_;
};

// Some exporters list the weights as inputs too.
std::vector<const onnx::ValueInfoProto*> TrueInputs(const onnx::GraphProto& graph);

// Whether the op gives the values of its first input, in some shape, order and type.
bool OnlyMoves(const std::string& op);

}  // namespace octavo
