#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "proto/job.pb.h"

namespace octavo {

// What the user says of a table. Each may be empty.
struct TableHints {
  std::string label, encoding;
  int window = 0;  // The rows of a sample.
};

// What a path holds, as far as its files' names and a table's cells tell.
struct Recognized {
  pb::Source train;
  std::optional<pb::Source> validation;
  bool regression = false, multi_label = false;
  std::vector<std::string> notes;  // On the choices made, for the job's comments.
  std::string group_column;        // One whose rows belong together, such as a patient's.
};

absl::StatusOr<Recognized> Recognize(const Path& path, const TableHints& hints);

}  // namespace octavo
