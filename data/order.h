#pragma once

#include <cstdint>

namespace octavo {

// The sample at `position` of an endless stream of shuffled epochs over `size` samples. Each epoch
// is a permutation, which is computed for one position at a time and so takes no memory.
int64_t ShuffledSample(int64_t position, int64_t size, uint64_t seed);

}  // namespace octavo
