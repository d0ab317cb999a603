// Walks a model's fused layers, and converts its values where float and integer parts meet, or
// where the widths change.
#include "formats/tflite/export.h"

#include "base/text.h"
#include "formats/description.h"
#include "formats/tflite/layers.h"
#include "formats/tflite/preprocessing.h"
#include "graph/ops/regions.h"

namespace octavo {
namespace {

class TfliteExporter {
 public:
  TfliteExporter(const FrozenModel& frozen, const PortOptions& options)
      : frozen_(frozen),
        model_(frozen.model),
        options_(options),
        tensors_(frozen, options.batch),
        file_(tensors_.file()) {}

  absl::StatusOr<Exported> Run(const Describer& describe) && {
    for (const ValueId id : model_.graph().inputs()) AddInput(id);
    for (const FusedLayer& layer : model_.layers())
      layer.rule() == QuantRule::kOnRegions ? LeaveToHost(layer.first()) : AddLayer(layer);
    for (const ValueId id : HasRegions(model_.graph()) ? Values() : model_.graph().outputs())
      AddOutput({id, model_.PortStorage(id)},
                PlainNameOfOutput(model_.graph(), outputs_.names.size()));
    RETURN_IF_ERROR(status_);
    EndGraph();
    exported_.bytes = file_.Finish(describe(exported_));
    return std::move(exported_);
  }

 private:
  Port PortOf(int index, ValueId id) const {
    const TfliteTensor& tensor = file_.tensor(index);
    return {
        tensor.name,
        tensor.type,
        LayoutName(tensor.type.shape.size(), model_.graph().layout(id), /*channels_first=*/false),
        tensor.scales.empty() ? 0 : tensor.scales[0],
        tensor.zero_point,
        HasRegions(model_.graph()) ? signature_ : ""};
  }

  void EndGraph() {
    file_.EndGraph(signature_, std::exchange(inputs_, {}), std::exchange(outputs_, {}));
  }

  // LiteRT has no operators for regions. What such an op reads is an output, and crops begin
  // another graph: one for all proposals at once, and one for a single detection, since most are
  // padding.
  void LeaveToHost(const Node& node) {
    const ModelGraph& graph = model_.graph();
    const auto as_made = [&](ValueId id) {
      return TfliteValue{id,
                         model_.IsMadeInFloat(id) ? DType::kFloat32 : model_.SpecOf(id)->storage};
    };
    for (const ValueId id : node.inputs) {
      if (model_.MakerOf(id)->rule() != QuantRule::kOnRegions && given_to_host_.insert(id).second)
        AddOutput(as_made(id), graph.LayerOf(id));
    }
    if (node.op != "crop_regions") return;
    EndGraph();
    const ValueId id = node.outputs[0];
    const bool is_of_proposals = graph.producer(node.inputs[0]).op == "propose";
    signature_ = is_of_proposals ? "boxes" : "masks";
    tensors_.SetBatch(is_of_proposals ? graph.shape(id)[0] : 1);
    tensors_.SetLayer(node.layer);
    const int x = WriteActivation(
        id, model_.IsReadQuantized(id) ? model_.SpecOf(id)->storage : DType::kFloat32);
    inputs_.Add(x, node.layer);
    exported_.inputs.push_back(PortOf(x, id));
  }

  void AddInput(ValueId id) {
    tensors_.SetLayer(model_.graph().LayerOf(id));
    const int x = WriteInput(id);
    inputs_.Add(x, model_.graph().LayerOf(id));
    exported_.inputs.push_back(PortOf(x, id));
  }

  int WriteInput(ValueId id) {
    if (model_.graph().HoldsIndices(id))
      return tensors_.Bind(
          {id, DType::kInt32},
          file_.AddTensor({tensors_.Name(), {DType::kInt32, tensors_.ShapeOf(id)}}));
    if (options_.normalization)
      return WriteRawInput(frozen_, options_, id, tensors_, exported_.notes);
    return WriteActivation(id, model_.PortStorage(id));
  }

