#include "diagnostics/trials.h"

#include <algorithm>
#include <numeric>

#include "graph/passes/lower.h"
#include "quant/channel_factors.h"
#include "quant/lowering.h"

namespace octavo {
namespace {

// One trial's step. What it has in common with the float model is computed once.
class TrialStep {
 public:
  TrialStep(const StepRecipe& recipe, const Trial& trial)
      : graph(recipe.micro_batches),
        trial_(trial),
        model_(recipe.quantized_model),
        inputs_(AddInputs(graph, recipe)),
        lowered_(LowerQuantized(model_, graph, inputs_, QuantizedUse::kInference)) {
    for (size_t i = 0; i < inputs_.size(); ++i) exact_[model_.graph().inputs()[i]] = inputs_[i];
    exact_outputs =
        LowerFloat(model_.graph(), {graph}, inputs_, DType::kFloat32,
                   [&](ValueId in_model, ValueId in_step) { exact_[in_model] = in_step; });
    // A place is judged by its rounding alone, and the whole model also by what is approximated.
    if (trial.place == nullptr && model_.ApproximatesOps())
      exact_outputs = LowerFloat(recipe.model, {graph}, inputs_, DType::kFloat32);
    outputs = trial.whole              ? lowered_.outputs
              : trial.place != nullptr ? WithPlaceQuantized(*trial.place)
                                       : exact_outputs;
    scored = recipe.task.has_labels() ? recipe.task.Scored(graph, outputs) : outputs;
    if (!recipe.task.has_labels())
      scored.insert(scored.end(), exact_outputs.begin(), exact_outputs.end());
    for (const Values& ids :
         {exact_outputs, outputs, scored, Values{exact, alone, quantized, qparams}}) {
      for (const ValueId id : ids) {
        if (id != kNone) graph.AddOutput(id);
      }
    }
    FuseRequantization(graph);
    graph.EliminateDeadCode();
  }

  StepGraph graph;
  Values exact_outputs, outputs, scored;
  ValueId exact = kNone, alone = kNone, quantized = kNone, qparams = kNone;  // Of the place.

 private:
  Values WithPlaceQuantized(const Place& place) {
    const ModelGraph& model = model_.graph();
    ValueMap map(model, graph);
    std::set<ValueId> changed;
    const auto reach = [&](ValueId id, ValueId y) {
      if (id == place.output) {
        alone = DivideByFactors(model_, graph, id, y);
        if (place.is_rounded && trial_.rounding) alone = Rounded(alone, place);
        y = MultiplyByFactors(model_, graph, id, alone);
        changed.insert(id);
      }
      map.Set(id, y);
    };
    for (const ValueId input : model.inputs()) reach(input, exact_[input]);
    Lowering to = {graph};
    for (const Node& node : model.nodes()) {
      const ValueId output = node.outputs[0];
      const bool weighs =
          place.has_weights && output == place.fused->BeforeActivation() && trial_.weights;
      if (weighs ||
          std::ranges::any_of(node.inputs, [&](ValueId id) { return changed.contains(id); }))
        changed.insert(output);
      graph.SetLayer(node.layer);
      const ValueId y = changed.contains(output) ? Lower(to, map.Translate(node)) : exact_[output];
      reach(output, weighs
                        ? graph.Emit("add", {y, ErrorOfWeights(map, *place.fused, graph.type(y))},
                                     graph.type(y))
                        : y);
    }
    exact = DivideByFactors(model_, graph, place.output, exact_[place.output]);
    if (place.is_rounded && model_.SpecOf(place.output)->storage == DType::kUint8) {
      quantized = lowered_.quantized.at(place.output);
      qparams = graph.value(quantized).qparams;
    }
    Values results;
    for (const ValueId id : model.outputs()) results.push_back(map[id]);
    return results;
  }

