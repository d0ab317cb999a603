// Reads an exported file as a runtime would, and checks its target's rules.
#pragma once

#include <set>
#include <string>

#include "absl/status/status.h"
#include "quant/targets/target.h"

namespace octavo {

// An error means a fault in octavo's exporter or in its checks before training.
absl::Status CheckTflite(const std::string& file, const Target& target);
absl::Status CheckQdq(const std::string& file, const Target& target,
                      const std::set<std::string>& float_layers);

inline absl::Status BreaksRule(const Target& target, const std::string& place,
                               const std::string& rule) {
  return absl::InternalError("The export breaks a rule of " + target.name + " at " + place + ": " +
                             rule + ". This is a fault in octavo; no file was written.");
}

}  // namespace octavo
