#include "diagnostics/debugger.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "data/tables/columns.h"
#include "formats/json.h"
#include "formats/scores.h"
#include "graph/passes/lower.h"

namespace octavo {
namespace {

std::string LayerKey(const std::string& layer, const std::string& assignment) {
  const char* quote = layer.find_first_of(".=") == std::string::npos ? "" : "\"";
  return absl::StrCat("quantization.layers.", quote, layer, quote, ".", assignment);
}

// The layers that must be left in float for a place's output to go unrounded.
std::vector<std::string> AroundOutput(const QuantizedModel& model, const Place& place) {
  std::vector<std::string> layers;
  if (place.fused != nullptr) layers.push_back(place.layer);
  std::set<ValueId> passed_on = {place.output};
  for (const FusedLayer& layer : model.layers()) {
    if (std::ranges::none_of(layer.first().inputs,
                             [&](ValueId id) { return passed_on.contains(id); }))
      continue;
    if (layer.rule() == QuantRule::kSameQParams || layer.rule() == QuantRule::kClamp)
      passed_on.insert(layer.output());
    if (std::ranges::count(layers, layer.name()) == 0) layers.push_back(layer.name());
  }
  return layers;
}

constexpr double kUneven = 20;

// A change of the metric for the worse, as a share. One or two samples may be chance.
double Damage(const Diagnosis& diagnosis, const TrialResult& trial) {
  const pb::Score& exact = diagnosis.in_float.score;
  const double change = diagnosis.MetricChange(trial),
               damage = IsShare(exact.metrics(0)) ? -change : change / exact.metrics(0).value();
  return damage > std::max(0.02, 2.5 / static_cast<double>(exact.samples())) ? damage : 0;
}

// Worse layers have greater keys. The first part is above zero for a suspect.
std::tuple<int, double, double> Guilt(const Diagnosis& diagnosis, const LayerFinding& layer) {
  constexpr double kClearGain = 0.95, kFewClipped = 0.1;
  const TrialResult& trial = layer.alone;
  const double damage = Damage(diagnosis, trial);
  const bool harms = damage > 0 || trial.output.Decibels() < Diagnosis::kCloseDecibels;
  // Clipping can be a gain, where the float model is too sure of rare samples.
  const bool gains = damage == 0 &&
                     trial.score.loss() < kClearGain * diagnosis.in_float.score.loss() &&
                     trial.spread && trial.spread->ShareClipped() > 0 &&
                     trial.spread->ShareClipped() < kFewClipped;
  if (gains) return {-1, 0, trial.output.noise};
  // Features of unlike sizes upset the layers after them too.
  if (harms && layer.name == kModelInput && trial.spread->LargestChannel().second > kUneven)
    return {2, damage, trial.output.noise};
  return {harms ? 1 : 0, damage, trial.output.noise};
}

// Tries one fix after the other on a suspect, from the cheapest on.
class Examination {
 public:
  Examination(const TrialRunner& runner, const Place& place, LayerFinding& finding)
      : runner_(runner),
        recipe_(runner.recipe()),
        model_(recipe_.quantized_model),
        place_(place),
        finding_(finding) {}

  absl::Status Run() {
    ASSIGN_OR_RETURN(const TrialResult without_weights,
                     runner_.Run({.place = &place_, .weights = false}));
    if (!finding_.alone.spread || Helps(without_weights)) return BlameWeights();
    const Spread& spread = *finding_.alone.spread;
    const std::string* range = model_.OwnRange(place_.output);
    if (range == nullptr)
      return LeaveInFloat("The target fixes its output's scale, which is too coarse.",
                          AroundOutput(model_, place_));
    const auto [channel, times] = spread.LargestChannel();
    const std::vector<std::string> columns = FeatureNames(recipe_.manifest.preprocessing());
    const std::string uneven = absl::StrFormat(
        "Its %s differ in size and share one scale: %s reaches %.0f times the width of most.",
        place_.fused == nullptr ? "features" : "channels",
        place_.fused == nullptr && !columns.empty() ? Shown(columns[channel])
                                                    : absl::StrCat("number ", channel),
        times);
    // Another range would still leave the small features without steps.
    if (place_.fused == nullptr && times > kUneven && MayStandardize())
      return Conclude(uneven, {"data.normalize=standardize"});
    ASSIGN_OR_RETURN(const TrialResult widened,
                     runner_.Run({.place = &place_, .range = spread.seen}));
    if (spread.ShareClipped() > 0 && Helps(widened))
      return BlameClipping(spread, model_.ranges().at(*range).settings);
    if (place_.fused == nullptr && MayStandardize())
      return Conclude(uneven, {"data.normalize=standardize"});
    pb::Calibration percentile;
    percentile.mutable_percentile()->set_percent(kPercent);
    ASSIGN_OR_RETURN(const TrialResult narrowed,
                     runner_.Run({.place = &place_,
                                  .range = Narrowed(spread.HistogramSpan(), spread.histogram,
                                                    percentile, model_.target())}));
    if (Helps(narrowed))
      return Conclude("Rare large values stretch its range.",
                      {LayerKey(place_.layer, absl::StrCat("calibration.percentile=", kPercent)),
                       LayerKey(place_.layer, "ranges=fixed")});
    return LeaveInFloat(
        times > kUneven ? uneven : "Its outputs need finer steps than one int8 scale gives.",
        AroundOutput(model_, place_));
  }

