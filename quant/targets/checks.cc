#include "quant/targets/checks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "graph/ops/op.h"
#include "kernels/portable/window.h"
#include "quant/units.h"

namespace octavo {
namespace {

// Whether a value's range will begin at zero, so that padding with zeros never wins a maximum.
bool IsNeverNegative(const Graph& model, const std::map<ValueId, std::string>& ranges, ValueId id) {
  while (!ranges.contains(id) && DefOf(model.producer(id)).quant == QuantRule::kSameGrid)
    id = model.producer(id).inputs[0];
  const auto starts_at_zero = [&](ValueId value) {
    if (model.value(value).producer < 0) return false;
    const Node& maker = model.producer(value);
    return maker.attributes.Get("low", -1) >= 0 || DefOf(maker).gives_probabilities;
  };
  return starts_at_zero(id) && std::ranges::all_of(ranges, [&](const auto& entry) {
           return !ranges.contains(id) || entry.second != ranges.at(id) ||
                  starts_at_zero(entry.first);
         });
}

// What takes a node off the chip and what to use instead, or null.
const char* OffTheChip(const Graph& model, const std::map<ValueId, std::string>& ranges,
                       const Node& node) {
  const Shape x = model.shape(node.inputs[0]);
  const Attributes& a = node.attributes;
  if (IsLeftInFloat(node)) return "it is left in float. Take it out of quantization.layers";
  if (node.op == "leaky_relu") return "leaky_relu. Use prelu";
  if (node.op == "hard_swish")
    return "hard_swish. Use relu6, or a mul of its input and that input's hard_sigmoid";
  if (node.op == "softmax" && Elements(x) != x.back())
    return "a softmax over an image. Apply it on the host";
  if (node.op == "mean" && (x.size() == 2 || a.Int("axes", 0, 0) != 1 || a.Int("axes", 0, 1) > 2))
    return "a mean over other than the height, or height and width. Use avg_pool or a 1x1 conv";
  if (node.op == "conv" && a.Int("groups", 1) != 1 && a.Int("groups") != x.back())
    return "a grouped convolution. Use groups: 1 or depthwise: true";
  if (a.Int("dilation", 1, 0) != a.Int("dilation", 1, 1))
    return "two dilations. Use the same on both axes";
  if (node.op == "max_pool" && WindowOf(x, a).padded() && !WindowOf(x, a).IsSafelySame() &&
      !IsNeverNegative(model, ranges, node.inputs[0]))
    return "a max_pool that pads values which may be negative. Use padding: same with a stride up "
           "to its size, or a relu before it";
  return nullptr;
}

absl::Status CheckEdgeTpu(const Graph& model, const Target& target, const pb::Export& settings) {
  if (settings.batch() != 1) return BadInput("export.batch must be 1 for the Edge TPU. Remove it.");
  if (settings.io() == pb::Export::FLOAT32)
    return BadInput("export.io is float32, and the Edge TPU has no floats. Use int8 or uint8.");
  const std::map<ValueId, std::string> ranges = RangeNames(model, target);
  std::map<std::string, std::vector<std::string>> layers;  // By problem.
  for (const Node& node : model.nodes()) {
    const char* problem = OffTheChip(model, ranges, node);
    if (problem != nullptr && std::ranges::count(layers[problem], node.layer) == 0)
      layers[problem].push_back(node.layer);
  }
  std::string list;
  for (const auto& [problem, names] : layers)
    absl::StrAppend(&list, "\n  ", Listed(names), ": ", problem, ".");
  return layers.empty()
             ? absl::OkStatus()
             : BadInput("target is edgetpu, but these layers would leave the chip:%s", list);
}

std::string CacheNote(const Graph& model) {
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

absl::Status CheckTargetRules(const Graph& model, const Target& target,
                              const pb::Export& settings) {
  if (settings.batch() == 0 && !target.qdq)
    return BadInput("export.batch is dynamic, which only an ONNX model can be. Give a number.");
  if (settings.io() == pb::Export::UINT8 && target.symmetric)
    return BadInput(
        "export.io is uint8, which TensorRT does not quantize to. Use int8 or float32.");
  return target.edge_tpu ? CheckEdgeTpu(model, target, settings) : absl::OkStatus();
}

DType IoType(const pb::Export& settings, const Target& target) {
  if (settings.has_io() ? settings.io() == pb::Export::FLOAT32 : target.qdq) return DType::kFloat32;
  return settings.io() == pb::Export::UINT8 ? DType::kUint8 : DType::kInt8;
}

std::vector<std::string> TargetNotes(const Graph& model, const Target& target,
                                     const pb::Export& settings) {
  std::vector<std::string> notes;
  if (target.edge_tpu) notes.push_back(CacheNote(model));
  if (IoType(settings, target) == DType::kFloat32) return notes;
  if (ReadsRealInput(model))
    notes.emplace_back("The export's input is float32, since a float layer reads it.");
  if (std::ranges::any_of(model.outputs(),
                          [&](ValueId id) { return IsLeftInFloat(model.producer(id)); }))
    notes.emplace_back("The export's output is float32, since a float layer makes it.");
  return notes;
}

}  // namespace octavo
