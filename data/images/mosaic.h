// Samples that are made of four others, with their boxes.
#pragma once

#include "data/source.h"

namespace octavo {

// That share of the samples are cut in four at a random point. One part is from the sample itself,
// and three from others. The labels of `samples` must be BoxLabels.
SourcePtr NewMosaics(SourcePtr samples, double probability, uint64_t seed);

}  // namespace octavo
