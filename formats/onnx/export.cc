#include "formats/onnx/export.h"

#include "formats/onnx/export_ops.h"
#include "graph/lower.h"
#include "graph/model.h"

namespace octavo {

absl::StatusOr<Exported> ExportFloatOnnx(const Graph& model, const TensorMap& tensors,
                                         int64_t batch) {
  OnnxWriter out(batch);
  std::map<ValueId, std::string> names = {
      {model.Find(kModelInput), out.AddInput({kModelInput, {DType::kFloat32, InputShape(model)}})}};
  for (const Node& node : model.nodes()) {
    std::vector<std::string> inputs;
    for (const ValueId id : node.inputs) {
      const Value& value = model.value(id);
      if (value.type.dtype != DType::kFloat32) continue;
      if (!names.contains(id)) {
        const Tensor& tensor = value.persistent() ? tensors.at(value.name) : value.data;
        names[id] =
            out.Initializer(value.persistent() ? value.name : node.layer + "/constant",
                            tensor.shape().size() == 4 ? Transposed(tensor, {0, 3, 1, 2}) : tensor);
      }
      inputs.push_back(names[id]);
    }
    names[node.outputs[0]] = WriteOp(out, model, node, std::move(inputs));
  }
  for (const ValueId id : model.outputs())
    out.AddOutput(names.at(id), {"output", {DType::kFloat32, SampleShape(model.shape(id))}});
  return std::move(out).Finish();
}

}  // namespace octavo
