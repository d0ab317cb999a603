#include "quant/targets/checks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "graph/ops/regions.h"
#include "quant/targets/ethos_u.h"
#include "quant/targets/rewrites.h"

namespace octavo {
namespace {

// Why the target cannot run a node and what to use in its place, or an empty string.
std::string ProblemWith(const QuantizedModel& model, const FusedLayer& layer, const Node& node) {
  const Target& target = model.target();
  if (DefOf(node).quant == QuantRule::kOnRegions)
    return target.edge_tpu || target.is_micro()
               ? "a step on regions. Use a detector of one stage, or another target"
               : "";
  if (target.edge_tpu && layer.form == FusedLayer::kFloat)
    return "it is left in float. Take it out of quantization.layers";
  if (target.edge_tpu && model.graph().shape(node.outputs[0]).size() > 4)
    return "a sample of over three axes. Reshape it to fewer";
  // A model with the op of a plug-in trains, and CheckExportable says that it has no export.
  if (DefOf(node).quant == QuantRule::kFloatOnly) return "";
  const auto row = target.ops->find(node.op);
  const OpSupport support = row != target.ops->end() ? row->second : OpSupport{OpSupport::kRefused};
  if (const char* problem = support.limit != nullptr ? support.limit(model, node) : nullptr)
    return problem;
  return support.kind == OpSupport::kRefused ? node.op + ". Use other layers, or another target"
                                             : "";
}

absl::Status CheckOps(const QuantizedModel& model) {
  std::map<std::string, std::vector<std::string>> layers;  // By problem.
  for (const FusedLayer& layer : model.layers()) {
    for (const Node& node : layer.ops) {
      const std::string problem = ProblemWith(model, layer, node);
      if (!problem.empty() && std::ranges::count(layers[problem], node.layer) == 0)
        layers[problem].push_back(node.layer);
    }
  }
  if (layers.empty()) return absl::OkStatus();
  std::string list;
  for (const auto& [problem, names] : layers)
    absl::StrAppend(&list, "\n  ", Listed(names), ": ", problem, ".");
  return BadInput(
      "target is %s, but %s:%s", model.target().name,
      model.target().edge_tpu ? "these layers would leave the chip" : "it cannot run these layers",
      list);
}

absl::Status CheckIntegerForm(const QuantizedModel& model, const FusedLayer& layer) {
  constexpr int64_t kMostProducts = 1 << 16;
  const Node& node = layer.first();
  if (DefOf(node).quant == QuantRule::kFloatOnly) {
    return BadInput(
        "model: layer %s is the op %s, which has no integer form. Leave it in float: --set "
        "'quantization.layers.\"%s\".float=true'",
        node.layer, node.op, node.layer);
  }
  const bool is_wide = layer.storage == DType::kInt16;
  if (const std::string* op = model.DecomposedOp(layer.output()); op != nullptr && !is_wide) {
    const int64_t most = Ops().ops.at(*op).most_integer_channels;
    const int64_t given = model.graph().type(node.inputs[0]).columns();
    if (given > most && model.DecomposedOp(node.inputs[0]) == nullptr) {
      return BadInput(
          "model: layer %s takes a %s over %s, and for %s its int8 form is too coarse past %s. "
          "Use the target onnxruntime or tensorrt or, with tflite, give it 16 bits: --set "
          "'quantization.layers.\"%s\".activation_bits=16'",
          node.layer, *op, Counted(given, "channel"), model.target().name, WithCommas(most),
          node.layer);
    }
  }
  const int64_t channels = model.graph().type(node.outputs[0]).columns();
  const int64_t most =
      is_wide ? DefOf(node).most_int16_channels : DefOf(node).most_integer_channels;
  if (layer.form == FusedLayer::kInteger && channels > most) {
    return BadInput(
        "model: layer %s takes a %s over %s, and the integer form is safe only up to %s. Leave "
        "it out, and apply it to the model's output.",
        node.layer, node.op, Counted(channels, "channel"), WithCommas(most));
  }
  const bool is_product = node.op == "matmul";
  if (DefOf(node).quant != QuantRule::kWeighted && !is_product) return absl::OkStatus();
  const int64_t products = is_product ? model.graph().type(node.inputs[0]).columns()
                                      : model.graph().type(node.inputs[1]).elements() / channels;
  // An activation lies up to twice as many steps from zero as a weight.
  const int64_t most_products = is_product ? kMostProducts / 2 : kMostProducts;
  if (products <= most_products) return absl::OkStatus();
  return BadInput(
      "model: layer %s adds %s products for each output, and an int32 accumulator is safe "
      "only up to %s. Pool its input first.",
      node.layer, WithCommas(products), WithCommas(most_products));
}

std::string CacheNote(const ModelGraph& model) {
  constexpr int64_t kCacheBytes = 7 << 20;
  int64_t bytes = 0;
  for (const Node& node : model.nodes()) {
    if (DefOf(node).quant == QuantRule::kWeighted)
      bytes += model.type(node.inputs[1]).elements() +
               model.type(node.outputs[0]).columns() * SizeOf(DType::kInt32);
  }
  return absl::StrFormat(
      "The weights take %s, and the Edge TPU caches about %s%s.", ByteSize(bytes),
      ByteSize(kCacheBytes),
      bytes > kCacheBytes ? ": the rest comes from the host for each sample, which is slow" : "");
}

}  // namespace

absl::Status CheckQuantizable(const QuantizedModel& model) {
  for (const FusedLayer& layer : model.layers()) {
    if (layer.form != FusedLayer::kFloat) RETURN_IF_ERROR(CheckIntegerForm(model, layer));
  }
  return absl::OkStatus();
}

absl::Status CheckTargetRules(const QuantizedModel& model, const pb::Export& settings) {
  const Target& target = model.target();
  if (settings.batch() == 0 && !target.qdq)
    return BadInput("export.batch is dynamic, which only an ONNX model can be. Give a number.");
  if (settings.io() == pb::Export::UINT8 && target.symmetric)
    return BadInput(
        "export.io is uint8, which TensorRT does not quantize to. Use int8 or float32.");
  if (HasRegions(model.graph()) && settings.batch() != 1)
    return BadInput("export.batch must be 1 for a model with regions. Remove it.");
  if (target.edge_tpu && settings.batch() != 1)
    return BadInput("export.batch must be 1 for the Edge TPU. Remove it.");
  if (target.edge_tpu && settings.io() == pb::Export::FLOAT32)
    return BadInput("export.io is float32, and the Edge TPU has no floats. Use int8 or uint8.");
  return CheckOps(model);
}

DType IoType(const pb::Export& settings, const Target& target) {
  if (settings.has_io() ? settings.io() == pb::Export::FLOAT32 : target.qdq) return DType::kFloat32;
  return settings.io() == pb::Export::UINT8 ? DType::kUint8 : DType::kInt8;
}

std::vector<std::string> TargetNotes(const QuantizedModel& model, const pb::Export& settings) {
  std::vector<std::string> notes = RewriteNotes(model);
  if (model.target().edge_tpu) notes.push_back(CacheNote(model.graph()));
  if (const std::vector<std::string> names =
          model.target().is_micro() ? LayersOffEthos(model) : std::vector<std::string>();
      !names.empty())
    notes.push_back("An Ethos-U55 would leave these layers to the CPU: " + Listed(names, "and", 3) +
                    ".");
  if (model.target().is_micro() && model.scheme().job.has_search() &&
      model.scheme().choices.int4_layers().empty())
    notes.emplace_back(
        "To fit max_bytes, calibration may give layers 4-bit weights. TFLite Micro unpacks each "
        "such layer in its arena, which then grows.");
  if (IoType(settings, model.target()) == DType::kFloat32) return notes;
  if (!settings.preprocess() && std::ranges::any_of(model.graph().inputs(), [&](ValueId id) {
        return model.IsReadInFloat(id);
      }))
    notes.emplace_back("The export's input is float32, since a float layer reads it.");
  if (!HasRegions(model.graph()) && std::ranges::any_of(model.graph().outputs(), [&](ValueId id) {
        return model.IsMadeInFloat(id);
      }))
    notes.emplace_back("The export's output is float32, since a float layer makes it.");
  for (const auto& [name, ports] :
       {std::pair("input", model.graph().inputs()), {"output", model.graph().outputs()}}) {
    if (!settings.preprocess() && std::ranges::any_of(ports, [&](ValueId id) {
          return model.PortStorage(id) == DType::kInt16;
        }))
      notes.push_back(
          absl::StrFormat("The export's %s is int16, since the job gives it 16 bits.", name));
  }
  if (!model.scheme().choices.int16_layers().empty())
    notes.push_back(
        absl::StrFormat("Some layers have 16 bits, which %s. For a faster and less exact model: "
                        "--set quantization.activation_bits=8",
                        model.target().is_micro() ? "take more time and a larger arena"
                                                  : "LiteRT's default interpreter runs slowly"));
  return notes;
}

}  // namespace octavo
