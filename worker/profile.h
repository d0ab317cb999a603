#pragma once

#include <map>
#include <string>

namespace octavo {

// Where the time of a rank's training steps goes, in seconds. Streams count by their average.
struct Profile {
  void Add(const Profile& other, double share) {
    for (const auto& [name, seconds] : other.phases) phases[name] += share * seconds;
    for (const auto& [name, seconds] : other.ops) ops[name] += share * seconds;
    in_library += share * other.in_library;
  }

  std::map<std::string, double> phases, ops;
  double in_library = 0;  // Inside oneDNN.
};

}  // namespace octavo
