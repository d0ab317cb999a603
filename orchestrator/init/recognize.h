#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "proto/job.pb.h"

namespace octavo {

// What a path holds, as far as its files' names and a table's cells tell.
struct Recognized {
  pb::Source train;
  std::optional<pb::Source> validation;
  bool regression = false;
  std::vector<std::string> notes;  // On the choices made, for the job's comments.
};

// `label` names a table's label column, or is empty.
absl::StatusOr<Recognized> Recognize(const Path& path, const std::string& label);

}  // namespace octavo
