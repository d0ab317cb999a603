#include "diagnostics/report.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "formats/scores.h"

namespace octavo {
namespace {

double ErrorInSteps(const TrialResult& trial, const Spread& spread) {
  return std::sqrt(trial.alone.noise / trial.alone.count) / spread.qparams.scale;
}

std::string Decibels(const Stray& stray) {
  return stray.noise == 0 ? "-" : absl::StrFormat("%.1f", stray.Decibels());
}

Json LayerJson(const Diagnosis& diagnosis, const LayerFinding& layer) {
  const TrialResult& trial = layer.alone;
  Json json = {{"name", layer.name},
               {"layer", layer.layer},
               {"range", nullptr},
               {"seen", nullptr},
               {"clipped", nullptr},
               {"codes_used", nullptr},
               {"error_steps", nullptr},
               {"snr_alone", trial.alone.Decibels()},
               {"snr_accumulated", trial.accumulated.Decibels()},
               {"snr_output", trial.output.Decibels()},
               {"metric_change", diagnosis.MetricChange(trial)},
               {"cause", layer.cause.empty() ? Json() : Json(layer.cause)},
               {"advice", layer.advice}};
  if (const std::optional<Spread>& spread = trial.spread) {
    json.update({{"range", {spread->Range().low, spread->Range().high}},
                 {"seen", {spread->seen.low, spread->seen.high}},
                 {"clipped", spread->ShareClipped()},
                 {"codes_used", spread->ShareOfValuesUsed()},
                 {"error_steps", ErrorInSteps(trial, *spread)}});
  }
  return json;
}

}  // namespace

Json ToJson(const Diagnosis& diagnosis) {
  Json json = {{"float", ToJson(diagnosis.in_float.score)},
               {"integer", ToJson(diagnosis.in_integers.score)},
               {"snr_output", diagnosis.in_integers.output.Decibels()},
               {"layers", Json::array()}};
  for (const LayerFinding& layer : diagnosis.layers)
    json["layers"].push_back(LayerJson(diagnosis, layer));
  json["advice"] =
      diagnosis.remedies.empty() ? std::vector<std::string>() : diagnosis.remedies.back().advice;
  json["remedies"] = json["other_layers"] = Json::array();
  for (const Remedy& remedy : diagnosis.remedies)
    json["remedies"].push_back({{"name", remedy.name},
                                {"advice", remedy.advice},
                                {"integer", ToJson(remedy.result.score)},
                                {"snr_output", remedy.result.output.Decibels()}});
  for (const EstimatedLayer& layer : diagnosis.other_layers)
    json["other_layers"].push_back({{"name", layer.name},
                                    {"layer", layer.layer},
                                    {"snr_output", -10 * std::log10(layer.noise)}});
  return json;
}

std::vector<std::string> Verdict(const Diagnosis& diagnosis) {
  const double decibels = diagnosis.in_integers.output.Decibels(),
               change = diagnosis.MetricChange(diagnosis.in_integers);
  const pb::Score &exact = diagnosis.in_float.score, &integer = diagnosis.in_integers.score;
  const bool no_worse = (IsShare(exact.metrics(0)) ? change >= 0 : change <= 0) &&
                        (integer.loss() <= exact.loss() || decibels > Diagnosis::kCloseDecibels);
  return {absl::StrFormat("On %s, float has %s, and int8 has %s.",
                          Counted(exact.samples(), "sample"), ScoreText(exact), ScoreText(integer)),
          absl::StrFormat("The outputs are %.1f dB above their noise.%s", decibels,
                          no_worse ? " Quantization costs nothing on these samples." : "")};
}

std::vector<std::vector<std::string>> RankingRows(const Diagnosis& diagnosis) {
  const pb::Score::Metric& metric = diagnosis.in_float.score.metrics(0);
  std::vector<std::vector<std::string>> rows = {{"layer", "output dB", metric.name(), "range",
                                                 "clipped", "values used", "error in steps",
                                                 "dB alone", "dB accumulated"}};
  for (const LayerFinding& layer : diagnosis.layers) {
    const TrialResult& trial = layer.alone;
    const double change = diagnosis.MetricChange(trial);
    const std::optional<Spread>& spread = trial.spread;
    rows.push_back(
        {layer.name, Decibels(trial.output),
         IsShare(metric) ? absl::StrFormat("%+.2f%%", 100 * change)
                         : absl::StrFormat("%+.3g", change),
         spread ? absl::StrFormat("%.3g to %.3g", spread->Range().low, spread->Range().high) : "-",
         spread ? absl::StrFormat("%.2f%%", 100 * spread->ShareClipped()) : "-",
         spread ? absl::StrFormat("%.0f%%", 100 * spread->ShareOfValuesUsed()) : "-",
         spread ? absl::StrFormat("%.2f", ErrorInSteps(trial, *spread)) : "-",
         Decibels(trial.alone), Decibels(trial.accumulated)});
  }
  return rows;
}

std::string AdviceFlags(const std::vector<std::string>& advice) {
  std::vector<std::string> words;
  for (const std::string& assignment : advice) words.insert(words.end(), {"--set", assignment});
  return ShellCommand(words);
}

std::vector<std::string> RemedyLines(const Diagnosis& diagnosis) {
  std::vector<std::string> lines;
  for (const Remedy& remedy : diagnosis.remedies)
    lines.push_back(absl::StrFormat("%s%s: %s, at %.1f dB.", remedy.name,
                                    lines.empty() ? "" : " as well", ScoreText(remedy.result.score),
                                    remedy.result.output.Decibels()));
  return lines;
}

std::string DiagnosisText(const Diagnosis& diagnosis) {
  std::string text = AsLines(Verdict(diagnosis));
  if (!diagnosis.remedies.empty())
    absl::StrAppend(&text, "\nRun the job again with these flags, which were checked together:\n  ",
                    AdviceFlags(diagnosis.remedies.back().advice), "\n",
                    AsLines(RemedyLines(diagnosis)));
  if (!diagnosis.layers.empty() && !diagnosis.layers[0].advice.empty())
    text += "\nSuspects, each with the flags that would fix it alone:\n";
  for (const LayerFinding& layer : diagnosis.layers) {
    if (!layer.advice.empty())
      absl::StrAppend(&text, layer.name, ": ", layer.cause, "\n  ", AdviceFlags(layer.advice),
                      "\n");
  }
  absl::StrAppend(&text, "\nWith only one layer quantized, worst first:\n",
                  Table(RankingRows(diagnosis)));
  if (!diagnosis.other_layers.empty())
    absl::StrAppend(&text, "Less noise is predicted for ",
                    Counted(std::ssize(diagnosis.other_layers), "other layer"),
                    ", which --json lists.\n");
  return text;
}

}  // namespace octavo
