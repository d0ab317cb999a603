#pragma once

#include <string>

#include "base/boxes.h"
#include "data/images/picture.h"

namespace octavo {

// Outlines a box on a whole RGB picture, in the colour of that number, with a caption in its
// corner. Only ASCII letters, digits and a few signs have glyphs.
void DrawBox(Picture& picture, const Box& box, int colour, const std::string& caption);

}  // namespace octavo
