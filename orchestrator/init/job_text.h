#pragma once

#include "orchestrator/init/draft.h"

namespace octavo {

// Such as "1,000 images in 10 classes".
std::string SummaryOf(const Draft& draft);

// The job file, for a place in `folder`.
std::string JobText(const Draft& draft, const Path& folder);

}  // namespace octavo
