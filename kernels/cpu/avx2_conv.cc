#include "kernels/cpu/avx2_conv.h"

#include <immintrin.h>

#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/padding.h"

#define OCTAVO_AVX2 [[gnu::target("avx2,fma")]]

namespace octavo {
namespace {

// Where the values under each window lie in the padded input. Those of one window form runs of
// neighbours in memory, which follow one another in a filter too.
struct Patches {
  explicit Patches(const ConvShape& s) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    const int64_t channels = s.inputs, line = x.padded() * channels;
    const int taps_per_run = s.groups == 1 && x.dilation == 1 ? x.kernel : 1;
    length = int64_t{taps_per_run} * s.group_inputs();
    for (int i = 0; i < y.kernel; ++i) {
      for (int j = 0; j < x.kernel; j += taps_per_run) {
        runs.push_back(line * i * y.dilation + channels * j * x.dilation);
      }
    }
    for (int64_t index = 0; index < s.window.output_pixels(); ++index) {
      const Pixel p = s.window.OutputPixel(index);
      corners.push_back(line * (p.image * y.padded() + p.y * y.stride) + channels * p.x * x.stride);
    }
  }

  std::vector<int64_t> corners;  // Per output pixel.
  std::vector<int64_t> runs;     // From a corner.
  int64_t length;
};

class Avx2Sums final : public Kernel {
 public:
  explicit Avx2Sums(const KernelSpec& spec)
      : shape_(ConvShapeOf(ConvPass::kAccumulators, spec)),
        patches_(shape_),
        pairs_(CeilDivide(patches_.length, 2)),
        panels_(CeilDivide(shape_.group_outputs(), kPanel)),
        panel_size_(std::ssize(patches_.runs) * pairs_ * 2 * kPanel),
        weights_(AllocateAligned(shape_.groups * panels_ * panel_size_ * 2)) {
    std::memset(weights_.get(), 0, shape_.groups * panels_ * panel_size_ * 2);
  }

  // A panel holds sixteen filters as [run][pair of taps][filter][2], with zeros to fill it up.
  void SetWeights(Queue& /*queue*/, Operands operands) override {
    const auto* from = static_cast<const int8_t*>(operands[1]);
    for (int o = 0; o < shape_.outputs; ++o) {
      const int in_group = o % shape_.group_outputs();
      int16_t* to = Panel(o / shape_.group_outputs(), in_group / kPanel) + in_group % kPanel * 2;
      for (size_t run = 0; run < patches_.runs.size(); ++run, from += patches_.length) {
        for (int64_t i = 0; i < patches_.length; i += 2, to += 2 * kPanel) {
          to[0] = int16_t{from[i]};
          if (i + 1 < patches_.length) to[1] = int16_t{from[i + 1]};
        }
      }
    }
  }

  OCTAVO_AVX2 void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    // A run of odd length reads one value more, which meets a zero weight.
    auto* x = queue.Scratch<int16_t>(PaddedElements(shape_) + 1);
    const auto zero = static_cast<int16_t>(static_cast<const QuantParams*>(operands[2])->zero);
    CopyPadded(shape_, static_cast<const uint8_t*>(operands[0]), zero, x);
    const int64_t pixels = std::ssize(patches_.corners), width = shape_.group_outputs();
    constexpr int64_t kChunk = 16 * kPixels;  // Stays in cache while the panels pass.
    for (int64_t start = 0; start < pixels; start += kChunk) {
      for (int64_t group = 0; group < shape_.groups; ++group) {
        for (int64_t panel = 0; panel < panels_; ++panel) {
          int32_t* sums = static_cast<int32_t*>(operands[3]) + group * width + panel * kPanel;
          for (int64_t first = start; first < Min(pixels, start + kChunk); first += kPixels) {
            Tile(x + group * shape_.group_inputs(), Panel(group, panel), first,
                 Min(kPanel, width - panel * kPanel), sums);
          }
        }
      }
    }
  }

 private:
  static constexpr int64_t kPanel = 16, kPixels = 5;

  int16_t* Panel(int64_t group, int64_t panel) const {
    return reinterpret_cast<int16_t*>(weights_.get()) + (group * panels_ + panel) * panel_size_;
  }

