// Compiled plans, kept between runs in $XDG_CACHE_HOME/octavo or ~/.cache/octavo. A file is named
// by the hash of its key, and holds a checksum of the key and the plan, followed by the plan.
// Any number of threads and processes may use the cache at once.
#pragma once

#include <optional>
#include <string>

namespace octavo {

// Nothing if the plan is missing or damaged.
std::optional<std::string> LoadCachedPlan(const std::string& key);

// Does nothing if the cache cannot be written.
void CachePlan(const std::string& key, const std::string& plan);

}  // namespace octavo
