#pragma once

#include "base/random.h"
#include "data/images/picture.h"
#include "proto/job.pb.h"

namespace octavo {

// Gives a picture of 1 to 4 channels another such number, as Pillow's `convert` does. Alpha is
// dropped, not blended.
void ConvertChannels(Picture& picture, int channels);

// The same for one pixel of a WidePicture.
void ConvertPixel(const float* from, int before, float* to, int channels);

// Changes brightness, contrast, saturation and hue by amounts drawn from `random`. A Level is a
// byte, or a float on the same scale.
template <class Level>
void JitterColours(const pb::Augment::ColorJitter& most, Random random, Size size, int channels,
                   Level* pixels);

}  // namespace octavo
