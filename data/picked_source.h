#pragma once

#include <vector>

#include "data/source.h"

namespace octavo {

// Those samples of `whole`, in that order. There is at least one.
SourcePtr PickedSource(SourcePtr whole, std::vector<int64_t> picks);

// At most so many samples, from all through `whole`.
SourcePtr EvenSpreadOf(const SourcePtr& whole, int64_t count);

}  // namespace octavo
