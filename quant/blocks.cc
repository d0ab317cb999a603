#include "quant/blocks.h"

#include <algorithm>

#include "graph/ops/regions.h"
#include "graph/passes/lower.h"

namespace octavo {
namespace {

// For each activation, the place of the last layer that reads it. An output's lies past the end.
std::map<ValueId, size_t> LastReaders(const QuantizedModel& model) {
  std::map<ValueId, size_t> last;
  for (size_t i = 0; i < model.layers().size(); ++i) {
    for (const ValueId id : model.layers()[i].first().inputs) {
      if (!model.graph().value(id).fixed()) last[id] = i;
    }
  }
  for (const ValueId id : model.graph().outputs()) last[id] = model.layers().size();
  return last;
}

}  // namespace

std::vector<Block> SplitIntoBlocks(const QuantizedModel& model) {
  constexpr int kFewestWeighted = 2, kMostWeighted = 6;
  const std::span<const FusedLayer> layers = model.layers();
  const std::map<ValueId, size_t> last_readers = LastReaders(model);
  const Values inputs = model.graph().inputs();
  std::set<ValueId> live(inputs.begin(), inputs.end()), live_before = live;
  std::vector<Block> blocks;
  size_t first = 0;
  int weighted = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    live.insert(layers[i].output());
    std::erase_if(
        live, [&](ValueId id) { return !last_readers.contains(id) || last_readers.at(id) <= i; });
    weighted += layers[i].rule() == QuantRule::kWeighted ? 1 : 0;
    const bool is_boundary = weighted >= kMostWeighted ||
                             (weighted >= kFewestWeighted && live.size() <= live_before.size());
    if (i + 1 < layers.size() && !ChoosesRegions(layers[i].first()) &&
        !(is_boundary && layers[i + 1].rule() == QuantRule::kWeighted))
      continue;
    Block& block = blocks.emplace_back(Block{layers.subspan(first, i + 1 - first)});
    std::ranges::copy_if(live_before, std::back_inserter(block.inputs), [&](ValueId id) {
      return std::ranges::any_of(block.layers, [&](const FusedLayer& layer) {
        return std::ranges::count(layer.first().inputs, id) > 0;
      });
    });
    std::ranges::set_difference(live, live_before, std::back_inserter(block.outputs));
    live_before = live;
    first = i + 1;
    weighted = 0;
  }
  return blocks;
}

std::map<ValueId, ValueId> LowerFloatBlock(const QuantizedModel& model, const Block& block,
                                           StepGraph& step, const Values& inputs) {
  ValueMap map(model.graph(), step);
  for (size_t i = 0; i < inputs.size(); ++i) map.Set(block.inputs[i], inputs[i]);
  Lowering to = {.graph = step, .samples = step.shape(inputs[0])[0]};
  std::map<ValueId, ValueId> made;
  for (const FusedLayer& layer : block.layers) {
    for (const Node& node : layer.ops) {
      step.SetLayer(node.layer);
      map.Set(node.outputs[0], made[node.outputs[0]] = Lower(to, map.Translate(node)));
    }
  }
  return made;
}

}  // namespace octavo
