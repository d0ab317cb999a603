#include "formats/onnx/preprocessing.h"

#include "base/layout.h"

namespace octavo {
namespace {

std::string NumbersFor(OnnxWriter& out, const char* part, const std::vector<double>& numbers,
                       const ModelGraph& model, const Values& ports, ValueId id) {
  return out.Constant(part,
                      ToChannelsFirst(NumbersOfPort(numbers, model, ports, id), model.layout(id)));
}

}  // namespace

std::string AddRawInput(OnnxWriter& out, const ModelGraph& model,
                        const Normalization& normalization, DType raw, ValueId id) {
  Port port = {model.value(id).name, model.type(id).As(raw)};
  if (raw != DType::kFloat32) port.scale = 1;
  if (raw == DType::kInt8) port.zero_point = -kUnsignedOffset;
  std::string x = out.AddInput(port, model.layout(id));
  out.SetLayer(port.name);
  if (raw != DType::kFloat32)
    x = out.Node("Cast", {x}).Int("to", onnx::TensorProto::FLOAT).output();
  if (raw == DType::kInt8) x = out.Node("Add", {x, out.Scalar("offset", kUnsignedOffset)}).output();
  if (normalization.divide_by != 1)
    x = out.Node("Div", {x, out.Scalar("divisor", Widen(normalization.divide_by))}).output();
  const Units& units = normalization.units;
  x = out.Node("Sub", {x, NumbersFor(out, "mean", units.means, model, model.inputs(), id)})
          .output();
  return out.Node("Div", {x, NumbersFor(out, "std", units.deviations, model, model.inputs(), id)})
      .output();
}

void AddFloatOutput(OnnxWriter& out, const ModelGraph& model, const PortOptions& options,
                    ValueId id, std::string y) {
  if (const std::optional<Units>& units = options.units) {
    y = out.Node("Mul", {y, NumbersFor(out, "std", units->deviations, model, model.outputs(), id)})
            .output();
    y = out.Node("Add", {y, NumbersFor(out, "mean", units->means, model, model.outputs(), id)})
            .output();
  }
  out.AddOutput(y, {model.NameOfOutput(id), model.type(id)}, model.layout(id));
}

}  // namespace octavo
