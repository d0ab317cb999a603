#pragma once

#include <string>

#include "base/runs.h"
#include "data/images/picture.h"

namespace octavo {

// These draw on a whole RGB picture, in the colour of that number.
void DrawBox(Picture& picture, const Box& box, int colour);
// Tints the pixels, and leaves what they show to be seen.
void DrawMask(Picture& picture, RunsView mask, int colour);
// At the box's corner. Only ASCII letters, digits and a few signs have glyphs.
void DrawCaption(Picture& picture, const Box& box, int colour, const std::string& caption);

}  // namespace octavo
