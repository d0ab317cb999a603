#include "data/order.h"

#include <algorithm>
#include <bit>

#include "base/random.h"

namespace octavo {

// A Feistel network permutes a power of four. Following it until it lands below `size` permutes
// the numbers below that.
int64_t ShuffledSample(int64_t position, int64_t size, uint64_t seed) {
  constexpr uint64_t kRounds = 8;
  const Random epoch = Random(seed, RandomUse::kOrder).Fork(position / size);
  const int half =
      std::max(3, static_cast<int>(std::bit_width(static_cast<uint64_t>(size)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  uint64_t x = position % size;
  do {
    for (uint64_t round = 0; round < kRounds; ++round) {
      const uint64_t low = x & mask;
      x = low << half | ((x >> half ^ epoch.Bits(low * kRounds + round)) & mask);
    }
  } while (x >= static_cast<uint64_t>(size));
  return static_cast<int64_t>(x);
}

}  // namespace octavo
