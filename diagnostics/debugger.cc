#include "diagnostics/debugger.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/text.h"
#include "data/tables/columns.h"
#include "formats/json.h"
#include "formats/scores.h"
#include "graph/passes/lower.h"
#include "training/training_job.h"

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
  if (harms && layer.name == kModelInput && trial.spread &&
      trial.spread->LargestChannel().second > kUneven)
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
    if (place_.has_weights && (!finding_.alone.spread || Helps(without_weights)))
      return BlameWeights();
    if (!finding_.alone.spread)
      return LeaveInFloat("Even 16 bits do not hold its outputs.", AroundOutput(model_, place_));
    const Spread& spread = *finding_.alone.spread;
    const std::string* range = model_.OwnRange(place_.output);
    if (range == nullptr)
      return GiveMoreBits("The target fixes its output's scale, which is too coarse.",
                          AroundOutput(model_, place_));
    const auto [channel, times] = spread.LargestChannel();
    const std::vector<std::string> columns = FeatureNames(recipe_.manifest.preprocessing());
    const std::string uneven = absl::StrFormat(
        "Its %s differ in size and share one scale: %s reaches %.0f times the width of most.",
        place_.fused == nullptr ? "features" : "channels",
        place_.fused == nullptr && !columns.empty() ? Shown(columns[channel % columns.size()])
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
    ASSIGN_OR_RETURN(
        const TrialResult narrowed,
        runner_.Run({.place = &place_,
                     .range = Narrowed(spread.HistogramSpan(), spread.histogram, percentile,
                                       model_.ranges().at(*range).symmetric)}));
    if (Helps(narrowed))
      return Conclude("Rare large values stretch its range.",
                      {LayerKey(place_.layer, absl::StrCat("calibration.percentile=", kPercent)),
                       LayerKey(place_.layer, "ranges=fixed")});
    return GiveMoreBits(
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
    if (!settings.range().empty()) advice.push_back(LayerKey(place_.layer, "range=null"));
    if (Clips(settings.calibration()))
      advice.push_back(LayerKey(place_.layer, "calibration=min_max"));
    if (settings.ranges() == pb::Quantization::LEARNED)
      advice.push_back(LayerKey(place_.layer, "ranges=moving"));
    if (advice.empty()) advice.emplace_back("train.stages.+={mode: ptq}");
    return Conclude(absl::StrFormat("Its range is too narrow: values go from %.3g to %.3g.",
                                    spread.seen.low, spread.seen.high),
                    advice);
  }

  // 16 bits keep the model in integers, where the target and the ops have them.
  absl::Status GiveMoreBits(const std::string& cause, std::vector<std::string> layers) {
    const auto stays_narrow = [&](const FusedLayer& layer) {
      return std::ranges::count(layers, layer.name()) > 0 &&
             StorageOn(model_.target(), model_.graph(), layer.first(), DType::kInt16) !=
                 DType::kInt16;
    };
    // The weights that read an uneven input are as uneven, and stay in 8 bits.
    if (!model_.target().runs_int16 || place_.fused == nullptr ||
        std::ranges::any_of(model_.layers(), stays_narrow))
      return LeaveInFloat(cause, layers);

    for (std::string& layer : layers) layer = LayerKey(layer, "activation_bits=16");
    return Conclude(cause, layers);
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

// Changes to the whole model, from the cheapest on, that its job does not have and its target
// allows.
std::vector<Remedy> GlobalRemedies(const QuantizedModel& model) {
  const Scheme& scheme = model.scheme();
  std::vector<Remedy> remedies;
  Remedy methods = {"Better calibration"};
  const pb::Calibration& calibration = scheme.job.calibration();
  if (calibration.has_min_max() || Clips(calibration))
    methods.advice.emplace_back("quantization.calibration=auto");
  if (scheme.choices.factors().empty()) methods.advice.emplace_back("quantization.equalize=true");
  if (!scheme.choices.corrects_biases())
    methods.advice.emplace_back("quantization.bias_correction=true");
  if (!methods.advice.empty()) remedies.push_back(methods);
  if (scheme.job.weight_bits() < 8)
    remedies.push_back({"8-bit weights", {"quantization.weight_bits=8"}});
  return remedies;
}

class Investigation {
 public:
  Investigation(const TrialRunner& runner, const Recalibration& recalibration)
      : runner_(runner), model_(runner.recipe().quantized_model), recalibration_(recalibration) {}

  absl::StatusOr<Diagnosis> Run() && {
    Log("Running the float model and the integer one on %s.", Counted(runner_.samples(), "sample"));
    ASSIGN_OR_RETURN(diagnosis_.in_float, runner_.Run({}));
    if (!std::isfinite(diagnosis_.in_float.output.signal))
      return NotRetryable(
          "The float model's outputs are not finite, so quantization is not the cause. Check the "
          "data and the weights.");
    ASSIGN_OR_RETURN(diagnosis_.in_integers, runner_.Run({.whole = true}));
    if (model_.ApproximatesOps() && IsHarmed())
      Log("The target approximates gelu, which no layer's own figure includes. A qat stage makes "
          "up for that.");
    for (const Remedy& remedy : GlobalRemedies(model_)) {
      if (IsHarmed()) RETURN_IF_ERROR(Try(remedy));
    }
    RETURN_IF_ERROR(RankLayers());
    Remedy local = {"Changes to single layers"};
    for (const LayerFinding& layer : diagnosis_.layers) {
      std::ranges::copy_if(
          layer.advice, std::back_inserter(local.advice), [&](const std::string& flag) {
            return flag.starts_with("quantization.") && std::ranges::count(local.advice, flag) == 0;
          });
    }
    if (IsHarmed() && !local.advice.empty()) RETURN_IF_ERROR(Try(local));
    // That is slow on the device, so noise alone does not call for it.
    if (Damage(diagnosis_, Best()) > 0 && model_.target().runs_int16 &&
        model_.scheme().job.activation_bits() == 8)
      RETURN_IF_ERROR(Try({"16-bit activations throughout", {"quantization.activation_bits=16"}}));
    return std::move(diagnosis_);
  }

 private:
  const TrialResult& Best() const {
    return diagnosis_.remedies.empty() ? diagnosis_.in_integers : diagnosis_.remedies.back().result;
  }

  bool IsHarmed() const {
    constexpr double kNoisyDecibels = 15;
    return Damage(diagnosis_, Best()) > 0 || Best().output.Decibels() < kNoisyDecibels;
  }

  absl::Status Try(Remedy remedy) {
    constexpr double kClearGain = 0.7;
    Log("Trying: %s.", absl::AsciiStrToLower(remedy.name));
    if (!diagnosis_.remedies.empty())
      remedy.advice.insert(remedy.advice.begin(), diagnosis_.remedies.back().advice.begin(),
                           diagnosis_.remedies.back().advice.end());
    ASSIGN_OR_RETURN(remedy.result, recalibration_.try_flags(remedy.advice));
    if (remedy.result.output.noise < kClearGain * Best().output.noise)
      diagnosis_.remedies.push_back(std::move(remedy));
    return absl::OkStatus();
  }

  // Of a large model, only the places with the most predicted noise are run on their own.
  absl::StatusOr<std::vector<Place>> PlacesToTry(int64_t affordable) {
    std::vector<Place> places = Places(model_);
    if (std::ssize(places) <= affordable) return places;
    Log("Predicting the noise of %s.", Counted(std::ssize(places), "layer"));
    ASSIGN_OR_RETURN(const auto noise, recalibration_.predict_noise());
    std::ranges::stable_sort(places, std::greater(),
                             [&](const Place& place) { return noise.at(place.name); });
    for (const Place& place : std::span(places).subspan(affordable))
      diagnosis_.other_layers.push_back({place.name, place.layer, noise.at(place.name)});
    places.resize(affordable);
    return places;
  }

  absl::Status RankLayers() {
    constexpr double kMultiplyAdds = 2e11;
    constexpr int64_t kFewestTrials = 5, kMostSuspects = 5;
    const int64_t affordable = SamplesWithin(runner_.recipe().model,
                                             kMultiplyAdds / static_cast<double>(runner_.samples()),
                                             kFewestTrials, INT32_MAX);
    ASSIGN_OR_RETURN(const std::vector<Place> places, PlacesToTry(affordable));
    std::vector<LayerFinding>& layers = diagnosis_.layers;
    Log("Quantizing each of %s on its own.", Counted(std::ssize(places), "layer"));
    for (const Place& place : places) {
      if (LogIsTerminal())
        ShowTransientLine(
            absl::StrFormat("  %d of %d: %s", layers.size() + 1, places.size(), Shown(place.name)));
      ASSIGN_OR_RETURN(TrialResult alone, runner_.Run({&place}));
      layers.push_back({place.name, place.layer, std::move(alone)});
    }
    std::ranges::stable_sort(layers, std::greater(),
                             [&](const LayerFinding& layer) { return Guilt(diagnosis_, layer); });
    // Weights that have learned to be rounded may do worse in float, which is then no standard.
    const Diagnosis reversed = {diagnosis_.in_integers};
    if (Damage(reversed, diagnosis_.in_float) > 0 && !layers.empty() &&
        Damage(diagnosis_, layers[0].alone) == 0)
      return absl::OkStatus();
    // An examination takes up to three trials.
    const int64_t suspects =
        std::min({std::ssize(layers), kMostSuspects, CeilDivide(affordable, 3)});
    for (LayerFinding& layer : std::span(layers).first(suspects)) {
      if (std::get<0>(Guilt(diagnosis_, layer)) <= 0) break;
      Log("Examining %s.", Shown(layer.name));
      RETURN_IF_ERROR(
          Examination(runner_, *std::ranges::find(places, layer.name, &Place::name), layer).Run());
    }
    return absl::OkStatus();
  }

  const TrialRunner& runner_;
  const QuantizedModel& model_;
  const Recalibration& recalibration_;
  Diagnosis diagnosis_;
};

}  // namespace

absl::StatusOr<Diagnosis> Diagnose(const TrialRunner& runner, const Recalibration& recalibration) {
  return Investigation(runner, recalibration).Run();
}

}  // namespace octavo