  // The sums of kPixels pixels from `first` on, for one panel's `filters`.
  OCTAVO_AVX2 void Tile(const int16_t* x, const int16_t* panel, int64_t first, int64_t filters,
                        int32_t* out) const {
    const int64_t last = std::ssize(patches_.corners) - 1, pairs = pairs_;
    const int16_t* corners[kPixels];
    __v8si sums[kPixels][2];
    for (int p = 0; p < kPixels; ++p) {
      corners[p] = x + patches_.corners[Min(first + p, last)];
      sums[p][0] = sums[p][1] = __v8si{};
    }
    const auto* w = reinterpret_cast<const __m256i*>(panel);
    for (const int64_t run : patches_.runs) {
      for (int64_t at = run; at < run + 2 * pairs; at += 2, w += 2) {
#pragma GCC unroll 8
        for (int p = 0; p < kPixels; ++p) {
          const __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(corners[p] + at));
          sums[p][0] += reinterpret_cast<__v8si>(_mm256_madd_epi16(pair, w[0]));
          sums[p][1] += reinterpret_cast<__v8si>(_mm256_madd_epi16(pair, w[1]));
        }
      }
    }
#pragma GCC unroll 8
    for (int p = 0; p < kPixels; ++p) {
      if (first + p > last) break;
      const __v8si row[2] = {sums[p][0], sums[p][1]};
      int32_t* to = out + (first + p) * shape_.outputs;
      if (filters == kPanel) {
        std::memcpy(to, &row[0], sizeof row[0]);
        std::memcpy(to + kPanel / 2, &row[1], sizeof row[1]);
      } else {
        std::memcpy(to, row, filters * sizeof(int32_t));
      }
    }
  }

  ConvShape shape_;
  Patches patches_;
  int64_t pairs_, panels_, panel_size_;
  DeviceMemory weights_;
};

class Avx2WeightGradient final : public Kernel {
 public:
  static constexpr int64_t kFilters = 4, kLanes = 8;

  explicit Avx2WeightGradient(const ConvShape& shape) : shape_(shape), patches_(shape) {}

  OCTAVO_AVX2 void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const auto* dy = static_cast<const float*>(operands[0]);
    const auto* x = static_cast<const float*>(operands[1]);
    if (shape_.window.padded()) {
      auto* padded = queue.Scratch<float>(PaddedElements(shape_));
      CopyPadded(shape_, x, 0.0F, padded);
      x = padded;
    }
    // A strip of x is copied out, and stays in the first cache while all filters pass over it.
    constexpr int64_t kChunk = 128, kWidest = 3 * kLanes;
    alignas(32) float strip[kChunk * kWidest];
    const int64_t pixels = std::ssize(patches_.corners);
    for (int64_t start = 0; start < pixels; start += kChunk) {
      const int64_t count = Min(kChunk, pixels - start);
      auto* dw = static_cast<float*>(operands[2]);
      for (const int64_t run : patches_.runs) {
        for (int64_t at = 0; at < patches_.length; at += kWidest) {
          const int64_t vectors = Min(kWidest, patches_.length - at) / kLanes;
          const auto pass = vectors == 3   ? &Avx2WeightGradient::Strip<3>
                            : vectors == 2 ? &Avx2WeightGradient::Strip<2>
                                           : &Avx2WeightGradient::Strip<1>;
          (this->*pass)(x + run + at, dy, start, count, strip, dw + at);
        }
        dw += patches_.length;
      }
    }
  }

 private:
  // Adds `count` pixels from `start` on to kVectors * kLanes neighbouring taps of every filter.
  template <int kVectors>
  OCTAVO_AVX2 void Strip(const float* x, const float* dy, int64_t start, int64_t count,
                         float* strip, float* dw) const {
    const int64_t outputs = shape_.outputs, filter_size = shape_.filter_size();
    auto* values = reinterpret_cast<__m256*>(strip);
    for (int64_t p = 0; p < count; ++p) {
      for (int v = 0; v < kVectors; ++v) {
        values[p * kVectors + v] = _mm256_loadu_ps(x + patches_.corners[start + p] + v * kLanes);
      }
    }
    for (int64_t o = 0; o < outputs; o += kFilters) {
      __m256 sums[kFilters][kVectors];
      for (auto& filter : sums) {
        for (__m256& sum : filter) sum = _mm256_setzero_ps();
      }
      const float* gradients = dy + start * outputs + o;
      for (int64_t p = 0; p < count; ++p, gradients += outputs) {
#pragma GCC unroll 4
        for (int f = 0; f < kFilters; ++f) {
          const __m256 gradient = _mm256_set1_ps(gradients[f]);
          for (int v = 0; v < kVectors; ++v) {
            sums[f][v] = _mm256_fmadd_ps(gradient, values[p * kVectors + v], sums[f][v]);
          }
        }
      }
#pragma GCC unroll 4
      for (int f = 0; f < kFilters; ++f) {
        for (int v = 0; v < kVectors; ++v) {
          float* to = dw + (o + f) * filter_size + v * kLanes;
          _mm256_storeu_ps(to, start == 0 ? sums[f][v] : sums[f][v] + _mm256_loadu_ps(to));
        }
      }
    }
  }

  ConvShape shape_;
  Patches patches_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx2Sums(const KernelSpec& spec) {
  return std::make_unique<Avx2Sums>(spec);
}

std::unique_ptr<Kernel> NewAvx2WeightGradient(const KernelSpec& spec) {
  const ConvShape shape = ConvShapeOf(ConvPass::kWeightGradient, spec);
  if (shape.groups > 1 || shape.inputs % Avx2WeightGradient::kLanes != 0 ||
      shape.outputs % Avx2WeightGradient::kFilters != 0) {
    return nullptr;
  }
  return std::make_unique<Avx2WeightGradient>(shape);
}

}  // namespace octavo
