#include "formats/json.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace octavo {

std::string JsonText(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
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
