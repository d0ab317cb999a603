// The lines that run an export. They read all names from its description, and so hold no text of
// the user's.
#pragma once

#include <string>
#include <vector>

#include "formats/json.h"

namespace octavo {

struct UsageStep {
  std::string purpose, language, lines;
};

// For the model of a run folder, from that folder. `of_pixels` says that it takes 8-bit pixels.
std::vector<UsageStep> UsageOf(const Json& description, bool of_pixels);

}  // namespace octavo
