// The backward pass of an integer convolution on VNNI, a chunk of pixels at a time. The weights'
// gradient sums over pixels, so there dy has a scale for each channel of a chunk. The input's sums
// over channels and neighbours, so there it has one for all of them.
#include <optional>

#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/avx512/byte_gradients.h"
#include "kernels/cpu/avx512/product.h"

namespace octavo {
namespace {

constexpr int64_t kMostPixels = Product<uint8_t>::kChunk;

// A word holds the values of four pixels. A strip of x stays in the first cache while all filters
// pass over it.
class ByteWeightGradient {
 public:
  // A chunk of dy, as GradientRounder::ByChannel gives it.
  struct Chunk {
    int64_t first, count;
    const int32_t *words, *sums;
    const float* steps;
  };

  explicit ByteWeightGradient(const ConvShape& s) : s_(s), corners_(Lattice::OfCorners(s)) {
    const Runs runs = Runs::Under(s);
    for (int64_t run = 0; run < std::ssize(runs.starts); ++run) {
      for (int64_t at = 0; at < runs.length; at += kWords) {
        pieces_.push_back({runs.starts[run] + at, run * runs.length + at,
                           static_cast<__mmask16>((1 << Min(kWords, runs.length - at)) - 1)});
      }
    }
  }

  // The floats that Add keeps from one chunk to the next.
  int64_t partial_size() const {
    return std::ssize(pieces_) * kWords * RoundUp(s_.outputs, kFilters);
  }

  // `x` is padded. The last chunk adds the whole gradient to `totals`.
  void Add(const Chunk& dy, const uint8_t* x, QuantParams qparams, float* partial,
           const WeightSums& totals) const {
    int64_t corners[kMostPixels];
    corners_.List(dy.first, dy.count, corners);
    std::fill(corners + dy.count, corners + RoundUp(dy.count, 8), corners[0]);  // They meet zeros.
    for (size_t piece = 0; piece < pieces_.size(); piece += 3) {
      constexpr std::array kByWidth = {&ByteWeightGradient::Strip<1>, &ByteWeightGradient::Strip<2>,
                                       &ByteWeightGradient::Strip<3>};
      (this->*kByWidth[Min<size_t>(3, pieces_.size() - piece) - 1])(
          &pieces_[piece], dy, x, corners, qparams,
          reinterpret_cast<__m512*>(partial) + piece * RoundUp(s_.outputs, kFilters), totals);
    }
  }

 private:
  static constexpr int64_t kFilters = 8;

  // Up to a vector of a run.
  struct Piece {
    int64_t in_window, in_filter;
    __mmask16 mask;
  };

