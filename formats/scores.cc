#include "formats/scores.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace octavo {

namespace {

std::string MetricText(const pb::Score::Metric& metric) {
  return IsShare(metric) ? absl::StrFormat("%s %.2f%%", metric.name(), 100 * metric.value())
                         : absl::StrFormat("%s %.5g", metric.name(), metric.value());
}

}  // namespace

pb::Score::OfClass& AddClass(const std::string& name, int64_t samples, pb::Score& score) {
  pb::Score::OfClass& added = *score.add_per_class();
  added.set_name(name);
  added.set_samples(samples);
  return added;
}

std::optional<double> FigureOf(const pb::Score& score, const std::string& name) {
  if (const std::map<std::string, double> own = Figures(score); own.contains(name))
    return own.at(name);
  bool is_of_classes = false;
  double sum = 0, present = 0;
  for (const pb::Score::OfClass& one : score.per_class()) {
    for (const pb::Score::Metric& metric : one.metrics()) {
      if (Composed(name) == metric.name() + "." + Composed(one.name())) return metric.value();
      is_of_classes |= name == metric.name();
      if (name != metric.name() || one.samples() == 0) continue;
      sum += metric.value();
      ++present;
    }
  }
  return is_of_classes ? std::optional(sum / present) : std::nullopt;
}

bool IsBetter(const pb::Score& a, const pb::Score& b, std::string name, bool loss_breaks_ties) {
  if (name.empty()) name = a.metrics(0).name();
  const auto merit = [&](const pb::Score& score) {
    const double figure = FigureOf(score, name).value_or(NAN);
    return std::isnan(figure)                           ? -HUGE_VAL
           : name == "loss" || name.starts_with("rmse") ? -figure
                                                        : figure;
  };
  return merit(a) > merit(b) || (loss_breaks_ties && merit(a) == merit(b) && a.loss() < b.loss());
}

pb::Score Abridged(pb::Score score) {
  score.clear_confusion();
  if (score.per_class().empty()) return score;
  const pb::Score::OfClass weakest = std::ranges::min(score.per_class(), {}, Strength);
  score.clear_per_class();
  *score.add_per_class() = weakest;
  return score;
}

Json ToJson(const pb::Score& score) {
  Json json = {{"samples", score.samples()}, {"loss", score.loss()}};
  for (const pb::Score::Metric& metric : score.metrics()) json[metric.name()] = metric.value();
  if (score.skipped() > 0) json["skipped"] = score.skipped();
  return json;
}

Json ToJson(const pb::StageResult& stage) {
  Json json = {{"mode", ModeName(stage.mode())},
               {"steps", stage.steps()},
               {"samples_per_second",
                stage.has_samples_per_second() ? Json(stage.samples_per_second()) : Json()},
               {"validation", stage.has_validation() ? ToJson(stage.validation()) : Json()}};
  for (const pb::MethodResult& method : stage.methods())
    json["methods"].push_back({{"name", method.name()},
                               {"snr_output", Decibels(method.score())},
                               {"score", ToJson(method.score())},
                               {"kept", method.kept()}});
  return json;
}

Json ToJson(const pb::FloatComparison& comparison) {
  return {{"float", comparison.has_float_score() ? ToJson(comparison.float_score()) : Json()},
          {"integer", ToJson(comparison.integer_score())},
          {"loss", comparison.loss()},
          {"chance", comparison.chance()}};
}

pb::Score ScoreFromJson(const Json& json) {
  pb::Score score;
  for (const auto& [name, value] : json.items()) {
    const double number = value.is_number() ? value.get<double>() : NAN;
    if (name == "samples" || name == "skipped") {
      const int64_t count = value.is_number_integer() ? value.get<int64_t>() : 0;
      name == "samples" ? score.set_samples(count) : score.set_skipped(count);
    } else if (name == "loss") {
      score.set_loss(number);
    } else {
      AddMetric(name, number, score);
    }
  }
  return score;
}

std::map<std::string, double> Figures(const pb::Score& score) {
  std::map<std::string, double> figures = {{"loss", score.loss()}};
  for (const pb::Score::Metric& metric : score.metrics()) figures[metric.name()] = metric.value();
  return figures;
}

std::string ModeName(pb::Stage::Mode mode) {
  return absl::AsciiStrToLower(pb::Stage::Mode_Name(mode));
}

std::string ScoreText(const pb::Score& score) {
  std::string text = absl::StrFormat("loss %.4f", score.loss());
  for (const pb::Score::Metric& metric : score.metrics()) text += ", " + MetricText(metric);
  if (score.skipped() > 0) text += ", " + WithCommas(score.skipped()) + " skipped";
  return text;
}

std::string ComparisonText(const pb::FloatComparison& comparison) {
  const auto first_metric = [](const pb::Score& score) {
    return score.metrics().empty() ? "no score" : MetricText(score.metrics(0));
  };
  const pb::Score& score = comparison.integer_score();
  return absl::StrFormat("On %s the integer model has %s%s: a loss of %.3f.",
                         Counted(score.samples(), "sample"), first_metric(score),
                         comparison.has_float_score() ? ", and the best float model " +
                                                            first_metric(comparison.float_score())
                                                      : " with the float model",
                         std::max(0.0, comparison.loss()));
}

}  // namespace octavo
