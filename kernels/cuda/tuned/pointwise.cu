// The passes over activations that no convolution's epilogue has taken in.
#include "kernels/cuda/tuned/epilogues.h"
#include "kernels/cuda/tuned/tuned.h"

namespace octavo::gpu {
namespace {

// A source gives eight values from an element on: Fetch loads, and Unpack computes.

template <class T, class Value>
struct StoredValues {
  using Sum = Value;
  explicit StoredValues(const Call& call) : values(call.In<T>(0)) {}

  OCTAVO_DEVICE Packed<T> Fetch(int at) const { return Packed<T>::From(values + at); }
  OCTAVO_DEVICE void Unpack(const Packed<T>& fetched, Channels<Sum>& sums) const {
    OCTAVO_UNROLL
    for (int i = 0; i < kVectorChannels; ++i) sums[i] = fetched[i];
  }

  const T* values;
};

struct CenteredValues : portable::CenteredValues {
  using Sum = int32_t;
  using portable::CenteredValues::CenteredValues;

  OCTAVO_DEVICE Words<2> Fetch(int at) const { return Load<2>(quantized + at); }
  OCTAVO_DEVICE void Unpack(Words<2> fetched, Channels<Sum>& sums) const {
    const auto zero = static_cast<int32_t>(qparams->zero);
    OCTAVO_UNROLL
    for (int i = 0; i < kVectorChannels; ++i)
      sums[i] = static_cast<int32_t>(ByteOf(fetched, i)) - zero;
  }
};

struct AddedValues : portable::AddedValues {
  using Sum = int32_t;
  using portable::AddedValues::AddedValues;

  OCTAVO_DEVICE Words<4> Fetch(int at) const {
    const Words<2> first = Load<2>(a + at), second = Load<2>(b + at);
    return {first.word[0], first.word[1], second.word[0], second.word[1]};
  }
  OCTAVO_DEVICE void Unpack(Words<4> fetched, Channels<Sum>& sums) const {
    const Addend first = addends[0], second = addends[1];
    OCTAVO_UNROLL
    for (int i = 0; i < kVectorChannels; ++i) {
      sums[i] = first.Rescale(static_cast<uint8_t>(ByteOf(fetched, i))) +
                second.Rescale(static_cast<uint8_t>(ByteOf(fetched, kVectorChannels + i)));
    }
  }
};

// Each thread takes eight channels of kRows rows, which lie `spacing` rows apart.
template <class Source, class Epilogue>
struct PointwiseKernel {
  static constexpr int kThreads = 128, kResidentBlocks = 4, kRows = 4;

  OCTAVO_DEVICE void operator()() const {
    const auto [first, vector] = vectors.Divide(ThisBlock().x * kThreads + ThisThread());
    const int channel = vector * kVectorChannels;
    typename Epilogue::Writer writer = {epilogue, channel};
    decltype(source.Fetch(0)) values[kRows];
    decltype(writer.Fetch(0)) fetched[kRows];
    OCTAVO_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int row = Min(first + i * spacing, rows - 1);
      values[i] = source.Fetch(row * epilogue.channels + channel);
      fetched[i] = writer.Fetch(row);
    }
    OCTAVO_UNROLL
    for (int i = 0; i < kRows; ++i) {
      Channels<typename Source::Sum> sums;
      source.Unpack(values[i], sums);
      if (first < spacing && first + i * spacing < rows)
        writer.Write(first + i * spacing, sums, fetched[i]);
    }
    writer.Finish();
  }

  Source source;
  Epilogue epilogue;
  Divisor vectors;
  int rows, spacing;
};

template <class Source, class Epilogue>
void Pointwise(CudaQueue& queue, const Call& call) {
  using Kernel = PointwiseKernel<Source, Epilogue>;
  const int64_t rows = call.output(0).rows(), vectors = call.output(0).columns() / kVectorChannels,
                spacing = CeilDivide(rows, Kernel::kRows);
  Launch(queue, {static_cast<int>(CeilDivide(spacing * vectors, Kernel::kThreads))}, 0,
         Kernel{Source(call), Epilogue(call), Divisor(vectors), static_cast<int>(rows),
                static_cast<int>(spacing)});
}

// Each thread takes 16 bytes.
struct QuantizePixelsKernel {
  static constexpr int kThreads = 256, kResidentBlocks = 4;

