#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace octavo {

// XXH3, 64 bits. Chain calls by passing one's result as the next one's seed.
uint64_t Hash(std::string_view bytes, uint64_t seed = 0);

// Hash(bytes) as 16 hexadecimal digits.
std::string Checksum(std::string_view bytes);

}  // namespace octavo
