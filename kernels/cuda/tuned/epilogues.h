// What a tuned kernel does with its sums while they are in registers. An epilogue is made on the
// host from the last operands of a call, and each thread makes a Writer from it:
//
//   Writer(epilogue, channel)    For the eight channels from `channel` on.
//   Fetch(row)                   Loads what Write will need, so that several loads can overlap.
//   Write(row, sums, fetched)
//   Finish()                     All threads of a warp call it, also those that wrote nothing.
#pragma once

#include "kernels/cuda/tuned/operands.h"
#include "kernels/cuda/tuned/vectors.h"

namespace octavo::gpu {

struct Nothing {};

// Widens a micro-batch's observed range. Its ends lie on either side of zero, where floats of one
// sign are ordered as their bits are, so the result does not depend on the order of the threads.
class MinMaxWriter {
 public:
  OCTAVO_DEVICE explicit MinMaxWriter(const MinMaxSlots& observed)
      : observed_(observed.OfThisMicroBatch()) {
    if (observed_ == nullptr) return;
    known_[0] = observed_[0];
    known_[1] = observed_[1];
  }

  // All threads of a warp call this. Few warps beat what was known when they began.
  OCTAVO_DEVICE void Widen(float least, float greatest) const {
    if (observed_ == nullptr) return;
    const uint32_t low = WarpMax(BitCast<uint32_t>(Min(0.0F, least))),
                   high = WarpMax(BitCast<uint32_t>(Max(0.0F, greatest)));
    if (ThisThread() % kWarp != 0) return;
    if (low > known_[0]) AtomicMax(observed_, low);
    if (high > known_[1]) AtomicMax(observed_ + 1, high);
  }

 private:
  uint32_t* observed_;
  uint32_t known_[2] = {};
};

// Stores int32 sums as they are, for any number of channels.
struct StoreAccumulators {
  explicit StoreAccumulators(const Call& call)
      : sums(call.Out<int32_t>(0)), channels(static_cast<int>(call.output(0).columns())) {}

  struct Writer {
    OCTAVO_DEVICE Nothing Fetch(int /*row*/) const { return {}; }
    OCTAVO_DEVICE void Write(int row, const Channels<int32_t>& sums, Nothing /*fetched*/) const {
      int32_t* at = to.sums + (row * to.channels + channel);
      if (to.channels % kVectorChannels == 0) return StoreChannels(at, sums);
      OCTAVO_UNROLL
      for (int i = 0; i < kVectorChannels; ++i) {
        if (channel + i < to.channels) at[i] = sums[i];
      }
    }
    OCTAVO_DEVICE void Finish() const {}

    const StoreAccumulators& to;
    int channel;
  };

  int32_t* sums;
  int channels;
};

// Requantizes sums, and records which of them pass a gradient and how far they reach.
struct StoreRequantized : Requantization {
  using Requantization::Requantization;

  class Writer {
   public:
    OCTAVO_DEVICE Writer(const StoreRequantized& to, int channel)
        : to_(to),
          channel_(channel),
          offsets_(Packed<int32_t>::From(to.offsets + channel)),
          mantissas_(Packed<int32_t>::From(to.multipliers + channel)),
          exponents_(Packed<int32_t>::From(to.multipliers + to.channels + channel)),
          limits_(*to.limits),
          observed_(to.observed) {}

    OCTAVO_DEVICE Nothing Fetch(int /*row*/) const { return {}; }

    OCTAVO_DEVICE void Write(int row, const Channels<int32_t>& sums, Nothing /*fetched*/) {
      if (to_.in_float) return WriteRounded<true>(row, sums);
      WriteRounded<false>(row, sums);
    }