 private:
  static constexpr double kPercent = 99.9;

  bool Helps(const TrialResult& fixed) const {
    return fixed.output.noise < finding_.alone.output.noise / 2;
  }

  bool MayStandardize() const {
    const pb::JobSpec& job = recipe_.manifest.job();
    return !recipe_.manifest.preprocessing().pixels() && !job.data().normalize().has_method() &&
           !job.model().has_weights() && !job.model().has_onnx();
  }

  absl::Status BlameWeights() {
    const int bits = place_.fused->weight_bits;
    if (bits == 8)
      return LeaveInFloat("Its weights differ too much in size for one scale in each filter.",
                          {place_.layer});
    return Conclude(absl::StrCat("Its weights have too few levels at ", bits, " bits."),
                    {LayerKey(place_.layer, "weight_bits=8")});
  }

  absl::Status BlameClipping(const Spread& spread, const pb::Quantization::Settings& settings) {
    std::vector<std::string> advice;
    if (Clips(settings.calibration()))
      advice.push_back(LayerKey(place_.layer, "calibration=min_max"));
    if (settings.ranges() == pb::Quantization::LEARNED)
      advice.push_back(LayerKey(place_.layer, "ranges=moving"));
    if (advice.empty()) advice.emplace_back("train.stages.+={mode: ptq}");
    return Conclude(absl::StrFormat("Its range is too narrow: values go from %.3g to %.3g.",
                                    spread.seen.low, spread.seen.high),
                    advice);
  }

  absl::Status LeaveInFloat(const std::string& cause, const std::vector<std::string>& layers) {
    if (model_.target().edge_tpu)
      return Conclude(cause +
                          " The Edge TPU takes no float layer. More QAT may help, though that has "
                          "not been tried here; else train the float model anew, on standardized "
                          "data and with weight decay.",
                      {"train.stages.+={mode: qat, epochs: 10, learning_rate: 1e-3}"});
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
  const QuantizedModel& model_;
  const Place& place_;
  LayerFinding& finding_;
};

}  // namespace

absl::StatusOr<Diagnosis> Diagnose(const TrialRunner& runner) {
  constexpr size_t kMostSuspects = 5;

  Diagnosis diagnosis;
  ASSIGN_OR_RETURN(diagnosis.in_float, runner.Run({}));
  if (!std::isfinite(diagnosis.in_float.output.signal))
    return NotRetryable(
        "The float model's outputs are not finite, so quantization is not the cause. Check the "
        "data and the weights.");
  ASSIGN_OR_RETURN(diagnosis.in_integers, runner.Run({.whole = true}));
  const std::vector<Place> places = Places(runner.recipe().quantized_model);
  std::vector<LayerFinding>& layers = diagnosis.layers;
  for (const Place& place : places) {
    ASSIGN_OR_RETURN(TrialResult alone, runner.Run({&place}));
    layers.push_back({place.name, place.layer, std::move(alone)});
  }
  std::ranges::stable_sort(layers, std::greater(),
                           [&](const LayerFinding& layer) { return Guilt(diagnosis, layer); });
  // Weights that have learned to be rounded may do worse in float, which is then no standard.
  const Diagnosis reversed = {diagnosis.in_integers};
  if (Damage(reversed, diagnosis.in_float) > 0 && !layers.empty() &&
      Damage(diagnosis, layers[0].alone) == 0)
    return diagnosis;
  for (size_t i = 0;
       i < std::min(layers.size(), kMostSuspects) && std::get<0>(Guilt(diagnosis, layers[i])) > 0;
       ++i)
    RETURN_IF_ERROR(
        Examination(runner, *std::ranges::find(places, layers[i].name, &Place::name), layers[i])
            .Run());
  return diagnosis;
}

}  // namespace octavo
