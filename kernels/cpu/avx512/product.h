// Convolutions as tiles of pixels times filters, whose sums stay in registers.
#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/avx512/geometry.h"
#include "kernels/cpu/avx512/vectors.h"

namespace octavo {

// For each pixel of a lattice: the products of the runs at that pixel with each filter.
template <class T>
class Product {
 public:
  static constexpr int64_t kPerWord = 4 / sizeof(T);
  static constexpr int64_t kWholeTiles = 24;  // Pixels, for tiles of either height.
  // So many pixels stay in cache while the panels pass.
  static constexpr int64_t kChunk = 20 * kWholeTiles;

  Product(Runs runs, int64_t filters)
      : runs_(std::move(runs)),
        filters_(filters),
        words_(CeilDivide(runs_.length, kPerWord)),
        depth_(std::ssize(runs_.starts) * words_),
        vectors_(CeilDivide(filters, kWords)),
        panel_(vectors_ % 4 != 0 && vectors_ % 3 == 0 ? 3 : 4),
        weights_(AllocateAligned(bytes())) {}

  const Runs& runs() const { return runs_; }
  int64_t words() const { return words_; }  // Of a run.
  int64_t bytes() const { return vectors_ * depth_ * int64_t{sizeof(__m512i)}; }

  // The weights are in panels of a few vectors of filters, each [word of the runs][vector]. This
  // is the first word of the filters from `filter` on, and the distance to the next.
  struct Weights {
    __m512i* first;
    int64_t step;
  };
  Weights WeightsOf(int64_t filter) const {
    const int64_t vector = filter / kWords, first = vector - vector % panel_;
    return {reinterpret_cast<__m512i*>(weights_.get()) + first * depth_ + vector % panel_,
            Min(panel_, vectors_ - first)};
  }

  // For up to kChunk pixels of `from`. It calls store(pixel among those, filter, mask, sums) for
  // each vector of filters, and may do so twice.
  template <class Store>
  void Run(const T* x, const Lattice& from, int64_t first, int64_t count,
           const Store& store) const {
    int64_t sources[kChunk];
    from.List(first, count, sources);
    // The last tile repeats the last pixel.
    std::fill(sources + count, sources + RoundUp(count, kWholeTiles), sources[count - 1]);
    for (int64_t filter = 0; filter < filters_; filter += panel_ * kWords) {
      constexpr std::array kByWidth = {&Product::Panel<8, 1, Store>, &Product::Panel<8, 2, Store>,
                                       &Product::Panel<8, 3, Store>, &Product::Panel<6, 4, Store>};
      (this->*kByWidth[WeightsOf(filter).step - 1])(x, sources, count, filter, store);
    }
  }

 private:
  template <int kPixels, int kVectors, class Store>
  OCTAVO_AVX512 void Panel(const T* x, const int64_t* sources, int64_t count, int64_t filter,
                           const Store store) const {
    const __m512i* const panel = WeightsOf(filter).first;
    const int64_t length = words_ * kPerWord;
    const __mmask16 last = First(filters_ - filter - (kVectors - 1) * kWords);
    for (int64_t first = 0; first < count; first += kPixels) {
      const T* corners[kPixels];
      __m512i sums[kPixels][kVectors];
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) {
        corners[p] = x + sources[first + p];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[p][v] = _mm512_setzero_si512();
      }
      const __m512i* w = panel;
      for (const int64_t start : runs_.starts) {
        for (int64_t at = start; at < start + length; at += kPerWord, w += kVectors) {
#pragma GCC unroll 8
          for (int p = 0; p < kPixels; ++p) {
            const __m512i word = _mm512_broadcastd_epi32(_mm_loadu_si32(corners[p] + at));
#pragma GCC unroll 4
            for (int v = 0; v < kVectors; ++v) AddProducts<T>(sums[p][v], word, w[v]);
          }
        }
      }
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          store(Min(first + p, count - 1), filter + v * kWords, v == kVectors - 1 ? last : 0xFFFF,
                sums[p][v]);
      }
    }
  }

  Runs runs_;
  int64_t filters_, words_, depth_, vectors_, panel_;
  DeviceMemory weights_;
};

// Stores a Product's sums as they are, in rows of `width`.
template <class Output>
struct StoreInRows {
  OCTAVO_AVX512 void operator()(int64_t row, int64_t filter, __mmask16 mask, __m512i sums) const {
    StoreAccumulators(y + row * width + filter, mask, sums);
  }
  Output* y;
  int64_t width;
};

// Four rounds of interleaving turn sixteen rows of words into sixteen columns.
OCTAVO_AVX512 inline void Transpose(__m512i (&rows)[kWords]) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  for (int round = 0; round < 4; ++round) {
    __m512i mixed[kWords];
    for (int64_t i = 0; i < kWords / 2; ++i) {
      mixed[2 * i] = _mm512_permutex2var_epi32(rows[i], low, rows[i + kWords / 2]);
      mixed[2 * i + 1] = _mm512_permutex2var_epi32(rows[i], high, rows[i + kWords / 2]);
    }
    for (int64_t i = 0; i < kWords; ++i) rows[i] = mixed[i];
  }
}

