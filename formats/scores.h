// Scores and stages' results, as text and as JSON.
#pragma once

#include <map>
#include <string>

#include "formats/json.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

void AddMetric(const std::string& name, double value, pb::Score& score);

Json ToJson(const pb::Score& score);
Json ToJson(const pb::StageResult& stage);
// What is no number counts as NaN.
pb::Score ScoreFromJson(const Json& json);
// The loss and the metrics, by name.
std::map<std::string, double> Figures(const pb::Score& score);

// As a job spells it.
std::string ModeName(pb::Stage::Mode mode);

// Whether it is a fraction, of which more is better. The others are errors.
inline bool IsShare(const pb::Score::Metric& metric) { return metric.name() != "rmse"; }

// "loss 0.2071, accuracy 92.51%".
std::string ScoreText(const pb::Score& score);

}  // namespace octavo
