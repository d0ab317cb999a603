#include "base/numbers.h"

#include <bit>

namespace octavo {

bool AllFinite(std::span<const float> values) {
  // One more than an exponent of all ones carries into the sign.
  uint32_t signs = 0;
  for (const float value : values)
    signs |= (std::bit_cast<uint32_t>(value) & 0x7F800000) + 0x00800000;
  return signs >> 31 == 0;
}

}  // namespace octavo