// A vector of the first `count` weights, and then zeros.
OCTAVO_AVX512 inline __m512i LoadWeights(const int8_t* w, int64_t count) {
  return _mm512_maskz_loadu_epi8(uint64_t{First(count - 32)} << 32 | First(count), w);
}
OCTAVO_AVX512 inline __m512i LoadWeights(const float* w, int64_t count) {
  return reinterpret_cast<__m512i>(
      _mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(First(count - kWords), w + kWords),
                          _mm512_maskz_loadu_ps(First(count), w)));
}

// The forward pass of a convolution without groups.
template <class T>
class ForwardProduct {
 public:
  explicit ForwardProduct(const ConvShape& s)
      : s_(s), corners_(Lattice::OfCorners(s)), product_(Runs::Under(s), s.outputs) {}

  int64_t weight_bytes() const { return product_.bytes(); }

  template <class Weight>
  OCTAVO_AVX512 void SetWeights(const Weight* weights) {
    const int64_t length = product_.runs().length, words = product_.words(),
                  size = s_.filter_size();
    for (int64_t filter = 0; filter < s_.outputs; filter += kWords) {
      auto [to, step] = product_.WeightsOf(filter);
      for (int64_t run = 0; run < size; run += length) {
        for (int64_t word = 0; word < words; word += kWords) {
          const int64_t at = word * Product<T>::kPerWord;
          const Weight* from = weights + filter * size + run + at;
          __m512i square[kWords];
          for (int64_t i = 0; i < kWords; ++i)
            square[i] = LoadWeights(from + i * size, filter + i < s_.outputs ? length - at : 0);
          Transpose(square);
          for (int64_t i = 0; i < Min(kWords, words - word); ++i, to += step) *to = square[i];
        }
      }
    }
  }

  // The input as Run takes it.
  const T* Prepared(CpuQueue& queue, const T* x, T fill) const {
    const bool is_ready = !s_.window.padded() && product_.runs().length % Product<T>::kPerWord == 0;
    return is_ready ? x : Padded(queue, s_, x, fill);
  }

  // Writes the rows of up to Product::kChunk output pixels.
  template <class Output>
  void Run(const T* prepared, int64_t first, int64_t count, Output* rows) const {
    product_.Run(prepared, corners_, first, count, StoreInRows<Output>{rows, s_.outputs});
  }

 private:
  ConvShape s_;
  Lattice corners_;
  Product<T> product_;
};

// The input pixels that are a whole number of strides apart meet the same taps. For its input's
// gradient, each such phase of a convolution is a convolution of dy at stride 1.
template <class T>
struct InputPhases {
  struct Phase {
    Lattice from, to;  // In dy with its padding, and in dx.
    Product<T> product;
    std::vector<int64_t> taps;  // Per run.
  };

  explicit InputPhases(const ConvShape& s)
      : dy{{s.window.batch, Around(s.window.y), Around(s.window.x)}, s.outputs} {
    for (int y = 0; y < Min(s.window.y.stride, s.window.y.in); ++y) {
      for (int x = 0; x < Min(s.window.x.stride, s.window.x.in); ++x) Add(s, y, x);
    }
  }

  ConvShape dy;  // As an input with its padding.
  std::vector<Phase> phases;

 private:
  void Add(const ConvShape& s, int top, int left) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    const int64_t inputs = s.inputs, outputs = s.outputs, line = dy.window.x.padded() * outputs;
    Runs runs = {.length = outputs};
    std::vector<int64_t> taps;
    for (int tap = 0; tap < s.window.taps(); ++tap) {
      const int down = top - y.Source(0, tap / x.kernel),
                across = left - x.Source(0, tap % x.kernel);
      if (down % y.stride != 0 || across % x.stride != 0) continue;
      runs.starts.push_back((dy.window.y.before + down / y.stride) * line +
                            (dy.window.x.before + across / x.stride) * outputs);
      taps.push_back(tap);
    }
    const int64_t images = s.window.batch, rows = CeilDivide(y.in - top, y.stride),
                  columns = CeilDivide(x.in - left, x.stride);
    const Lattice from = {images, rows, columns, dy.window.y.padded() * line, line, outputs};
    const Lattice to = {images,
                        rows,
                        columns,
                        inputs * x.in * y.in,
                        inputs * x.in * y.stride,
                        inputs * x.stride,
                        inputs * (int64_t{top} * x.in + left)};
    phases.push_back({from, to, {std::move(runs), inputs}, std::move(taps)});
  }
};

}  // namespace octavo
