#pragma once

// GCC 12 takes the intrinsics' own undefined vectors for mistakes.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>

#include "kernels/portable/numbers.h"

namespace octavo {

#define OCTAVO_AVX512 \
  [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16,bmi,bmi2,popcnt")]]

// 32-bit words in a vector.
inline constexpr int64_t kWords = 16;

// The CPU does not foresee a pass that goes through memory in strips, so that asks for the value so
// many further on.
inline constexpr int64_t kAhead = 4096;

// Selects the first `count` of up to 32 items.
OCTAVO_AVX512 inline uint32_t First(int64_t count) {
  return _bzhi_u32(~0U, static_cast<uint32_t>(Clamp<int64_t>(count, 0, 32)));
}

// Each word of `sums` gains the dot product of the four quantized values and weights in that word,
// or of the two bf16 values. GCC copies the sums around the intrinsics, which halves their speed.
template <class T>
OCTAVO_AVX512 inline void AddProducts(__m512i& sums, __m512i x, __m512i w) {
  if constexpr (sizeof(T) == 1) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
  } else {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
  }
}

OCTAVO_AVX512 inline __m256i ToBFloat16(__m512 x) {
  return reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(x));
}

// Words of one 16-bit value from each.
OCTAVO_AVX512 inline __m512i Interleave(__m256i low, __m256i high) {
  const __m512i order = _mm512_add_epi32(
      _mm512_setr_epi32(0, 0x10001, 0x20002, 0x30003, 0x40004, 0x50005, 0x60006, 0x70007, 0x80008,
                        0x90009, 0xA000A, 0xB000B, 0xC000C, 0xD000D, 0xE000E, 0xF000F),
      _mm512_set1_epi32(32 << 16));
  return _mm512_permutex2var_epi16(_mm512_castsi256_si512(low), order,
                                   _mm512_castsi256_si512(high));
}

// In each quarter of a vector, turns four rows of four bytes into four columns.
OCTAVO_AVX512 inline __m512i TransposeBytes(__m512i x) {
  return _mm512_shuffle_epi8(x, _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400));
}

// Turns four quarters of four words into four columns.
OCTAVO_AVX512 inline __m512i TransposeWords(__m512i x) {
  return _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), x);
}

OCTAVO_AVX512 inline void StoreQuarters(__m512i x, __mmask16 mask, uint8_t* a, uint8_t* b,
                                        uint8_t* c, uint8_t* d) {
  _mm_mask_storeu_epi8(a, mask, _mm512_castsi512_si128(x));
  _mm_mask_storeu_epi8(b, mask, _mm512_extracti32x4_epi32(x, 1));
  _mm_mask_storeu_epi8(c, mask, _mm512_extracti32x4_epi32(x, 2));
  _mm_mask_storeu_epi8(d, mask, _mm512_extracti32x4_epi32(x, 3));
}

// Words of one byte from each of four rows.
OCTAVO_AVX512 inline __m512i Interleave(__m128i a, __m128i b, __m128i c, __m128i d) {
  const __m512i rows =
      _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_set_m128i(b, a)), _mm256_set_m128i(d, c), 1);
  return TransposeBytes(TransposeWords(rows));
}

// Of 32 bf16 values, those at even places and those at odd places, with zeros between.
OCTAVO_AVX512 inline __m512i Evens(__m512i x) { return _mm512_maskz_mov_epi16(0x55555555, x); }
OCTAVO_AVX512 inline __m512i Odds(__m512i x) { return _mm512_maskz_mov_epi16(0xAAAAAAAA, x); }

OCTAVO_AVX512 inline __m512 LoadFloats(const uint8_t* from, __mmask16 mask) {
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, from)));
}
OCTAVO_AVX512 inline __m512 LoadFloats(const BFloat16* from, __mmask16 mask) {
  return _mm512_castsi512_ps(
      _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, from)), 16));
}
OCTAVO_AVX512 inline __m512 LoadFloats(const float* from, __mmask16 mask) {
  return _mm512_maskz_loadu_ps(mask, from);
}
OCTAVO_AVX512 inline void StoreFloats(float* to, __mmask16 mask, __m512 x) {
  _mm512_mask_storeu_ps(to, mask, x);
}
OCTAVO_AVX512 inline void StoreFloats(uint8_t* to, __mmask16 mask, __m512 x) {
  _mm_mask_storeu_epi8(to, mask, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(x)));
}
OCTAVO_AVX512 inline void StoreFloats(BFloat16* to, __mmask16 mask, __m512 x) {
  _mm256_mask_storeu_epi16(to, mask, ToBFloat16(x));
}

// Stores what AddProducts has summed.
OCTAVO_AVX512 inline void StoreAccumulators(int32_t* to, __mmask16 mask, __m512i sums) {
  _mm512_mask_storeu_epi32(to, mask, sums);
}
OCTAVO_AVX512 inline void StoreAccumulators(BFloat16* to, __mmask16 mask, __m512i sums) {
  StoreFloats(to, mask, _mm512_castsi512_ps(sums));
}

}  // namespace octavo