  ValueId Rounded(ValueId x, const Place& place) {
    const Target& target = model_.target();
    const ValueId on =
        trial_.range
            ? graph.Emit(model_.ranges().at(model_.SpecOf(place.output)->range).qparams_kernel(),
                         {graph.Constant(FloatVector({trial_.range->low, trial_.range->high}))},
                         Floats(2))
            : graph.value(lowered_.quantized.at(place.output)).qparams;
    const DType storage = model_.SpecOf(place.output)->storage;
    return graph.Emit(
        "dequantize",
        {graph.Emit(storage == DType::kInt16 ? "quantize:int16" : target.quantize_kernel(), {x, on},
                    graph.type(x).As(storage)),
         on},
        graph.type(x));
  }

  // What the rounding of a layer's weights adds to its values before the activation.
  ValueId ErrorOfWeights(const ValueMap& map, const FusedLayer& layer, const TensorType& output) {
    Node conv = map.Translate(layer.first());
    conv.inputs[0] = DivideByFactors(model_, graph, layer.first().inputs[0], conv.inputs[0]);
    if (DefOf(conv).as_conv != nullptr) conv = DefOf(conv).as_conv(graph, conv);
    const LoweredModel::Weights& weights = lowered_.weights.at(layer.output());
    const TensorType type = graph.type(weights.unrounded);
    const ValueId rounded =
                      graph.Emit("dequantize_weights", {weights.quantized, weights.scales}, type),
                  negated =
                      graph.Emit("scale_filters",
                                 {weights.unrounded,
                                  graph.Constant(FloatVector(std::vector(type.shape[0], -1.0F)))},
                                 type);
    const ValueId error =
        graph.Emit("conv", {conv.inputs[0], graph.Emit("add", {rounded, negated}, type)}, output,
                   conv.attributes);
    return MultiplyByFactors(model_, graph, layer.output(), error);
  }

