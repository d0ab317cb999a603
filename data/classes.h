// Classes have names, and a model's outputs follow their order.
#pragma once

#include <string>
#include <vector>

#include "data/source.h"

namespace octavo {

// "0", "1" and so on.
std::vector<std::string> NumberedClasses(int64_t count);

// The classes of a new model, from the job and the labels `found` in its training data.
absl::StatusOr<std::vector<std::string>> ChooseClasses(const pb::Model::Classes& spec,
                                                       const std::vector<std::string>& found);

// `source` with its labels counted in `classes`. An error's message begins with `key`.
absl::StatusOr<SourcePtr> WithClasses(SourcePtr source, const std::vector<std::string>& classes,
                                      const std::string& key);

}  // namespace octavo