  template <int kVectors>
  OCTAVO_AVX512 void Strip(const Piece* pieces, const Chunk& dy, const uint8_t* x,
                           const int64_t* corners, QuantParams qparams, __m512* partial,
                           const WeightSums totals) const {
    const int64_t quads = RoundUp(dy.count, 8) / 4, filters = s_.outputs, size = s_.filter_size();
    __m512i strip[kMostPixels / 4][kVectors];
    for (int64_t quad = 0; quad < quads; ++quad, corners += 4) {
#pragma GCC unroll 3
      for (int v = 0; v < kVectors; ++v) {
        const uint8_t* from = x + pieces[v].in_window;
        const __mmask16 mask = pieces[v].mask;
        strip[quad][v] = Interleave(_mm_maskz_loadu_epi8(mask, from + corners[0]),
                                    _mm_maskz_loadu_epi8(mask, from + corners[1]),
                                    _mm_maskz_loadu_epi8(mask, from + corners[2]),
                                    _mm_maskz_loadu_epi8(mask, from + corners[3]));
      }
    }
    const bool is_first = dy.first == 0, is_last = dy.first + dy.count == corners_.size();
    std::unique_lock lock(LockOfSums(totals.sums() + pieces[0].in_filter), std::defer_lock);
    if (is_last) lock.lock();
    const int32_t* words = dy.words;
    for (int64_t o = 0; o < filters; o += kFilters) {
      __m512i sums[kFilters][kVectors];
#pragma GCC unroll 8
      for (int f = 0; f < kFilters; ++f) {
#pragma GCC unroll 3
        for (int v = 0; v < kVectors; ++v) {
          sums[f][v] = _mm512_set1_epi32(-static_cast<int32_t>(qparams.zero) * dy.sums[o + f]);
          if (!is_last) continue;
          __builtin_prefetch(totals.sums() + (o + f) * size + pieces[v].in_filter, 1);
          __builtin_prefetch(totals.sums() + (o + f) * size + pieces[v].in_filter + kWords / 2, 1);
        }
      }
      for (int64_t quad = 0; quad < quads; ++quad, words += kFilters) {
#pragma GCC unroll 8
        for (int f = 0; f < kFilters; ++f) {
          const __m512i gradients = _mm512_set1_epi32(words[f]);
#pragma GCC unroll 3
          for (int v = 0; v < kVectors; ++v)
            AddProducts<uint8_t>(sums[f][v], strip[quad][v], gradients);
        }
      }
      __m512 finished[kFilters][kVectors];
      __m512* kept = partial + o * kVectors;
      __m512* to = is_last ? finished[0] : kept;
#pragma GCC unroll 8
      for (int f = 0; f < kFilters; ++f) {
        const __m512 step = _mm512_set1_ps(dy.steps[o + f] * qparams.scale);
#pragma GCC unroll 3
        for (int v = 0; v < kVectors; ++v)
          to[f * kVectors + v] =
              _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums[f][v]), step,
                              is_first ? _mm512_setzero_ps() : kept[f * kVectors + v]);
      }
      for (int64_t f = 0; is_last && f < Min(kFilters, filters - o); ++f) {
#pragma GCC unroll 3
        for (int v = 0; v < kVectors; ++v)
          totals.Add((o + f) * size + pieces[v].in_filter, pieces[v].mask, finished[f][v]);
      }
    }
  }

  ConvShape s_;
  Lattice corners_;
  std::vector<Piece> pieces_;
};

template <class T>
struct StoreInputGradient {
  OCTAVO_AVX512 void operator()(int64_t pixel, int64_t channel, __mmask16 mask,
                                __m512i sums) const {
    const __m512i centred = _mm512_sub_epi32(sums, _mm512_loadu_si512(offsets + channel));
    StoreFloats(dx + places[pixel] + channel, mask, _mm512_cvtepi32_ps(centred) * steps[pixel]);
  }
  T* dx;
  const int32_t* offsets;  // Per channel.
  const int64_t* places;   // Per pixel, like the steps.
  const float* steps;
};

// From dy times the weights' scales, as bytes around 128.
class ByteInputGradient {
 public:
  explicit ByteInputGradient(const ConvShape& s)
      : s_(s),
        all_(s),
        offsets_(all_.phases.size(), std::vector<int32_t>(RoundUp(s.inputs, kWords))) {}

  const ConvShape& padded_dy() const { return all_.dy; }

  OCTAVO_AVX512 void SetWeights(const int8_t* weights) {
    const int64_t size = s_.filter_size(), inputs = s_.inputs, outputs = s_.outputs;
    constexpr int64_t kFilters = 32;  // Read side by side.
    for (size_t phase = 0; phase < offsets_.size(); ++phase) {
      const auto& [from_dy, to_dx, product, taps] = all_.phases[phase];
      std::ranges::fill(offsets_[phase], 0);
      for (int64_t first = 0; first < outputs; first += kFilters) {
        for (int64_t run = 0; run < std::ssize(taps); ++run) {
          for (int64_t c = 0; c < inputs; c += kWords) {
            auto [to, step] = product.WeightsOf(c);
            to += (run * product.words() + first / 4) * step;
            __m512i offset = _mm512_loadu_si512(&offsets_[phase][c]);
            for (int64_t o = first; o < Min(outputs, first + kFilters); o += 4, to += step) {
              __m128i rows[4];
              for (int64_t i = 0; i < 4; ++i)
                rows[i] = _mm_maskz_loadu_epi8(o + i < outputs ? First(inputs - c) : 0,
                                               weights + (o + i) * size + taps[run] * inputs + c);
              *to = Interleave(rows[0], rows[1], rows[2], rows[3]);
              AddProducts<uint8_t>(offset, _mm512_set1_epi8(INT8_MIN), *to);
            }
            _mm512_storeu_si512(&offsets_[phase][c], offset);
          }
        }
      }
    }
  }

