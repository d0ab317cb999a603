// The report of a run.
#pragma once

#include "diagnostics/pages/html.h"
#include "diagnostics/review.h"
#include "formats/json.h"

namespace octavo {

struct RunFacts {
  const pb::Manifest& manifest;
  std::string widths;  // Of the integer model, such as "int8".
  int64_t float_bytes = 0, exported_bytes = 0;
  std::string problem;  // Why nothing was exported, if that is a failure.
  Json description;     // Of the export; null without one.
  std::vector<Curve> curves;
  std::optional<Review> review;
};

std::string RunPage(const RunFacts& run);

}  // namespace octavo
