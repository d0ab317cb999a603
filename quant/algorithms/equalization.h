// All channels of an activation share one scale, so the small ones get few steps. Equalization
// stores each channel divided by a factor, and the weights that read it take the factor back. That
// spreads those weights, so each group goes only as far as lowers the sum of both noises.
#pragma once

#include <set>

#include "quant/algorithms/noise.h"

namespace octavo {

struct Equalization {
  std::string name;  // Of the tensor that holds the factors.
  std::vector<float> factors;
  std::vector<std::string> gates;  // The layers whose gates must be split for it.
  double gain;                     // The noise that it is predicted to save.
};

// The factors for each group that gains by any. `noise` is of a model whose gates are all split,
// and that has no factors. No factor enters the weights that are named in `clustered`.
std::vector<Equalization> ProposeEqualizations(const NoiseModel& noise,
                                               const std::set<std::string>& clustered);

}  // namespace octavo