  // For a convolution of 1 by 1: of up to kMostPixels, which have one step.
  template <class T>
  void OfPixels(const uint8_t* dy, int64_t count, float step, T* dx) const {
    int64_t places[kMostPixels];
    float steps[kMostPixels];
    Lattice::OfRows(count, s_.inputs).List(0, count, places);
    std::fill_n(steps, count, step);
    all_.phases[0].product.Run(dy, Lattice::OfRows(count, s_.outputs), 0, count,
                               StoreInputGradient<T>{dx, offsets_[0].data(), places, steps});
  }

  // Of the padded dy, which has a step for each image.
  template <class T>
  void OfImages(const uint8_t* dy, const float* steps_of_images, T* dx) const {
    int64_t places[kMostPixels];
    float steps[kMostPixels];
    for (size_t phase = 0; phase < offsets_.size(); ++phase) {
      const auto& [from, to, product, taps] = all_.phases[phase];
      for (int64_t first = 0, pixels = to.rows * to.columns; first < to.size();
           first += kMostPixels) {
        const int64_t count = Min(kMostPixels, to.size() - first);
        to.List(first, count, places);
        for (int64_t at = first, end = 0; at < first + count; at = end) {
          end = Min(first + count, (at / pixels + 1) * pixels);
          std::fill(steps + at - first, steps + end - first, steps_of_images[at / pixels]);
        }
        product.Run(dy, from, first, count,
                    StoreInputGradient<T>{dx, offsets_[phase].data(), places, steps});
      }
    }
  }

 private:
  ConvShape s_;
  InputPhases<uint8_t> all_;
  // Per phase and input channel: what the 128 adds to its sums.
  std::vector<std::vector<int32_t>> offsets_;
};

template <class T>
class Int8Backward final : public Kernel {
 public:
  explicit Int8Backward(KernelSpec spec)
      : spec_(std::move(spec)),
        s_(BackwardShapeOf(spec_)),
        pixels_(s_.window.output_pixels()),
        chunk_(RoundUp(CeilDivide(pixels_, CeilDivide(pixels_, kMostPixels)), 8)),
        width_(RoundUp(s_.outputs, kWords)),
        of_weights_(s_) {
    if (spec_.outputs[kDx].elements() > 0) of_input_.emplace(s_);
  }

  void SetWeights(Queue& /*queue*/, Operands operands) override {
    if (of_input_) of_input_->SetWeights(static_cast<const int8_t*>(operands[kInt8Weights]));
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CpuQueue&>(any_queue);
    queue.StartLaunch();
    const Call call = {spec_, operands};
    const QuantParams qparams = *call.In<QuantParams>(kInputQParams);
    const auto* x = call.In<uint8_t>(kLayerInput);
    if (s_.window.padded()) x = Padded(queue, s_, x, Narrow<uint8_t>(qparams.zero));
    GradientRounder<T> rounder(call);
    const WeightSums totals(call);
    auto *partial = queue.Scratch<float>(pixels_ > chunk_ ? of_weights_.partial_size() : 0),
         *dbias = queue.Scratch<float>(width_), *steps = queue.Scratch<float>(width_),
         *steps_of_images = queue.Scratch<float>(s_.window.batch);
    auto *words = queue.Scratch<int32_t>(width_ * chunk_ / 4),
         *sums = queue.Scratch<int32_t>(width_);
    auto* bytes = queue.Scratch<uint8_t>(
        !of_input_
            ? 0
            : (is_pointwise() ? chunk_ * s_.outputs : PaddedElements(of_input_->padded_dy())) +
                  2 * width_);
    std::fill_n(dbias, width_, 0);
    std::fill_n(steps_of_images, s_.window.batch, 0);
    for (int64_t first = 0; first < pixels_; first += chunk_) {
      const int64_t count = Min(chunk_, pixels_ - first);
      rounder.Survey(first, count, dbias, steps);
      rounder.ByChannel(first, count, steps, words, sums);
      of_weights_.Add({first, count, words, sums, steps}, x, qparams, partial, totals);
      if (!of_input_) continue;
      const float step = CommonStep(call, steps);
      if (is_pointwise()) {
        RoundRows(call, rounder, Lattice::OfRows(chunk_, s_.outputs), 0, first, count, step, steps,
                  bytes);
        of_input_->OfPixels(bytes, count, step, call.Out<T>(kDx) + first * s_.inputs);
      }
      for (int64_t image = ImageOf(first); image <= ImageOf(first + count - 1); ++image)
        steps_of_images[image] = Max(step, steps_of_images[image]);
    }
    std::copy_n(dbias, s_.outputs, call.Out<float>(kDBias));
    if (of_input_ && !is_pointwise())
      FinishInputGradient(call, rounder, steps_of_images, steps, bytes);
  }

