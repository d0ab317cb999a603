#pragma once

#include "base/random.h"
#include "data/images/picture.h"
#include "proto/job.pb.h"

namespace octavo {

// Gives a picture of 1 to 4 channels another such number, as Pillow's `convert` does. Alpha is
// dropped, not blended.
void ConvertChannels(Picture& picture, int channels);

// Changes brightness, contrast, saturation and hue by amounts drawn from `random`.
void JitterColours(const pb::Augment::ColorJitter& most, Random random, Size size, int channels,
                   uint8_t* pixels);

}  // namespace octavo
