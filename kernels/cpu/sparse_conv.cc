#include "kernels/cpu/sparse_conv.h"

#include <immintrin.h>

#include <array>
#include <bit>
#include <utility>

#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/isa.h"

namespace octavo {
namespace {

constexpr int kTaps = 9;
constexpr double kDensest = 0.4;  // Above this share of gradients, the dense kernel is faster.

// Unrolled, so that arrays over the taps live in registers.
template <class F>
void ForEachTap(F f) {
  [&]<int... kTap>(std::integer_sequence<int, kTap...>) { (f(kTap), ...); }
  (std::make_integer_sequence<int, kTaps>());
}

// A bit for each value of dy[pixels, channels] that is not zero.
class Nonzeros {
 public:
  [[gnu::target("avx2")]] Nonzeros(const float* dy, int64_t pixels, int64_t channels,
                                   CpuQueue& queue)
      : dy_(dy),
        channels_(channels),
        words_(CeilDivide(channels, 64)),
        bits_(queue.Scratch<uint64_t>(pixels * words_)) {
    for (uint64_t* word = bits_; word < bits_ + pixels * words_; dy += channels) {
      for (int64_t first = 0; first < channels; first += 64) {
        uint64_t bits = 0;
        for (int64_t c = first; c < Min(channels, first + 64); c += 8) {
          const __m256 set =
              _mm256_cmp_ps(_mm256_loadu_ps(dy + c), _mm256_setzero_ps(), _CMP_NEQ_UQ);
          bits |= static_cast<uint64_t>(_mm256_movemask_ps(set)) << (c - first);
        }
        *word++ = bits;
        count_ += std::popcount(bits);
      }
    }
  }

  int64_t count() const { return count_; }

  // Calls visit(channel, value) for those of one pixel.
  template <class Visit>
  void ForEach(int64_t pixel, Visit visit) const {
    const float* row = dy_ + pixel * channels_;
    for (int64_t word = 0; word < words_; ++word) {
      for (uint64_t bits = bits_[pixel * words_ + word]; bits != 0; bits &= bits - 1) {
        const int64_t channel = word * 64 + std::countr_zero(bits);
        visit(channel, row[channel]);
      }
    }
  }

 private:
  const float* dy_;
  int64_t channels_, words_;
  uint64_t* bits_;
  int64_t count_ = 0;
};

// Works on one image and one Vector of input channels at a time. Those channels form a padded
// plane that stays in cache, and the nine taps' sums stay in registers.
template <class Vector>
class SparseGradient : public Kernel {
 public:
  static constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);

  SparseGradient(ConvPass pass, const ConvShape& s, std::unique_ptr<Kernel> dense)
      : pass_(pass),
        s_(s),
        blocks_(s.inputs / kLanes),
        plane_(int64_t{s.window.y.padded()} * s.window.x.padded()),
        dense_(std::move(dense)) {
    const WindowAxis &y = s.window.y, &x = s.window.x;
    for (int tap = 0; tap < kTaps; ++tap) {
      taps_[tap] =
          int64_t{tap / x.kernel} * y.dilation * x.padded() + int64_t{tap % x.kernel} * x.dilation;
    }
    for (int i = 0; i < y.out * x.out; ++i)
      corners_.push_back(i / x.out * y.stride * x.padded() + i % x.out * x.stride);
    for (int i = 0; i < y.in * x.in; ++i)
      inside_.push_back((i / x.in + y.before) * x.padded() + i % x.in + x.before);
    if (pass == ConvPass::kInputGradient)
      weights_ = AllocateAligned(s.outputs * s.filter_size() * int64_t{sizeof(float)});
  }

  // Lays the filters out as [block][filter][tap].
  void SetWeights(Queue& queue, Operands operands) override {
    dense_->SetWeights(queue, operands);
    if (pass_ != ConvPass::kInputGradient) return;
    const int64_t rows = int64_t{s_.outputs} * kTaps;
    for (int64_t i = 0; i < rows * blocks_; ++i) {
      std::memcpy(Weights(i % blocks_) + i / blocks_,
                  static_cast<const float*>(operands[1]) + i * kLanes, sizeof(Vector));
    }
  }

 protected:
  void Run(Queue& any_queue, Operands operands) const {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const int64_t pixels = s_.window.output_pixels();
    const Nonzeros dy(static_cast<const float*>(operands[0]), pixels, s_.outputs, queue);
    if (static_cast<double>(dy.count()) > kDensest * static_cast<double>(pixels * s_.outputs)) {
      return dense_->Launch(queue, operands);
    }
    auto* out = static_cast<Vector*>(operands[2]);
    if (pass_ == ConvPass::kInputGradient) return InputGradient(dy, out, queue);
    WeightGradient(dy, static_cast<const Vector*>(operands[1]), out, queue);
  }

 private:
  Vector* Weights(int64_t block) const {
    return reinterpret_cast<Vector*>(weights_.get()) + block * s_.outputs * kTaps;
  }

