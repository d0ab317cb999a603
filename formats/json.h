#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "proto/checkpoint.pb.h"

namespace octavo {

// Keeps its fields in the order in which they were added. Numbers that are not finite are null.
using Json = nlohmann::ordered_json;

// One line, or indented by `indent`. Bytes that are not UTF-8 are replaced.
std::string JsonText(const Json& json, int indent = -1);

Json ToJson(const pb::Score& score);
Json ToJson(const pb::StageResult& stage);

// As a job spells it.
std::string ModeName(pb::Stage::Mode mode);

// Whether it is a fraction, of which more is better. The others are errors.
inline bool IsShare(const pb::Score::Metric& metric) { return metric.name() != "rmse"; }

// "loss 0.2071, accuracy 92.51%".
std::string ScoreText(const pb::Score& score);

}  // namespace octavo
