// Chooses the widths of activations and weights.
#pragma once

#include "quant/algorithms/noise.h"

namespace octavo {

// The layers to give 16-bit activations, beside those that have them: those that save the most
// noise for their work, until only the share `noise_share` of it is left, or until more than
// `work_share` of the multiply-adds would be 16-bit.
std::vector<std::string> ChooseInt16Layers(const NoiseModel& noise, double noise_share,
                                           double work_share);

// The layers to give 4-bit weights, so that the export is `bytes` smaller with the least noise.
// They are all that can have them if that is not enough.
std::vector<std::string> ChooseInt4Layers(const NoiseModel& noise, int64_t bytes);

}  // namespace octavo
