// Convolutions as tiles of pixels times filters, whose sums stay in registers.

#include <array>
#include <type_traits>
#include <vector>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/geometry.h"
#include "kernels/cpu/avx512/vectors.h"

namespace octavo {
namespace {

// For each pixel of `to`: the products of the runs at its pixel of `from` with each filter.
template <class T>
class Product {
 public:
  using Output = std::conditional_t<sizeof(T) == 1, int32_t, BFloat16>;
  static constexpr int64_t kPerWord = 4 / sizeof(T);

  Product(Lattice from, Runs runs, Lattice to, int64_t filters)
      : from_(from),
        to_(to),
        runs_(std::move(runs)),
        filters_(filters),
        words_(CeilDivide(runs_.length, kPerWord)),
        depth_(std::ssize(runs_.starts) * words_),
        vectors_(CeilDivide(filters, kWords)),
        panel_(vectors_ % 4 != 0 && vectors_ % 3 == 0 ? 3 : 4),
        weights_(AllocateAligned(vectors_ * depth_ * int64_t{sizeof(__m512i)})) {}

  const Runs& runs() const { return runs_; }
  int64_t words() const { return words_; }  // Of a run.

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

  void Run(const T* x, Output* y) const {
    // So many pixels stay in cache while the panels pass.
    constexpr int64_t kChunk = 20 * kWholeTiles;
    int64_t sources[kChunk], targets[kChunk];
    for (int64_t first = 0; first < to_.size(); first += kChunk) {
      const int64_t count = Min(kChunk, to_.size() - first), whole = RoundUp(count, kWholeTiles);
      from_.List(first, count, sources);
      to_.List(first, count, targets);
      // The last tile repeats the last pixel.
      std::fill(sources + count, sources + whole, sources[count - 1]);
      std::fill(targets + count, targets + whole, targets[count - 1]);
      for (int64_t filter = 0; filter < filters_; filter += panel_ * kWords) {
        constexpr std::array kByWidth = {&Product::Panel<8, 1>, &Product::Panel<8, 2>,
                                         &Product::Panel<8, 3>, &Product::Panel<6, 4>};
        (this->*kByWidth[WeightsOf(filter).step - 1])(x, sources, count, filter, y + filter,
                                                      targets);
      }
    }
  }

 private:
  static constexpr int64_t kWholeTiles = 24;  // Pixels, for tiles of either height.

  template <int kPixels, int kVectors>
  OCTAVO_AVX512 void Panel(const T* x, const int64_t* sources, int64_t count, int64_t filter,
                           Output* y, const int64_t* targets) const {
    const __m512i* const panel = WeightsOf(filter).first;
    const int64_t length = words_ * kPerWord;
    const __mmask16 last = First(filters_ - filter - (kVectors - 1) * kWords);
    for (int64_t first = 0; first < count; first += kPixels) {
      const T* corners[kPixels];
      __m512i sums[kPixels][kVectors];
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) {
        corners[p] = x + sources[first + p];
        for (int v = 0; v < kVectors; ++v) sums[p][v] = _mm512_setzero_si512();
      }
      const __m512i* w = panel;
      for (const int64_t start : runs_.starts) {
        for (int64_t at = start; at < start + length; at += kPerWord, w += kVectors) {
#pragma GCC unroll 8
          for (int p = 0; p < kPixels; ++p) {
            const __m512i word = _mm512_broadcastd_epi32(_mm_loadu_si32(corners[p] + at));
            for (int v = 0; v < kVectors; ++v) AddProducts<T>(sums[p][v], word, w[v]);
          }
        }
      }
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) {
        Output* to = y + targets[first + p];
        for (int v = 0; v < kVectors; ++v)
          StoreAccumulators(to + v * kWords, v == kVectors - 1 ? last : 0xFFFF, sums[p][v]);
      }
    }
  }

  Lattice from_, to_;
  Runs runs_;
  int64_t filters_, words_, depth_, vectors_, panel_;
  DeviceMemory weights_;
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

template <class T, class Weight>
class Forward final : public Kernel {
 public:
  explicit Forward(const ConvShape& s)
      : s_(s),
        product_(Lattice::OfCorners(s), Runs::Under(s),
                 {1, 1, s.window.output_pixels(), 0, 0, s.outputs}, s.outputs) {}

  OCTAVO_AVX512 void SetWeights(Queue& /*queue*/, Operands operands) override {
    const int64_t length = product_.runs().length, words = product_.words(),
                  size = s_.filter_size();
    for (int64_t filter = 0; filter < s_.outputs; filter += kWords) {
      auto [to, step] = product_.WeightsOf(filter);
      for (int64_t run = 0; run < size; run += length) {
        for (int64_t word = 0; word < words; word += kWords) {
          const int64_t at = word * Product<T>::kPerWord;
          const Weight* from = static_cast<const Weight*>(operands[1]) + filter * size + run + at;
          __m512i square[kWords];
          for (int64_t i = 0; i < kWords; ++i)
            square[i] = LoadWeights(from + i * size, filter + i < s_.outputs ? length - at : 0);
          Transpose(square);
          for (int64_t i = 0; i < Min(kWords, words - word); ++i, to += step) *to = square[i];
        }
      }
    }
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const T* x = static_cast<const T*>(operands[0]);
    if (s_.window.padded() || product_.runs().length % Product<T>::kPerWord != 0) {
      x = Padded(
          queue, s_, x,
          sizeof(T) == 1 ? Narrow<T>(static_cast<const QuantParams*>(operands[2])->zero) : T{});
    }
    product_.Run(x, static_cast<typename Product<T>::Output*>(operands.back()));
  }

