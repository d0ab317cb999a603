// A job as data and as text.
#pragma once

#include <string>

#include "formats/json.h"
#include "proto/job.pb.h"

namespace octavo {

// Writes out every value that leaving a key out stands for, except `name` and `output`.
void FillDefaults(pb::JobSpec& job);

// The keys that are set, spelled as in a job file.
Json JobTree(const google::protobuf::Message& message);

// Reading this gives the same job.
std::string JobYaml(const pb::JobSpec& job);

// For other programs, whose YAML may take more words for numbers or truth values.
std::string QuotedYaml(const Json& tree);

// A part of a JobTree on one line.
std::string FlowYaml(const Json& tree);

}  // namespace octavo
