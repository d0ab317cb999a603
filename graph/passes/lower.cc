#include "graph/passes/lower.h"

namespace octavo {

ValueMap::ValueMap(const ModelGraph& model, StepGraph& step) {
  for (const Value& value : model.values()) {
    ids_.push_back(value.persistent() ? step.Named(value.role, value.name, value.type)
                   : value.fixed()    ? step.Constant(value.data)
                                      : kNone);
  }
}

Node ValueMap::Translate(const Node& node) const {
  Node translated = node;
  for (ValueId& id : translated.inputs) id = ids_[id];
  translated.outputs.clear();
  return translated;
}

Values LowerFloat(const ModelGraph& model, Lowering to, const Values& inputs, DType dtype,
                  const std::function<void(ValueId, ValueId)>& made) {
  ValueMap map(model, to.graph);
  const Values own_inputs = model.inputs();
  for (size_t i = 0; i < inputs.size(); ++i)
    map.Set(own_inputs[i],
            model.HoldsIndices(own_inputs[i]) ? inputs[i] : to.graph.Cast(inputs[i], dtype));
  to.samples = to.graph.shape(inputs[0])[0];
  to.dtype = dtype;
  for (const Node& node : model.nodes()) {
    to.graph.SetLayer(node.layer);
    map.Set(node.outputs[0], Lower(to, map.Translate(node)));
    if (made) made(node.outputs[0], map[node.outputs[0]]);
  }
  Values outputs;
  for (ValueId id : model.outputs()) outputs.push_back(to.graph.Cast(map[id], DType::kFloat32));
  return outputs;
}

}  // namespace octavo