 private:
  ConvShape s_;
  Product<T> product_;
};

// The input pixels that are a whole number of strides apart meet the same taps. Each such phase is
// a convolution of dy at stride 1.
class InputGradient final : public Kernel {
 public:
  explicit InputGradient(const ConvShape& s)
      : s_(s), dy_{{s.window.batch, Around(s.window.y), Around(s.window.x)}, s.outputs} {
    for (int y = 0; y < Min(s.window.y.stride, s.window.y.in); ++y) {
      for (int x = 0; x < Min(s.window.x.stride, s.window.x.in); ++x) AddPhase(y, x);
    }
  }

  OCTAVO_AVX512 void SetWeights(Queue& /*queue*/, Operands operands) override {
    const int64_t size = s_.filter_size(), inputs = s_.inputs, outputs = s_.outputs;
    constexpr int64_t kFilters = 32;  // Read side by side.
    for (const auto& [product, taps] : phases_) {
      for (int64_t first = 0; first < outputs; first += kFilters) {
        for (int64_t run = 0; run < std::ssize(taps); ++run) {
          for (int64_t c = 0; c < inputs; c += kWords) {
            auto [to, step] = product.WeightsOf(c);
            to += (run * product.words() + first / 2) * step;
            const float* from = static_cast<const float*>(operands[1]) + taps[run] * inputs + c;
            const __mmask16 mask = First(inputs - c);
            for (int64_t o = first; o < Min(outputs, first + kFilters); o += 2, to += step) {
              *to = Interleave(ToBFloat16(_mm512_maskz_loadu_ps(mask, from + o * size)),
                               ToBFloat16(_mm512_maskz_loadu_ps(o + 1 < outputs ? mask : 0,
                                                                from + (o + 1) * size)));
            }
          }
        }
      }
    }
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const auto* dy = static_cast<const BFloat16*>(operands[0]);
    if (dy_.window.padded() || s_.outputs % 2 != 0) dy = Padded(queue, dy_, dy, BFloat16{});
    for (const Phase& phase : phases_) phase.product.Run(dy, static_cast<BFloat16*>(operands[2]));
  }

 private:
  struct Phase {
    Product<BFloat16> product;
    std::vector<int64_t> taps;  // Per run.
  };

  // The output, with the padding that every input needs to find a value under each of its taps.
  static WindowAxis Around(const WindowAxis& a) {
    return {.in = a.out,
            .before = Max(0, (a.span() - 1 - a.before) / a.stride),
            .after = Max(0, (a.in - 1 + a.before) / a.stride - (a.out - 1))};
  }

  void AddPhase(int top, int left) {
    const WindowAxis &y = s_.window.y, &x = s_.window.x;
    const int64_t inputs = s_.inputs, outputs = s_.outputs, line = dy_.window.x.padded() * outputs;
    Runs runs = {.length = outputs};
    std::vector<int64_t> taps;
    for (int tap = 0; tap < s_.window.taps(); ++tap) {
      const int down = top - y.Source(0, tap / x.kernel),
                across = left - x.Source(0, tap % x.kernel);
      if (down % y.stride != 0 || across % x.stride != 0) continue;
      runs.starts.push_back((dy_.window.y.before + down / y.stride) * line +
                            (dy_.window.x.before + across / x.stride) * outputs);
      taps.push_back(tap);
    }
    const int64_t images = s_.window.batch, rows = CeilDivide(y.in - top, y.stride),
                  columns = CeilDivide(x.in - left, x.stride);
    const Lattice from = {images, rows, columns, dy_.window.y.padded() * line, line, outputs};
    const Lattice to = {images,
                        rows,
                        columns,
                        inputs * x.in * y.in,
                        inputs * x.in * y.stride,
                        inputs * x.stride,
                        inputs * (int64_t{top} * x.in + left)};
    phases_.push_back({{from, std::move(runs), to, inputs}, std::move(taps)});
  }

  ConvShape s_, dy_;
  std::vector<Phase> phases_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512Products(ConvPass pass, const KernelSpec& spec) {
  const ConvShape shape = ConvShapeOf(pass, spec);
  if (pass == ConvPass::kAccumulators) return std::make_unique<Forward<uint8_t, int8_t>>(shape);
  if (pass == ConvPass::kForward) return std::make_unique<Forward<BFloat16, float>>(shape);
  return std::make_unique<InputGradient>(shape);
}

}  // namespace octavo
