// Small text files beside a data set, such as lists of names.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

// Without a byte order mark, and without the spaces around each line. Empty lines stay.
absl::StatusOr<std::vector<std::string>> ReadLines(const Path& path);

// A name as the id of an image.
std::string AsJsonText(const std::string& name);

}  // namespace octavo
