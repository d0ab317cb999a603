#include "formats/onnx/export.h"

#include "formats/onnx/export_ops.h"
#include "formats/onnx/preprocessing.h"
#include "models/regions.h"

namespace octavo {

absl::StatusOr<Exported> ExportFloatOnnx(const ModelGraph& model, const TensorMap& tensors,
                                         const PortOptions& options) {
  OnnxWriter out(HasRegions(model) ? 1 : options.batch);
  std::map<ValueId, std::string> names;
  for (const ValueId id : model.inputs())
    names[id] = options.normalization && !model.HoldsIndices(id)
                    ? AddRawInput(out, model, *options.normalization, options.raw, id)
                    : out.AddInput({model.value(id).name, model.type(id)}, model.layout(id));
  for (const Node& node : model.nodes())
    names[node.outputs[0]] =
        WriteFloatOp(out, model, tensors, node, [&](ValueId id) { return names.at(id); });
  for (const ValueId id : AnswersOf(model)) AddFloatOutput(out, model, options, id, names.at(id));
  return std::move(out).Finish();
}

}  // namespace octavo
