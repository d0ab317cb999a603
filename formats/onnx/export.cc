#include "formats/onnx/export.h"

#include "formats/onnx/export_ops.h"
#include "graph/passes/lower.h"
#include "models/model.h"

namespace octavo {

absl::StatusOr<Exported> ExportFloatOnnx(const Graph& model, const TensorMap& tensors,
                                         int64_t batch) {
  OnnxWriter out(batch);
  std::map<ValueId, std::string> names = {
      {model.Find(kModelInput), out.AddInput({kModelInput, {DType::kFloat32, InputShape(model)}})}};
  for (const Node& node : model.nodes())
    names[node.outputs[0]] =
        WriteFloatOp(out, model, tensors, node, [&](ValueId id) { return names.at(id); });
  for (const ValueId id : model.outputs())
    out.AddOutput(names.at(id), {"output", {DType::kFloat32, SampleShape(model.shape(id))}});
  return std::move(out).Finish();
}

}  // namespace octavo
