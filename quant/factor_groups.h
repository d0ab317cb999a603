// Finds the sets of activations that can be stored divided by one factor for each channel, with no
// change to what the model computes.
#pragma once

#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace octavo {

class QuantizedModel;

// Weighted and affine layers make the values and divide them by the factors. The others that read
// them either pass the factors on, or multiply them into their weights.
struct FactorGroup {
  std::string name;  // Of the tensor that holds the factors.
  Values values;     // A flattened one repeats the factors along its last axis.
  int64_t channels;
};

std::vector<FactorGroup> FactorGroups(const QuantizedModel& model);

}  // namespace octavo