 private:
  bool is_pointwise() const {
    const Window& w = s_.window;
    return w.taps() == 1 && w.y.stride == 1 && w.x.stride == 1 && !w.padded();
  }
  int64_t ImageOf(int64_t pixel) const { return pixel * s_.window.batch / pixels_; }

  // For all channels of dy, once each is multiplied by the scale of its weights.
  float CommonStep(const Call& call, const float* steps) const {
    constexpr float kLeastStep = 1e-35F;
    float largest = kLeastStep;
    for (int64_t c = 0; c < s_.outputs; ++c)
      largest = Max(largest, steps[c] * call.In<float>(kWeightScales)[c]);
    return largest;
  }

  // Writes up to a chunk of dy's rows to the pixels of `to` from `place` on. `factors` is scratch.
  void RoundRows(const Call& call, GradientRounder<T>& rounder, const Lattice& to, int64_t place,
                 int64_t first, int64_t count, float step, float* factors, uint8_t* bytes) const {
    int64_t places[kMostPixels];
    to.List(place, count, places);
    std::fill(places + count, places + RoundUp(count, 8), to.images * to.image_step);
    for (int64_t c = 0; c < s_.outputs; ++c) factors[c] = call.In<float>(kWeightScales)[c] / step;
    rounder.ByRow(first, count, factors, places, bytes);
  }

  // Rows are rounded eight at a time, so images that share such a group share their step.
  void FinishInputGradient(const Call& call, GradientRounder<T>& rounder, float* steps_of_images,
                           float* factors, uint8_t* bytes) const {
    const ConvShape& padded = of_input_->padded_dy();
    const Lattice inside = Lattice::InsidePadding(padded);
    if (padded.window.padded()) std::fill_n(bytes, PaddedElements(padded), kUnsignedOffset);
    const int64_t each = pixels_ / s_.window.batch, together = 8 / std::gcd(each, 8);
    for (int64_t image = 0; image < s_.window.batch; image += together) {
      const std::span steps(steps_of_images + image, Min(together, s_.window.batch - image));
      std::ranges::fill(steps, std::ranges::max(steps));
      for (int64_t first = image * each, end = first + std::ssize(steps) * each; first < end;
           first += kMostPixels)
        RoundRows(call, rounder, inside, first, first, Min(kMostPixels, end - first), steps[0],
                  factors, bytes);
    }
    of_input_->OfImages(bytes, steps_of_images, call.Out<T>(kDx));
  }

  KernelSpec spec_;
  ConvShape s_;
  int64_t pixels_, chunk_,
      width_;  // Of dy: its rows, those of a chunk, and its columns in vectors.
  ByteWeightGradient of_weights_;
  std::optional<ByteInputGradient> of_input_;
};

}  // namespace

std::unique_ptr<Kernel> NewAvx512Int8Backward(const KernelSpec& spec) {
  if (spec.inputs[kDy].dtype == DType::kFloat32) return std::make_unique<Int8Backward<float>>(spec);
  return std::make_unique<Int8Backward<BFloat16>>(spec);
}

}  // namespace octavo
