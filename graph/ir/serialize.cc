#include "graph/ir/serialize.h"

#include <algorithm>
#include <array>

namespace octavo {
namespace {

// In the order of Role. These are part of the checkpoint format.
constexpr std::array<const char*, 7> kRoles = {"computed", "input",    "setting",  "parameter",
                                               "state",    "constant", "exchanged"};

absl::StatusOr<Value> ValueFrom(const pb::Graph::Value& proto) {
  const std::optional<DType> dtype = DTypeNamed(proto.dtype());
  const Shape shape(proto.shape().begin(), proto.shape().end());
  const auto* role = std::find(kRoles.begin(), kRoles.end(), proto.role());
  if (!dtype || !IsSane(shape) || role == kRoles.end()) {
    return BadInput("the graph's value '%s' has an unknown type or role.", proto.name());
  }
  Value value = {.type = {*dtype, shape},
                 .role = static_cast<Role>(role - kRoles.begin()),
                 .name = proto.name()};
  value.layout = proto.channels_last() ? Layout::kChannelsLast : Layout::kPlain;
  value.on_host = proto.on_host();
  if (value.role == Role::kConstant) {
    if (std::ssize(proto.data()) != value.type.bytes()) {
      return BadInput("a constant of the graph has the wrong size.");
    }
    value.data = Tensor(value.type, proto.data().data());
  }
  return value;
}

}  // namespace

pb::Graph ToProto(const Graph& graph) {
  pb::Graph proto;
  for (const Value& value : graph.values()) {
    pb::Graph::Value& out = *proto.add_values();
    out.set_dtype(DTypeName(value.type.dtype));
    out.mutable_shape()->Add(value.type.shape.begin(), value.type.shape.end());
    out.set_role(kRoles[static_cast<size_t>(value.role)]);
    if (value.layout == Layout::kChannelsLast) out.set_channels_last(true);
    if (value.on_host) out.set_on_host(true);
    if (!value.name.empty()) out.set_name(value.name);
    if (value.role == Role::kConstant) out.set_data(std::string(value.data.bytes()));
  }
  for (const Node& node : graph.nodes()) {
    pb::Graph::Node& out = *proto.add_nodes();
    out.set_op(node.op);
    out.set_layer(node.layer);
    out.mutable_inputs()->Add(node.inputs.begin(), node.inputs.end());
    out.mutable_outputs()->Add(node.outputs.begin(), node.outputs.end());
    for (const auto& [name, values] : node.attributes.entries()) {
      pb::Graph::Attribute& attribute = *out.add_attributes();
      attribute.set_name(name);
      attribute.mutable_values()->Add(values.begin(), values.end());
    }
  }
  proto.mutable_outputs()->Add(graph.outputs().begin(), graph.outputs().end());
  return proto;
}

absl::Status ReadGraph(const pb::Graph& proto, Graph& graph) {
  for (const pb::Graph::Value& stored : proto.values()) {
    ASSIGN_OR_RETURN(Value value, ValueFrom(stored));
    graph.AddValue(std::move(value));
  }
  const auto exists = [&](ValueId id) { return id >= 0 && id < proto.values_size(); };
  const auto ready = [&](ValueId id) {
    return exists(id) && (graph.value(id).role != Role::kComputed || graph.value(id).producer >= 0);
  };
  for (const pb::Graph::Node& node : proto.nodes()) {
    if (!std::ranges::all_of(node.inputs(), ready) ||
        !std::ranges::all_of(node.outputs(), exists)) {
      return BadInput("layer '%s' uses a value that the graph does not have.", node.layer());
    }
    Attributes::Map attributes;
    for (const pb::Graph::Attribute& attribute : node.attributes()) {
      attributes[attribute.name()].assign(attribute.values().begin(), attribute.values().end());
    }
    graph.SetLayer(node.layer());
    graph.AddNode(node.op(), {node.inputs().begin(), node.inputs().end()},
                  {node.outputs().begin(), node.outputs().end()},
                  Attributes(std::move(attributes)));
  }
  for (ValueId id : proto.outputs()) {
    if (!ready(id)) return BadInput("an output is a value that the graph does not have.");
    graph.AddOutput(id);
  }
  return absl::OkStatus();
}

}  // namespace octavo
