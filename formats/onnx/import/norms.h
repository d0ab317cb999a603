// The normalizations that ONNX has ops for, and that exporters also spell out.
#pragma once

#include "formats/onnx/import/importing.h"

namespace octavo {

// What is learned for each of the values that are normalized together. Both may be empty.
struct NormWeights {
  std::vector<float> factor, shift;
};

// `x` has nothing put off.
absl::StatusOr<Activation> Standardized(Importing& n, const Activation& x,
                                        const std::set<int>& axes, LayerNormAttrs attributes,
                                        const NormWeights& weights = {});
absl::StatusOr<Activation> AtUnitLength(Importing& n, const Activation& x,
                                        const std::set<int>& axes);

}  // namespace octavo