  void InputGradient(const Nonzeros& dy, Vector* dx, CpuQueue& queue) const {
    auto* plane = queue.Scratch<Vector>(plane_);
    const int64_t pixels = std::ssize(corners_), blocks = blocks_;
    const std::array<int64_t, kTaps> taps = taps_;
    for (int64_t block = 0; block < blocks; ++block) {
      const Vector* weights = Weights(block);
      Vector* to = dx + block;
      for (int64_t image = 0; image < s_.window.batch; ++image) {
        std::memset(plane, 0, plane_ * sizeof(Vector));
        for (int64_t p = 0; p < pixels; ++p) {
          Vector sums[kTaps];
          ForEachTap([&](int tap) { sums[tap] = Vector{}; });
          dy.ForEach(image * pixels + p, [&](int64_t filter, float gradient) {
            const Vector* row = weights + filter * kTaps;
            ForEachTap([&](int tap) { sums[tap] += gradient * row[tap]; });
          });
          Vector* corner = plane + corners_[p];
          ForEachTap([&](int tap) { corner[taps[tap]] += sums[tap]; });
        }
        for (const int at : inside_) *std::exchange(to, to + blocks) = plane[at];
      }
    }
  }

  struct Entry {
    uint32_t corner;  // In bytes.
    float gradient;
  };

  void WeightGradient(const Nonzeros& dy, const Vector* x, Vector* dw, CpuQueue& queue) const {
    constexpr int64_t kChunk = 400;  // Pixels whose part of a plane fits the first cache.
    const int64_t pixels = std::ssize(corners_), blocks = blocks_, filters = s_.outputs;
    auto* planes = queue.Scratch<Vector>(blocks * plane_);
    auto* lists = queue.Scratch<Entry>(filters * kChunk);
    auto* ends = queue.Scratch<int64_t>(filters);
    std::memset(planes, 0, blocks * plane_ * sizeof(Vector));
    std::memset(dw, 0, filters * kTaps * blocks * sizeof(Vector));
    for (int64_t image = 0; image < s_.window.batch; ++image) {
      for (const int at : inside_) {
        for (int64_t block = 0; block < blocks; ++block) planes[block * plane_ + at] = *x++;
      }
      for (int64_t start = 0; start < pixels; start += kChunk) {
        for (int64_t filter = 0; filter < filters; ++filter) ends[filter] = filter * kChunk;
        for (int64_t p = start; p < Min(pixels, start + kChunk); ++p) {
          const auto corner = static_cast<uint32_t>(corners_[p] * sizeof(Vector));
          dy.ForEach(image * pixels + p, [&](int64_t filter, float gradient) {
            lists[ends[filter]++] = {corner, gradient};
          });
        }
        for (int64_t block = 0; block < blocks; ++block) {
          for (int64_t filter = 0; filter < filters; ++filter) {
            AddToFilter({lists + filter * kChunk, lists + ends[filter]}, planes + block * plane_,
                        dw + filter * kTaps * blocks + block);
          }
        }
      }
    }
  }

  void AddToFilter(std::span<const Entry> entries, const Vector* plane, Vector* filter) const {
    const char* starts[kTaps];
    ForEachTap([&](int tap) { starts[tap] = reinterpret_cast<const char*>(plane + taps_[tap]); });
    Vector sums[kTaps];
    ForEachTap([&](int tap) { sums[tap] = Vector{}; });
    for (const Entry& entry : entries) {
      ForEachTap([&](int tap) {
        sums[tap] += entry.gradient * *reinterpret_cast<const Vector*>(starts[tap] + entry.corner);
      });
    }
    ForEachTap([&](int tap) { filter[tap * blocks_] += sums[tap]; });
  }

  ConvPass pass_;
  ConvShape s_;
  int64_t blocks_, plane_;
  // Places in a plane: of each tap from a corner, of each window's corner, of each input pixel.
  std::array<int64_t, kTaps> taps_ = {};
  std::vector<int> corners_, inside_;
  DeviceMemory weights_;
  std::unique_ptr<Kernel> dense_;
};

using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

struct Avx2Gradient final : SparseGradient<Floats8> {
  using SparseGradient::SparseGradient;
  [[gnu::flatten, gnu::target("avx2,fma,bmi")]] void Launch(Queue& queue,
                                                            Operands operands) const override {
    Run(queue, operands);
  }
};

struct Avx512Gradient final : SparseGradient<Floats16> {
  using SparseGradient::SparseGradient;
  [[gnu::flatten, gnu::target("avx512f,fma,bmi")]] void Launch(Queue& queue,
                                                               Operands operands) const override {
    Run(queue, operands);
  }
};

}  // namespace

std::unique_ptr<Kernel> SkippingZeros(ConvPass pass, const KernelSpec& spec,
                                      std::unique_ptr<Kernel> dense) {
  constexpr int kFewestPixels = 100;    // In smaller images the lists are too short to pay.
  constexpr int kMostPixels = 1 << 24;  // Places in a plane fit 32 bits.
  const ConvShape s = ConvShapeOf(pass, spec);
  const bool backward = pass == ConvPass::kInputGradient || pass == ConvPass::kWeightGradient;
  const bool suits = backward && spec.inputs[0].dtype == DType::kFloat32 && s.groups == 1 &&
                     s.window.taps() == kTaps && s.window.y.out * s.window.x.out >= kFewestPixels &&
                     int64_t{s.window.y.padded()} * s.window.x.padded() <= kMostPixels &&
                     s.inputs % 8 == 0 && s.outputs % 8 == 0 && ThisCpu().avx2;
  if (!suits) return dense;
  if (ThisCpu().avx512 && s.inputs % 16 == 0)
    return std::make_unique<Avx512Gradient>(pass, s, std::move(dense));
  return std::make_unique<Avx2Gradient>(pass, s, std::move(dense));
}

}  // namespace octavo
