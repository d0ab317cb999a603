// What a model's data must know of one of its inputs.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace octavo {

struct ModelInput {
  std::string name;
  Shape sample;
  // If not 0, its values are indices into a table of so many entries, such as token ids.
  int64_t entries = 0;
};

// Whether samples must reach the model as they are: several inputs have no one scale, and indices
// have none.
inline bool TakesRawValues(const std::vector<ModelInput>& inputs) {
  return inputs.size() > 1 || (inputs.size() == 1 && inputs[0].entries > 0);
}

}  // namespace octavo
