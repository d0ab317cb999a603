#include "formats/onnx/import/detector.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace octavo {
namespace {

// The convolution that makes a value, with or without a bias. Null if it has groups, or is none.
const Node* PlainConvOf(const ModelGraph& model, ValueId id) {
  if (model.value(id).producer < 0) return nullptr;
  const Node& node = model.producer(id);
  if (node.op == "bias") return PlainConvOf(model, node.inputs[0]);
  return node.op == "conv" && node.attrs<WindowAttrs>().groups == 1 ? &node : nullptr;
}

// Those channels of a head, as a convolution of their own.
ValueId PartOfHead(ValueId head, const std::vector<int64_t>& channels, const std::string& part,
                   ModelBuilder& b, ImportedWeights& weights) {
  if (std::ssize(channels) == b.Channels(head) && std::ranges::is_sorted(channels)) return head;
  const Node conv = *PlainConvOf(b.graph(), head), last = b.graph().producer(head);
  const auto picked = [&](ValueId id) {
    const Tensor& whole = weights.tensors().at(b.graph().value(id).name);
    Tensor rows({DType::kFloat32, Batched(std::ssize(channels), SampleShape(whole.shape()))});
    const int64_t bytes = whole.type().bytes() / whole.shape()[0];
    for (char* next = rows.data(); const int64_t channel : channels)
      next = std::copy_n(whole.data() + channel * bytes, bytes, next);
    return rows;
  };
  b.Layer(conv.layer + "." + part);
  const ValueId filters = weights.Weight(part, picked(conv.inputs[1]), Layout::kChannelsLast),
                y = b.Op("conv", {conv.inputs[0], filters}, conv.attributes);
  return last.op == "bias" ? b.Op("bias", {y, weights.Bias(filters, picked(last.inputs[1]))}) : y;
}

CutDetector WithItsDecoding(const ModelGraph& model, const Values& heads) {
  std::set<ValueId> decoded(heads.begin(), heads.end());
  std::set<std::string> layers;
  for (const Node& node : model.nodes()) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return decoded.contains(id); }))
      continue;
    decoded.insert(node.outputs[0]);
    layers.insert(node.layer);
  }
  return {
      .notice =
          "The ONNX model is a detector, but its decoding is of no kind in docs/detection.md, and "
          "stays in the model. int8 would spoil its boxes, so `octavo quantize` leaves it in "
          "float.",
      .decoding_layers = {layers.begin(), layers.end()}};
}

std::string NoticeOf(const FittedDetector& fitted) {
  const std::vector<HeadChannels>& parts = fitted.levels[0];
  const int64_t anchors = fitted.coding ? fitted.coding->levels(0).gains_size() / 4 : 1;
  return absl::StrFormat(
      "The ONNX model is a detector of %s on %s, %s objectness. Its decoding is cut off, and "
      "described beside the export.",
      Counted(std::ssize(parts.back().channels) / anchors, "class"),
      Counted(std::ssize(fitted.levels), "level"), parts.size() == 3 ? "with" : "without");
}

}  // namespace

std::optional<CutDetector> CutOffDecoding(Decoding& decoding, const KnownValues& known,
                                          int64_t batch, const ClassCountTest& has_classes,
                                          ModelBuilder& b, ImportedWeights& weights) {
  if (b.graph().inputs().size() != 1 || !b.graph().IsImage(b.input())) return std::nullopt;
  DetectorClues clues = {{}, b.SampleOf(b.input())[0], b.SampleOf(b.input())[1], has_classes};
  Values heads;
  for (const std::string& name : decoding.heads()) {
    const auto head = known.activations.find(name);
    if (head == known.activations.end() || head->second.rank() != 4 || head->second.shape[0] != 1 ||
        PlainConvOf(b.graph(), head->second.id) == nullptr)
      return std::nullopt;
    heads.push_back(head->second.id);
    clues.heads.push_back(Batched(std::max<int64_t>(batch, 1), SampleShape(head->second.shape)));
  }
  const std::optional<FittedDetector> fitted = FitDetector(decoding, clues);
  if (!fitted) return std::nullopt;
  if (fitted->levels.empty()) return WithItsDecoding(b.graph(), heads);
  CutDetector cut = {{}, fitted->coding, NoticeOf(*fitted)};
  for (int level = 0; const std::vector<HeadChannels>& parts : fitted->levels) {
    for (size_t i = 0; i < parts.size(); ++i) {
      const char* kind = i == 0 ? "boxes" : i + 1 == parts.size() ? "classes" : "objectness";
      cut.outputs.push_back(PartOfHead(heads[parts[i].head], parts[i].channels, kind, b, weights));
      if (b.status().ok()) b.NameOutput(cut.outputs.back(), absl::StrCat(kind, "_", level));
    }
    ++level;
  }
  return cut;
}

std::vector<std::string> ClassesInMetadata(const onnx::ModelProto& model) {
  const auto entry =
      std::ranges::find(model.metadata_props(), "names", &onnx::StringStringEntryProto::key);
  if (entry == model.metadata_props().end() || !IsUtf8(entry->value())) return {};
  std::vector<std::string> names;
  // Python puts a name between quotes of a kind that it does not have itself.
  for (std::string_view rest = entry->value(); !rest.empty();) {
    const size_t open = rest.find_first_of("'\"");
    const size_t close = open == std::string_view::npos ? open : rest.find(rest[open], open + 1);
    if (close == std::string_view::npos) break;
    names.emplace_back(rest.substr(open + 1, close - open - 1));
    rest.remove_prefix(close + 1);
  }
  return std::set(names.begin(), names.end()).size() == names.size() ? names
                                                                     : std::vector<std::string>();
}

}  // namespace octavo
