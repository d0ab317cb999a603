#pragma once

#include "data/source.h"

namespace octavo {

// How long a core of this host takes to read and transform a sample that is in no cache. It times a
// few dozen of them.
double SecondsToLoad(const Source& source);

}  // namespace octavo
