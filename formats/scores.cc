#include "formats/scores.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace octavo {

void AddMetric(const std::string& name, double value, pb::Score& score) {
  pb::Score::Metric& metric = *score.add_metrics();
  metric.set_name(name);
  metric.set_value(value);
}

Json ToJson(const pb::Score& score) {
  Json json = {{"samples", score.samples()}, {"loss", score.loss()}};
  for (const pb::Score::Metric& metric : score.metrics()) json[metric.name()] = metric.value();
  if (score.skipped() > 0) json["skipped"] = score.skipped();
  return json;
}

Json ToJson(const pb::StageResult& stage) {
  return {{"mode", ModeName(stage.mode())},
          {"steps", stage.steps()},
          {"samples_per_second",
           stage.has_samples_per_second() ? Json(stage.samples_per_second()) : Json()},
          {"validation", stage.has_validation() ? ToJson(stage.validation()) : Json()}};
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
  for (const pb::Score::Metric& metric : score.metrics()) {
    text += IsShare(metric) ? absl::StrFormat(", %s %.2f%%", metric.name(), 100 * metric.value())
                            : absl::StrFormat(", %s %.5g", metric.name(), metric.value());
  }
  if (score.skipped() > 0) text += ", " + WithCommas(score.skipped()) + " skipped";
  return text;
}

}  // namespace octavo
