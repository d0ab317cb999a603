#include "quant/targets/rewrites.h"

#include "base/text.h"
#include "kernels/portable/window.h"

namespace octavo {

namespace {

const char* SentenceOn(Rewrite rewrite) {
  static const std::map<Rewrite, const char*> kSentences = {
      {Rewrite::kSplitGroups,
       "a grouped convolution becomes several plain ones, with the same bytes"},
      {Rewrite::kOneDilation,
       "a convolution with two dilations gets zeros between its taps, with the same bytes"},
      {Rewrite::kRepeatEdges, "a max_pool is padded with its input's edges, with the same bytes"},
      {Rewrite::kMoveAxes, "a mean gets a transpose before it, with the same bytes"},
      {Rewrite::kJoinSlices, "a gather becomes slices, with the same bytes"}};
  return kSentences.at(rewrite);
}

bool IsNeverNegative(const ModelGraph& graph, ValueId id) {
  if (graph.value(id).producer < 0) return false;
  const Node& node = graph.producer(id);
  const auto is_so = [&](ValueId input) { return IsNeverNegative(graph, input); };
  if (DefOf(node).quant == QuantRule::kSameQParams && node.op != "concat")
    return is_so(node.inputs[0]);
  const auto is_rectified = [&](ValueId value) {
    return graph.value(value).producer >= 0 &&
           (graph.producer(value).attrs<ClampAttrs>().low >= 0 ||
            DefOf(graph.producer(value)).gives_probabilities);
  };
  return node.op == "concat" ? std::ranges::all_of(node.inputs, is_rectified) : is_rectified(id);
}

}  // namespace

Rewrite RewriteOf(const QuantizedModel& model, const Node& node) {
  const Target& target = model.target();
  if (!target.edge_tpu && !target.is_micro()) return Rewrite::kNone;
  const ModelGraph& graph = model.graph();
  const Shape x = graph.shape(node.inputs[0]);
  if (node.op == "mean" && AsPooled(x, node.attrs<MeanAttrs>())[0] > 1) return Rewrite::kMoveAxes;
  if (node.op == "gather" && !NeedsGather(node)) return Rewrite::kJoinSlices;
  if (!target.edge_tpu) return Rewrite::kNone;
  const auto window = node.attrs<WindowAttrs>();
  if (node.op == "conv" && window.groups != 1 && window.groups != x.back())
    return Rewrite::kSplitGroups;
  if (node.op == "conv" && window.dilation[0] != window.dilation[1]) return Rewrite::kOneDilation;
  const bool is_padded =
      node.op == "max_pool" && WindowOf(x, window).padded() && !WindowOf(x, window).IsSafelySame();
  return is_padded && !IsNeverNegative(graph, node.inputs[0]) ? Rewrite::kRepeatEdges
                                                              : Rewrite::kNone;
}

std::vector<SliceAttrs> SlicesOf(const GatherAttrs& gather) {
  std::vector<SliceAttrs> slices;
  for (const int index : gather.indices) {
    if (slices.empty() || slices.back().begin + slices.back().size != index)
      slices.push_back({gather.axis, index, 0});
    ++slices.back().size;
  }
  return slices;
}

bool NeedsGather(const Node& node) {
  constexpr size_t kMostSlices = 32;
  if (node.op == "gather") return SlicesOf(node.attrs<GatherAttrs>()).size() > kMostSlices;
  return node.op == "embedding" || DefOf(node).exports_table;
}

std::vector<std::string> RewriteNotes(const QuantizedModel& model) {
  const Target& target = model.target();
  if (!target.edge_tpu && !target.is_micro() && !target.is_xnnpack()) return {};
  std::map<std::string, std::vector<std::string>> layers;  // By sentence.
  for (const Node& node : model.graph().nodes()) {
    std::set<std::string> sentences;
    if (const Rewrite rewrite = RewriteOf(model, node); rewrite != Rewrite::kNone)
      sentences.insert(SentenceOn(rewrite));
    for (const ValueId id : node.inputs) {
      const std::string* op = model.DecomposedOp(id);
      const OpSupport::Kind kind =
          op != nullptr ? model.target().ops->at(*op).kind : OpSupport::kSupported;
      if (kind == OpSupport::kDecomposed)
        sentences.insert(*op + " becomes other ops, which are trained and scored as they round");
      if (kind == OpSupport::kApproximated)
        sentences.insert(
            *op +
            " is approximated by other ops. The integer model's score includes what that loses");
    }
    for (const std::string& sentence : sentences) {
      if (std::ranges::count(layers[sentence], node.layer) == 0)
        layers[sentence].push_back(node.layer);
    }
  }
  std::vector<std::string> notes;
  notes.reserve(layers.size());
  for (const auto& [sentence, names] : layers)
    notes.push_back(absl::StrFormat("For %s, %s: %s.",
                                    target.edge_tpu     ? "the Edge TPU"
                                    : target.is_micro() ? "a microcontroller"
                                                        : "XNNPACK",
                                    sentence, Listed(names, "and", 3)));
  return notes;
}

}  // namespace octavo
