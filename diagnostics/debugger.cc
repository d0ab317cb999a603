#include "diagnostics/debugger.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace octavo {
namespace {

std::string LayerKey(const std::string& layer, const std::string& assignment) {
  const char* quote = layer.find_first_of(".=") == std::string::npos ? "" : "\"";
  return absl::StrCat("quantization.layers.", quote, layer, quote, ".", assignment);
}

// The layers that must be left in float for a place's output to go unrounded.
std::vector<std::string> AroundOutput(const Graph& model, const Place& place) {
  std::vector<std::string> layers;
  if (place.first != nullptr) layers.push_back(place.layer);
  std::set<ValueId> passed_on = {place.output};
  for (const Unit& unit : Units(model)) {
    if (std::ranges::none_of(unit[0]->inputs, [&](ValueId id) { return passed_on.contains(id); }))
      continue;
    if (DefOf(*unit[0]).quant == QuantRule::kSameGrid || DefOf(*unit[0]).quant == QuantRule::kClamp)
      passed_on.insert(unit.back()->outputs[0]);
    if (std::ranges::count(layers, unit[0]->layer) == 0) layers.push_back(unit[0]->layer);
  }
  return layers;
}

// Tries one cure after the other on a suspect, from the cheapest on.
class Examination {
 public:
  Examination(const TrialRunner& runner, const Place& place, LayerFinding& finding)
      : runner_(runner),
        recipe_(runner.recipe()),
        place_(place),
        finding_(finding),
        settings_(recipe_.scheme.SettingsFor({place.layer})) {}

  absl::Status Run() {
    ASSIGN_OR_RETURN(const TrialResult without_weights,
                     runner_.Run({.place = &place_, .weights = false}));
    if (!finding_.alone.spread || Helps(without_weights)) return BlameWeights();
    const Spread& spread = *finding_.alone.spread;
    if (!RangeNames(recipe_.model, recipe_.scheme.target).contains(place_.output))
      return LeaveInFloat("The target fixes its output's grid, which is too coarse.",
                          AroundOutput(recipe_.model, place_));
    ASSIGN_OR_RETURN(const TrialResult widened,
                     runner_.Run({.place = &place_, .range = spread.seen}));
    if (spread.ShareClipped() > 0 && Helps(widened)) return BlameClipping(spread);
    if (place_.first == nullptr && MayStandardize())
      return Conclude("Its features differ in size, and share one scale.",
                      {"data.normalize=standardize"});
    pb::Calibration percentile;
    percentile.mutable_percentile()->set_percent(kPercent);
    ASSIGN_OR_RETURN(const TrialResult narrowed,
                     runner_.Run({.place = &place_,
                                  .range = Narrowed(spread.HistogramSpan(), spread.histogram,
                                                    percentile, recipe_.scheme.target)}));
    if (Helps(narrowed))
      return Conclude("Rare large values stretch its range.",
                      {LayerKey(place_.layer, absl::StrCat("calibration.percentile=", kPercent)),
                       LayerKey(place_.layer, "ranges=fixed")});
    return LeaveInFloat("Its outputs need finer steps than one int8 scale gives.",
                        AroundOutput(recipe_.model, place_));
  }

 private:
  static constexpr double kPercent = 99.9;

  bool Helps(const TrialResult& cured) const {
    return cured.output.noise < finding_.alone.output.noise / 2;
  }

  bool MayStandardize() const {
    const pb::JobSpec& job = recipe_.manifest.job();
    return !recipe_.manifest.preprocessing().pixels() && !job.data().normalize().has_method() &&
           !job.model().has_weights() && !job.model().has_onnx();
  }

  absl::Status BlameWeights() {
    if (settings_.weight_bits() == 8)
      return LeaveInFloat("A few of its weights are far larger than the others that matter.",
                          {place_.layer});
    return Conclude(
        absl::StrCat("Its weights have too few levels at ", settings_.weight_bits(), " bits."),
        {LayerKey(place_.layer, "weight_bits=8")});
  }

  absl::Status BlameClipping(const Spread& spread) {
    std::vector<std::string> advice;
    if (Clips(settings_.calibration()))
      advice.push_back(LayerKey(place_.layer, "calibration=min_max"));
    if (settings_.ranges() == pb::Quantization::LEARNED)
      advice.push_back(LayerKey(place_.layer, "ranges=moving"));
    if (advice.empty()) advice.emplace_back("train.stages.+={mode: ptq}");
    return Conclude(absl::StrFormat("Its range is too narrow: values go from %.3g to %.3g.",
                                    spread.seen.low, spread.seen.high),
                    advice);
  }

  absl::Status LeaveInFloat(const std::string& cause, const std::vector<std::string>& layers) {
    if (recipe_.scheme.target.edge_tpu)
      return Conclude(cause, {"train.stages.+={mode: qat, epochs: 1, learning_rate: 1e-4}"});
    std::vector<std::string> advice(layers.size());
    std::ranges::transform(layers, advice.begin(),
                           [](const std::string& layer) { return LayerKey(layer, "float=true"); });
    return Conclude(cause, advice);
  }

  absl::Status Conclude(const std::string& cause, const std::vector<std::string>& advice) {
    finding_.cause = cause;
    finding_.advice = advice;
    return absl::OkStatus();
  }

  const TrialRunner& runner_;
  const StepRecipe& recipe_;
  const Place& place_;
  LayerFinding& finding_;
  pb::Quantization::Settings settings_;
};

}  // namespace

absl::StatusOr<Diagnosis> Diagnose(const TrialRunner& runner) {
  constexpr size_t kMostSuspects = 5;
  constexpr double kShareOfWorst = 0.1, kClearGain = 0.95;
  Diagnosis diagnosis;
  ASSIGN_OR_RETURN(diagnosis.in_float, runner.Run({}));
  if (!std::isfinite(diagnosis.in_float.output.signal))
    return WouldRepeat(
        "The float model's outputs are not finite, so quantization is not the cause. Check the "
        "data and the weights.");
  ASSIGN_OR_RETURN(diagnosis.in_integers, runner.Run({.whole = true}));
  const std::vector<Place> places = Places(runner.recipe().model, runner.recipe().scheme);
  std::vector<LayerFinding>& layers = diagnosis.layers;
  for (const Place& place : places) {
    ASSIGN_OR_RETURN(TrialResult alone, runner.Run({&place}));
    layers.push_back({place.name, place.layer, std::move(alone)});
  }
  // Clipping can be a gain, where the float model is too sure of rare samples.
  const auto noise = [&](const LayerFinding& layer) {
    const pb::Score &own = layer.alone.score, &exact = diagnosis.in_float.score;
    const bool gains =
        own.loss() < kClearGain * exact.loss() && !runner.recipe().task.IsBetter(exact, own);
    return gains ? 0 : layer.alone.output.noise;
  };
  std::ranges::stable_sort(layers, std::greater(), noise);
  for (size_t i = 0; i < std::min(layers.size(), kMostSuspects) &&
                     noise(layers[i]) > kShareOfWorst * noise(layers[0]);
       ++i)
    RETURN_IF_ERROR(
        Examination(runner, *std::ranges::find(places, layers[i].name, &Place::name), layers[i])
            .Run());
  return diagnosis;
}

}  // namespace octavo