  OCTAVO_DEVICE void operator()() const {
    const int first = (ThisBlock().x * kThreads + ThisThread()) * kVectorBytes;
    const MinMaxWriter observed(of.observed);
    float least = 0, greatest = 0;
    if (first < of.count) {
      const Words<4> pixels = Load<4>(of.pixels + first);
      const QuantParams qparams = *of.qparams;
      Words<4> quantized = {};
      int phase = period.Divide(first).remainder;
      OCTAVO_UNROLL
      for (int i = 0; i < kVectorBytes; ++i) {
        const float x = of.Normalized(ByteOf(pixels, i), phase);
        quantized.word[i / 4] |= static_cast<uint32_t>(of.Quantized(x, qparams)) << i % 4 * 8;
        least = Min(least, x);
        greatest = Max(greatest, x);
        phase = phase + 1 < of.period ? phase + 1 : 0;
      }
      Store(of.y + first, quantized);
    }
    observed.Widen(least, greatest);
  }

  PixelOperands of;
  Divisor period;
};

// Each thread makes 16 bytes.
struct UnfoldKernel {
  static constexpr int kThreads = 256, kResidentBlocks = 4;

  OCTAVO_DEVICE void operator()() const {
    const int chunk = ThisBlock().x * kThreads + ThisThread();
    const Pixel at = find(chunk);  // Its axes are the line, the pixel and the chunk.
    if (at.image >= of.lines) return;
    const uint8_t* line = of.x + at.image * of.line_bytes;
    const int channel = at.x * kVectorBytes, first = at.y * of.stride - of.before + channel;
    const auto zero = static_cast<uint32_t>(of.qparams->zero);
    Words<4> bytes = {};
    OCTAVO_UNROLL
    for (int i = 0; i < kVectorBytes; ++i) {
      const bool inside = channel + i < of.span && Within(first + i, of.line_bytes);
      bytes.word[i / 4] |= (inside ? line[first + i] : zero) << i % 4 * 8;
    }
    Store(of.y + chunk * kVectorBytes, bytes);
  }

  UnfoldOperands of;
  PixelFinder find;
};

Blocks BlocksOfChunks(const TensorType& bytes, int threads) {
  return {static_cast<int>(CeilDivide(bytes.elements() / kVectorBytes, threads))};
}

}  // namespace

void Requantize(CudaQueue& queue, const Call& call) {
  Pointwise<StoredValues<int32_t, int32_t>, StoreRequantized>(queue, call);
}

void CenterRequantize(CudaQueue& queue, const Call& call) {
  Pointwise<CenteredValues, StoreRequantized>(queue, call);
}

void AddRequantize(CudaQueue& queue, const Call& call) {
  Pointwise<AddedValues, StoreRequantized>(queue, call);
}

void PassGradient(CudaQueue& queue, const Call& call) {
  if (call.input(0).dtype == DType::kFloat32)
    return Pointwise<StoredValues<float, float>, StoreGradient<float>>(queue, call);
  Pointwise<StoredValues<BFloat16, float>, StoreGradient<BFloat16>>(queue, call);
}

void QuantizePixels(CudaQueue& queue, const Call& call) {
  const PixelOperands operands(call);
  Launch(queue, BlocksOfChunks(call.output(0), QuantizePixelsKernel::kThreads), 0,
         QuantizePixelsKernel{operands, Divisor(operands.period)});
}

void Unfold(CudaQueue& queue, const Call& call) {
  const UnfoldOperands operands(call);
  Launch(queue, BlocksOfChunks(call.output(0), UnfoldKernel::kThreads), 0,
         UnfoldKernel{operands, {operands.width, operands.channels / kVectorBytes}});
}

}  // namespace octavo::gpu
