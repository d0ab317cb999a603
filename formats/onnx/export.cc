#include "formats/onnx/export.h"

#include "formats/onnx/export_ops.h"

namespace octavo {

absl::StatusOr<Exported> ExportFloatOnnx(const ModelGraph& model, const TensorMap& tensors,
                                         int64_t batch) {
  OnnxWriter out(batch);
  std::map<ValueId, std::string> names;
  for (const ValueId id : model.inputs())
    names[id] = out.AddInput({model.value(id).name, model.type(id)}, model.layout(id));
  for (const Node& node : model.nodes())
    names[node.outputs[0]] =
        WriteFloatOp(out, model, tensors, node, [&](ValueId id) { return names.at(id); });
  for (const ValueId id : model.outputs())
    out.AddOutput(names.at(id), {model.NameOfOutput(id), model.type(id)}, model.layout(id));
  return std::move(out).Finish();
}

}  // namespace octavo
