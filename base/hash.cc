#include "base/hash.h"

#include <xxhash.h>

#include "absl/strings/str_format.h"

namespace octavo {

uint64_t Hash(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string Checksum(std::string_view bytes) { return absl::StrFormat("%016x", Hash(bytes)); }

}  // namespace octavo