  int WriteActivation(ValueId id, DType storage) {
    const TfliteValue quantized = {id, storage}, value = model_.IsReadInFloat(id)
                                                             ? TfliteValue{id, DType::kFloat32}
                                                             : quantized;
    const int x =
        tensors_.Bind(value, tensors_.NewLike(value, tensors_.ShapeOf(id), "", options_.io));
    if (model_.IsReadQuantized(id) && !IsStoredForm(x))
      file_.AddOperator(tflite::kQuantize, {x}, tensors_.Define(quantized));
    return x;
  }

  bool IsStoredForm(int tensor) const {
    const DType dtype = file_.tensor(tensor).type.dtype;
    return dtype == DType::kInt8 || dtype == DType::kInt16;
  }

  // Writes `value` from the form in which it is quantized, or that from its float form.
  void Convert(TfliteValue value) {
    const DType own = model_.SpecOf(value.id)->storage;
    const int x = tensors_.Get({value.id, value.storage == own ? DType::kFloat32 : own});
    file_.AddOperator(value.is_float() ? tflite::kDequantize : tflite::kQuantize, {x},
                      tensors_.Define(value));
  }

  void AddLayer(const FusedLayer& layer) {
    tensors_.SetLayer(layer.name());
    for (const ValueId id : layer.first().inputs) {
      if (!model_.graph().value(id).fixed() && !model_.graph().HoldsIndices(id) &&
          !tensors_.Has({id, layer.storage}))
        Convert({id, layer.storage});
    }
    WriteLayer({frozen_, layer, tensors_, status_});
    const QuantSpec* spec = model_.SpecOf(layer.output());
    if (layer.form == FusedLayer::kFloat && spec != nullptr)
      Convert({layer.output(), spec->storage});
  }

  void AddOutput(TfliteValue value, const std::string& name) {
    const ValueId id = value.id;
    if (!tensors_.Has(value)) Convert(value);
    int y = tensors_.Get(value);
    const DType io = options_.units ? DType::kFloat32 : options_.io;
    if (io == DType::kFloat32 ? !value.is_float()
                              : io == DType::kUint8 && value.storage == DType::kUint8) {
      const int x = std::exchange(y, tensors_.NewLike(value, tensors_.ShapeOf(id), "output", io));
      file_.AddOperator(io == DType::kUint8 ? tflite::kQuantize : tflite::kDequantize, {x}, y);
    }
    if (options_.units) y = WriteInUnits(model_.graph(), *options_.units, id, y, tensors_);
    // The tensor of an output without a name of its own is called after its layer.
    if (!model_.graph().value(id).name.empty() || HasRegions(model_.graph())) {
      // A tensor has only one name.
      if (std::ranges::count(inputs_.tensors, y) + std::ranges::count(outputs_.tensors, y) > 0)
        y = tensors_.Reshaped(y, tensors_.ShapeOf(id));
      file_.Rename(y, name);
    }
    outputs_.Add(y, name);
    exported_.outputs.push_back(PortOf(y, id));
  }

  const FrozenModel& frozen_;
  const QuantizedModel& model_;
  const PortOptions& options_;

  TfliteTensors tensors_;
  TfliteFile& file_;
  // Of the graph that is being written.
  std::string signature_ = "serving_default";
  TfliteFile::Ports inputs_, outputs_;
  std::set<ValueId> given_to_host_;
  Exported exported_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Exported> ExportTflite(const FrozenModel& frozen, const PortOptions& options,
                                      const Describer& describe) {
  constexpr int64_t kLargestFile = int64_t{2000} << 20;
  int64_t bytes = 0;
  for (const FusedLayer& layer : frozen.model.layers()) {
    if (layer.rule() != QuantRule::kWeighted) continue;
    const TensorType weights = frozen.model.graph().type(layer.first().inputs[1]);
    bytes += layer.form == FusedLayer::kFloat ? weights.bytes() : weights.elements();
  }
  if (bytes > kLargestFile) {
    return BadInput("The model takes %s, and a .tflite file holds %s. Make it smaller.",
                    ByteSize(bytes), ByteSize(kLargestFile));
  }
  return TfliteExporter(frozen, options).Run(describe);
}

}  // namespace octavo
