#include "models/stored_model.h"

#include <algorithm>

#include "base/text.h"
#include "graph/ir/serialize.h"
#include "graph/ops/op.h"
#include "kernels/plugins.h"

namespace octavo {
namespace {

bool IsPossibleValue(const ModelGraph& model, ValueId id) {
  constexpr int64_t kMostValues = int64_t{1} << 30;
  const Value& value = model.value(id);
  const Shape& shape = value.type.shape;
  const bool needs_name = value.persistent() || value.role == Role::kInput;
  if (value.type.elements() < 1 || value.type.elements() > kMostValues ||
      (needs_name && model.Find(value.name) != id))
    return false;
  if (value.fixed()) return (value.layout == Layout::kChannelsLast) == (shape.size() == 4);
  return (value.role == Role::kInput || value.producer >= 0) &&
         (value.type.dtype == DType::kFloat32 ||
          (value.role == Role::kInput && model.HoldsIndices(id))) &&
         shape.size() >= 2 && shape.size() <= kMaxRank &&
         (value.role != Role::kInput ||
          (shape[0] == 1 && value.layout == ModelGraph::LayoutOfSample(SampleShape(shape))));
}

absl::Status CheckStoredNode(const ModelGraph& model, int index) {
  const Node& node = model.nodes()[index];
  if (node.outputs.size() != 1 || model.value(node.outputs[0]).producer != index ||
      model.value(node.outputs[0]).role != Role::kComputed)
    return BadInput("it does not have one output of its own.");
  if (node.inputs.empty() || (model.value(node.inputs[0]).fixed() && DefOf(node).activations != 0))
    return BadInput("it reads no activation.");
  if (node.op.starts_with(kCustomPrefix)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Shape shape, InferShape(model, node));
  const ValueId output = node.outputs[0];
  if (shape == model.shape(output) && InferLayout(model, node, shape) == model.layout(output))
    return absl::OkStatus();
  return BadInput("its output is stored as %s, but its op gives %s, or another layout.",
                  ToString(model.shape(output)), ToString(shape));
}

absl::Status CheckStoredModel(const ModelGraph& model) {
  const auto is_computed = [&](ValueId id) {
    const Value& value = model.value(id);
    return value.producer >= 0 && !value.type.shape.empty() && value.type.shape[0] == 1;
  };
  if (model.inputs().empty() || model.outputs().empty() ||
      !std::ranges::all_of(model.outputs(), is_computed))
    return BadInput("it has no input, or no output that a layer computes.");
  for (ValueId id = 0; id < std::ssize(model.values()); ++id) {
    if (!IsPossibleValue(model, id))
      return BadInput("value %d, of %s, is none that a model can have.", id,
                      ToString(model.shape(id)));
  }
  for (int index = 0; index < std::ssize(model.nodes()); ++index)
    RETURN_IF_ERROR(
        At("layer " + Shown(model.nodes()[index].layer), CheckStoredNode(model, index)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelGraph> ModelFromProto(const pb::Graph& proto) {
  ModelGraph model;
  absl::Status status = ReadGraph(proto, model);
  for (const Node& node : model.nodes()) {
    if (node.op.starts_with(kCustomPrefix) || (node.op != "custom" && Ops().ops.contains(node.op)))
      continue;
    return BadInput("layer '%s' is a '%s', which this release does not have. Use a newer octavo.",
                    Shown(node.layer), Shown(node.op));
  }
  if (status.ok()) status = CheckStoredModel(model);
  if (status.ok()) return model;
  return BadInput("The checkpoint's graph is not valid: %s Use the file as octavo wrote it.",
                  status.message());
}

}  // namespace octavo
