// A score's figures for each class, as text and as JSON.
#pragma once

#include <string>

#include "formats/json.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// The fields `per_class` and `confusion`, where the score has them.
Json ClassScoresJson(const pb::Score& score);

// A table of the classes, or of the weakest if they are many, and a small confusion matrix.
std::string ClassScoresText(const pb::Score& score);

// A line on the weakest class, if the score as a whole hides how weak it is. Else empty.
std::string WeakestClassText(const pb::Score& score);

}  // namespace octavo
