// CVAT's labelmap.txt, whose lines are "name:red,green,blue:parts:actions".
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

// Mask values with the names of their classes.
using ColourNames = std::vector<std::pair<int32_t, std::string>>;

// From the file in or beside a folder of masks. Empty if there is none.
ColourNames ReadLabelMap(const Path& masks);

}  // namespace octavo
