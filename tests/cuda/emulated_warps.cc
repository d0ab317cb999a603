// The instructions that a warp's threads take together, with the layouts of NVIDIA's PTX manual.
#include <array>

#include "kernels/cuda/intrinsics.h"

namespace octavo::emulator {
namespace {

using gpu::kWarp;
using gpu::Words;

// Calls kInstruction with the Operands of each lane.
template <auto kInstruction, class Operands>
void Together(Operands& own) {
  WithWarp(
      [](void* const(&operands)[kWarp]) {
        kInstruction(
            [&](int lane) -> Operands& { return *static_cast<Operands*>(operands[lane]); });
      },
      &own);
}

struct Allreduced {
  uint32_t value;
  int mask;
  uint32_t result;
};

template <class Sum>
struct Fragments {
  Sum* sums;
  Words<4> a;
  Words<2> b;
};

// Item i of a word of `a`, or of `b`.
template <class Sum, bool kOfB>
auto ItemOf(uint32_t word, int i) {
  if constexpr (std::is_integral_v<Sum>) {
    return static_cast<int16_t>(kOfB ? static_cast<int8_t>(word >> 8 * i)
                                     : static_cast<uint8_t>(word >> 8 * i));
  } else {
    return Widen(static_cast<BFloat16>(word >> 16 * i));
  }
}

template <class Sum>
void Multiply(Sum (&sums)[4], Words<4> a_words, Words<2> b_words) {
  constexpr auto kMultiply = [](auto of) {
    constexpr int kInWord = std::is_integral_v<Sum> ? 4 : 2, kDepth = 8 * kInWord;
    using Item = decltype(ItemOf<Sum, false>(0, 0));
    Item a[16][kDepth], b[kDepth][8];
    for (int lane = 0; lane < kWarp; ++lane) {
      const Fragments<Sum>& own = of(lane);
      for (int i = 0; i < 2 * kInWord; ++i) {
        const int half = i / kInWord, k = half * kDepth / 2 + lane % 4 * kInWord + i % kInWord;
        a[lane / 4][k] = ItemOf<Sum, false>(own.a.word[2 * half], i % kInWord);
        a[lane / 4 + 8][k] = ItemOf<Sum, false>(own.a.word[2 * half + 1], i % kInWord);
        b[k][lane / 4] = ItemOf<Sum, true>(own.b.word[half], i % kInWord);
      }
    }
    for (int row = 0; row < 16; ++row) {
      Sum products[8] = {};
      for (int k = 0; k < kDepth; ++k) {
        for (int column = 0; column < 8; ++column) products[column] += a[row][k] * b[k][column];
      }
      for (int column = 0; column < 8; ++column)
        of(row % 8 * 4 + column / 2).sums[row / 8 * 2 + column % 2] += products[column];
    }
  };
  Fragments<Sum> own = {sums, a_words, b_words};
  Together<kMultiply>(own);
}

}  // namespace

void SyncWarp() {
  WithWarp([](void* const(&/*operands*/)[kWarp]) {}, nullptr);
}

uint32_t ShuffleXor(uint32_t value, int mask) {
  constexpr auto kShuffle = [](auto of) {
    for (int lane = 0; lane < kWarp; ++lane) of(lane).result = of(lane ^ of(lane).mask).value;
  };
  Allreduced own = {value, mask};
  Together<kShuffle>(own);
  return own.result;
}

uint32_t WarpMax(uint32_t value) {
  constexpr auto kMax = [](auto of) {
    uint32_t greatest = 0;
    for (int lane = 0; lane < kWarp; ++lane) greatest = std::max(greatest, of(lane));
    for (int lane = 0; lane < kWarp; ++lane) of(lane) = greatest;
  };
  Together<kMax>(value);
  return value;
}

template <bool kTransposed>
Words<4> LoadMatrices(const char* row) {
  struct Loaded {
    const char* row;
    Words<4> words;
  };
  constexpr auto kLoad = [](auto of) {
    std::array<uint16_t, 8> rows[kWarp];
    for (int lane = 0; lane < kWarp; ++lane) std::memcpy(&rows[lane], of(lane).row, sizeof rows[0]);
    for (int lane = 0; lane < kWarp; ++lane) {
      for (int matrix = 0; matrix < 4; ++matrix) {
        const auto item = [&](int i) -> uint32_t {
          const int g = lane / 4, along = lane % 4 * 2 + i;
          return kTransposed ? rows[8 * matrix + along][g] : rows[8 * matrix + g][along];
        };
        of(lane).words.word[matrix] = item(1) << 16 | item(0);
      }
    }
  };
  RequireAligned(row, sizeof(Words<4>));
  Loaded own = {row};
  Together<kLoad>(own);
  return own.words;
}
template Words<4> LoadMatrices<false>(const char* row);
template Words<4> LoadMatrices<true>(const char* row);

void MultiplyMatrices(int32_t (&sums)[4], Words<4> a, uint32_t b0, uint32_t b1) {
  Multiply(sums, a, {b0, b1});
}

void MultiplyMatrices(float (&sums)[4], Words<4> a, uint32_t b0, uint32_t b1) {
  Multiply(sums, a, {b0, b1});
}

}  // namespace octavo::emulator
