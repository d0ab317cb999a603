// A job names layers by shell globs, which also cover the layers under those that they match.
#pragma once

#include <fnmatch.h>

#include <string>

namespace octavo {

inline bool Covers(const std::string& pattern, const std::string& layer) {
  return pattern == layer || fnmatch(pattern.c_str(), layer.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), layer.c_str(), 0) == 0;
}

// The last of a job's entries whose key covers `layer`, or null.
template <class Entries>
const typename Entries::value_type* LastMatch(const Entries& entries, const std::string& layer) {
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (Covers(entry->key(), layer)) return &*entry;
  }
  return nullptr;
}

}  // namespace octavo