  const Trial& trial_;
  const QuantizedModel& model_;
  Values inputs_;
  LoweredModel lowered_;
  std::map<ValueId, ValueId> exact_;
};

template <class T = float>
std::span<const T> Row(const Executor& executor, ValueId id, int64_t row) {
  const int64_t width = Elements(SampleShape(executor.graph().shape(id)));
  return executor.Output(id).values<T>().subspan(row * width, width);
}

void Compare(const Executor& executor, const TrialStep& step, int64_t row, TrialResult& result) {
  const auto compare = [&](ValueId exact, ValueId other, Stray& stray) {
    const std::span<const float> a = Row(executor, exact, row), b = Row(executor, other, row);
    for (size_t i = 0; i < a.size(); ++i) stray.Add(a[i], b[i]);
  };
  for (size_t i = 0; i < step.outputs.size(); ++i)
    compare(step.exact_outputs[i], step.outputs[i], result.output);
  if (step.exact != kNone) compare(step.exact, step.alone, result.alone);
  if (step.quantized == kNone) return;
  if (!result.spread)
    result.spread = Spread{
        executor.Output(step.qparams).values<QuantParams>()[0],
        std::vector(executor.graph().type(step.exact).columns(), Interval{kInfinity, -kInfinity})};
  const std::span<const float> exact = Row(executor, step.exact, row);
  const std::span<const uint8_t> quantized = Row<uint8_t>(executor, step.quantized, row);
  for (size_t i = 0; i < exact.size(); ++i) {
    result.spread->Add(i % result.spread->channels.size(), exact[i], quantized[i]);
    result.accumulated.Add(exact[i], Dequantize(quantized[i], result.spread->qparams));
  }
}

}  // namespace

std::vector<Place> Places(const QuantizedModel& model) {
  std::vector<Place> places;
  for (const ValueId input : model.graph().inputs()) {
    const std::string& name = model.graph().LayerOf(input);
    if (model.IsReadQuantized(input)) places.push_back({name, name, nullptr, input, false, true});
  }
  std::set<std::string> taken;
  for (const FusedLayer& layer : model.layers()) {
    const QuantSpec* spec = model.SpecOf(layer.output());
    const bool has_weights =
                   layer.form == FusedLayer::kInteger && layer.rule() == QuantRule::kWeighted,
               is_rounded = spec != nullptr && !spec->inherited;
    if (!has_weights && !is_rounded) continue;
    std::string name = model.NameOf(layer);
    while (!taken.insert(name).second) name += "." + layer.first().op;
    places.push_back({name, layer.name(), &layer, layer.output(), has_weights, is_rounded});
  }
  return places;
}

void Spread::Add(size_t channel, float exact, uint8_t quantized) {
  channels[channel] = {std::min(channels[channel].low, exact),
                       std::max(channels[channel].high, exact)};
  ++count;
  used[quantized] = true;
  seen = {std::min(seen.low, exact), std::max(seen.high, exact)};
  if (exact != 0)
    ++histogram[static_cast<size_t>(
        Clamp<float>(RoundHalfAway(exact / qparams.scale) + qparams.zero + kMargin, 0, kBins - 1))];
}

double Spread::ShareClipped() const {
  return (std::accumulate(histogram.begin(), histogram.begin() + kMargin, 0.0) +
          std::accumulate(histogram.end() - kMargin, histogram.end(), 0.0)) /
         count;
}

std::pair<int, double> Spread::LargestChannel() const {
  std::vector<float> widths;
  for (const Interval& channel : channels) {
    if (channel.high > channel.low) widths.push_back(channel.high - channel.low);
  }
  std::ranges::sort(widths);
  const auto reach = [](const Interval& channel) { return std::max(-channel.low, channel.high); };
  const auto largest = std::ranges::max_element(channels, {}, reach);
  return {largest - channels.begin(),
          widths.empty() ? 1 : reach(*largest) / widths[(widths.size() - 1) / 2]};
}

double Spread::ShareOfValuesUsed() const {
  return Ratio(std::ranges::count(used, true), std::ssize(used));
}

TrialRunner::TrialRunner(const StepRecipe& recipe, const SourcePtr& source, int threads,
                         Launch launch)
    : recipe_(recipe), source_(source), threads_(threads), launch_(std::move(launch)) {
  constexpr int64_t kValuesAtOnce = 1 << 20, kMostSamples = 32;
  int64_t values = 0;
  for (const Value& value : recipe.model.values())
    values += value.fixed() ? 0 : value.type.elements();
  recipe_.samples = source->facts().sample;
  recipe_.micro_batch =
      static_cast<int>(std::clamp<int64_t>(kValuesAtOnce / values, 1, kMostSamples));
  recipe_.micro_batches = static_cast<int>(
      std::min<int64_t>(threads, CeilDivide(source_->size(), recipe_.micro_batch)));
}

absl::StatusOr<TrialResult> TrialRunner::Run(const Trial& trial) const {
  const TrialStep step(recipe_, trial);
  ASSIGN_OR_RETURN(const auto executor, launch_(recipe_.micro_batches, step.graph));
  const int64_t at_once = int64_t{recipe_.micro_batch} * recipe_.micro_batches,
                rounds = CeilDivide(source_->size(), at_once);
  Loader loader(source_, executor->ShardOf(0, rounds), threads_);
  const TensorMap no_settings;
  executor->Prepare(no_settings);
  TrialResult result;
  MetricAccumulator accumulator = recipe_.task.NewAccumulator();
  for (int64_t round = 0; round < rounds; ++round) {
    ASSIGN_OR_RETURN(const Batch* batch, loader.Next());
    RETURN_IF_ERROR(batch->status);
    RETURN_IF_ERROR(executor->Run(*batch, /*seed=*/0));
    for (int64_t row = 0; row < std::min(at_once, source_->size() - round * at_once); ++row) {
      if (batch->skipped.contains(row)) continue;
      SampleOutputs scored;
      for (const ValueId id : step.scored) scored.push_back(Row(*executor, id, row));
      recipe_.task.Count(scored, batch->labels().data() + row * source_->facts().label.bytes(),
                         accumulator);
      Compare(*executor, step, row, result);
    }
  }
  if (accumulator[kSampleCount] == 0)
    return BadInput("Every sample was skipped. Fix them, or name other data.");
  result.score = recipe_.task.Score(accumulator);
  return result;
}

}  // namespace octavo