    OCTAVO_DEVICE void Finish() const {
      const auto units = Packed<int32_t>::From(to_.multipliers + 2 * to_.channels + channel_);
      float least = 0, greatest = 0;
      OCTAVO_UNROLL
      for (int i = 0; i < kVectorChannels; ++i) {
        least = Min(least, Widen(least_[i]) * BitCast<float>(units[i]));
        greatest = Max(greatest, Widen(greatest_[i]) * BitCast<float>(units[i]));
      }
      observed_.Widen(Clamp(least, to_.low, to_.high), Clamp(greatest, to_.low, to_.high));
    }

   private:
    template <bool kInFloat>
    OCTAVO_DEVICE void WriteRounded(int row, const Channels<int32_t>& sums) {
      Channels<int32_t> quantized;
      uint32_t passes = 0;
      OCTAVO_UNROLL
      for (int i = 0; i < kVectorChannels; ++i) {
        const auto sum = static_cast<int32_t>(static_cast<uint32_t>(sums[i]) + offsets_[i]);
        const Multiplier multiplier = {mantissas_[i], exponents_[i]};
        const int32_t steps =
            kInFloat ? RescaleInFloat(sum, multiplier) : RescaleRoundingTwice(sum, multiplier);
        const int32_t kept = Clamp(steps, limits_.low - limits_.zero, limits_.high - limits_.zero);
        quantized[i] = kept + limits_.zero;
        if (kept == steps && sum > limits_.dead_sum) passes |= 1 << i;
        least_[i] = Min(least_[i], sum);
        greatest_[i] = Max(greatest_[i], sum);
      }
      const uint32_t at = row * to_.channels + channel_;
      StoreBytes(to_.y + at, quantized);
      if (to_.mask != nullptr) to_.mask[at / kVectorChannels] = static_cast<uint8_t>(passes);
    }

    const StoreRequantized& to_;
    int channel_;
    Packed<int32_t> offsets_, mantissas_, exponents_;
    portable::Limits limits_;
    MinMaxWriter observed_;
    Channels<int32_t> least_ = {}, greatest_ = {};  // An observed range always holds zero.
  };
};

// Adds the gradient from another reader, and keeps what the masks let pass. Without those, it
// takes any number of channels.
template <class T>
struct StoreGradient : GradientOperands<T> {
  using GradientOperands<T>::GradientOperands;

  struct Fetched {
    Packed<T> addend;
    uint32_t passes = ~0U, branch_passes = 0;
  };

  struct Writer {
    OCTAVO_DEVICE Fetched Fetch(int row) const {
      const uint32_t at = row * to.channels + channel;
      Fetched fetched;
      if (to.addend != nullptr) fetched.addend = Packed<T>::From(to.addend + at);
      if (to.mask != nullptr) fetched.passes = to.mask[at / kVectorChannels];
      if (to.branch_mask != nullptr) fetched.branch_passes = to.branch_mask[at / kVectorChannels];
      return fetched;
    }

    OCTAVO_DEVICE void Write(int row, const Channels<float>& sums, const Fetched& fetched) const {
      T* at = to.dx + (row * to.channels + channel);
      Channels<float> passed;
      OCTAVO_UNROLL
      for (int i = 0; i < kVectorChannels; ++i)
        passed[i] = (fetched.passes >> i & 1) != 0 ? sums[i] + fetched.addend[i] : 0.0F;
      if (to.branch_dx != nullptr) {
        Channels<float> branch;
        OCTAVO_UNROLL
        for (int i = 0; i < kVectorChannels; ++i)
          branch[i] = (fetched.branch_passes >> i & 1) != 0 ? passed[i] : 0.0F;
        StoreChannels(to.branch_dx + (row * to.channels + channel), branch);
      }
      if (to.channels % kVectorChannels == 0) return StoreChannels(at, passed);
      OCTAVO_UNROLL
      for (int i = 0; i < kVectorChannels; ++i) {
        if (channel + i < to.channels) at[i] = Narrow<T>(passed[i]);
      }
    }

    OCTAVO_DEVICE void Finish() const {}

    const StoreGradient& to;
    int channel;
  };
};

}  // namespace octavo::gpu
