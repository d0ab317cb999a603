// From the micro-batches to new weights. Only + - * / and sqrt, which every device rounds alike.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// gradient, any shift -> fixed-point sums, faults; both shared by all streams. `index` picks the
// fault counter.
template <class L>
void Accumulate(L& launch, const Call& call) {
  launch.Accumulate(call.input(0).elements(), call.In<float>(0),
                    kFixedPointLimit / Widen(call.attrs<AccumulateAttrs>().micro_batches),
                    call.attrs<AccumulateAttrs>().scaled ? call.In<float>(1) : nullptr,
                    call.Out<int64_t>(0),
                    call.Out<int64_t>(1) + call.attrs<AccumulateAttrs>().index);
}

// fixed-point sums -> gradient
template <class L>
void Collect(L& launch, const Call& call) {
  const int64_t* sums = call.In<int64_t>(0);
  float* gradient = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { gradient[i] = FromFixedPoint(sums[i]); });
}

// fixed-point sums, their shift -> gradient, the largest size in each of so many equal parts
template <class L>
void CollectScaled(L& launch, const Call& call) {
  const int64_t* sums = call.In<int64_t>(0);
  const float* shift = call.In<float>(1);
  float *gradient = call.Out<float>(0), *peaks = call.Out<float>(1);
  const int64_t parts = call.output(1).elements(), n = call.input(0).elements() / parts;
  launch.ReduceRows(
      parts, n, MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float value = gradient[r * n + c] =
            FromFixedPoint(sums[r * n + c]) / GainOfShift(shift);
        return Pair<float>{value, value};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> ends) {
        peaks[r] = Max(-ends.first, ends.second);
      });
}

// those sizes -> the shift under which the largest takes 22 bits, in place. Nine more are for a
// gradient that grows, and for the parts that ranks have of it. The shift falls by one at most.
template <class L>
void MoveShift(L& launch, const Call& call) {
  const float* peaks = call.In<float>(0);
  float* shift = call.Out<float>(0);
  launch.ReduceRows(
      1, call.input(0).elements(), MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
        return Pair<float>{0, peaks[i]};
      },
      [=] OCTAVO_PORTABLE(int64_t, Pair<float> ends) {
        const int32_t bits = (BitCast<int32_t>(fabsf(ends.second)) >> 23) - 126 + 40;
        *shift = Max(Max(Widen(bits - 22), *shift - 1), 0.0F);
      });
}

// sums[parts, n] -> the same as int32, and for each part 1 if `count` such ranks could overflow
// that
template <class L>
void NarrowSums(L& launch, const Call& call) {
  const int64_t* sums = call.In<int64_t>(0);
  int32_t *narrow = call.Out<int32_t>(0), *overflows = call.Out<int32_t>(1);
  const int64_t n = call.input(0).columns(), most = INT32_MAX / call.attrs<CountAttrs>().count;
  launch.ReduceRows(
      call.input(0).rows(), n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const int64_t sum = sums[r * n + c], kept = Clamp(sum, -most, most);
        narrow[r * n + c] = static_cast<int32_t>(kept);
        return Pair<int32_t>{kept != sum ? 1 : 0};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> count) { overflows[r] = Min(count.first, 1); });
}

// int32 -> int64
template <class L>
void WidenSums(L& launch, const Call& call) {
  const int32_t* narrow = call.In<int32_t>(0);
  int64_t* sums = call.Out<int64_t>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { sums[i] = narrow[i]; });
}

// fixed-point sums -> bf16
template <class L>
void PackSums(L& launch, const Call& call) {
  const int64_t* sums = call.In<int64_t>(0);
  BFloat16* packed = call.Out<BFloat16>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    packed[i] = Narrow<BFloat16>(FromFixedPoint(sums[i]));
  });
}

// bf16 -> fixed-point sums. Rounding may have taken one past the limit.
template <class L>
void UnpackSums(L& launch, const Call& call) {
  const BFloat16* packed = call.In<BFloat16>(0);
  int64_t* sums = call.Out<int64_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    sums[i] = ToFixedPoint(Clamp(Widen(packed[i]), 1 - kFixedPointLimit, kFixedPointLimit - 1));
  });
}

// x, context -> slots[micro-batches, ...], of which this micro-batch writes its own.
template <class L>
void Stash(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  const int64_t* context = call.In<int64_t>(1);
  float* slots = call.Out<float>(0);
  const int64_t n = call.input(0).elements();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    slots[context[kMicroBatchIndex] * n + i] = x[i];
  });
}

// x -> the sum of squares of each of as many equal parts as the output has values.
template <class L>
void SquareSums(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* sums = call.Out<float>(0);
  const int64_t rows = call.output(0).elements(), n = call.input(0).elements() / rows;
  launch.ReduceRows(
      rows, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{x[r * n + c] * x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { sums[r] = total.first; });
}

// sums of squares -> the factor that brings the whole gradient's norm down to `norm`.
template <class L>
void ClipFactor(L& launch, const Call& call) {
  const float* squares = call.In<float>(0);
  float* factor = call.Out<float>(0);
  const float norm = Widen(call.attrs<ClipAttrs>().norm);
  launch.ReduceRows(
      1, call.input(0).elements(), Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t, int64_t i) { return Pair<float>{squares[i]}; },
      [=] OCTAVO_PORTABLE(int64_t, Pair<float> total) {
        *factor = Min(1.0F, norm / (sqrtf(total.first) + 1e-6F));
      });
}

// gradient, learning rate, clip factor -> weights, velocity; in place.
template <class L>
void Sgd(L& launch, const Call& call) {
  const float *gradient = call.In<float>(0), *rate = call.In<float>(1), *clip = call.In<float>(2);
  float *w = call.Out<float>(0), *velocity = call.Out<float>(1);
  const float momentum = Widen(call.attrs<SgdAttrs>().momentum);
  const float l2 = Widen(call.attrs<SgdAttrs>().l2);
  const bool nesterov = call.attrs<SgdAttrs>().nesterov;
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const float g = gradient[i] * *clip + l2 * w[i];
    const float v = momentum * velocity[i] + g;
    velocity[i] = v;
    w[i] -= *rate * (nesterov ? g + momentum * v : v);
  });
}

// betas[2] -> 1 - beta^t for both, in place, from their values at t - 1.
template <class L>
void AdamCorrections(L& launch, const Call& call) {
  const float* betas = call.In<float>(0);
  float* corrections = call.Out<float>(0);
  launch.Map(1, 2, [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    corrections[i] = betas[i] * corrections[i] + (1 - betas[i]);
  });
}

// gradient, learning rate, clip factor, corrections -> weights, mean, mean square; in place.
// `l2` is weight decay through the gradient (Adam), `decay` beside it (AdamW).
template <class L>
void Adam(L& launch, const Call& call) {
  const float *gradient = call.In<float>(0), *rate = call.In<float>(1), *clip = call.In<float>(2);
  const float* corrections = call.In<float>(3);
  float *w = call.Out<float>(0), *mean = call.Out<float>(1), *square = call.Out<float>(2);
  const auto adam = call.attrs<AdamAttrs>();
  const float beta1 = Widen(adam.beta1), beta2 = Widen(adam.beta2), epsilon = Widen(adam.epsilon);
  const float l2 = Widen(adam.l2), decay = Widen(adam.decay);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const float g = gradient[i] * *clip + l2 * w[i];
    const float m = beta1 * mean[i] + (1 - beta1) * g;
    const float v = beta2 * square[i] + (1 - beta2) * g * g;
    mean[i] = m;
    square[i] = v;
    const float direction = m / (corrections[0] * (sqrtf(v / corrections[1]) + epsilon));
    w[i] -= *rate * (direction + decay * w[i]);
  });
}

// 1 for each weight that is pruned -> weights, in place.
template <class L>
void KeepPruned(L& launch, const Call& call) {
  const uint8_t* pruned = call.In<uint8_t>(0);
  float* w = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const float weight = w[i];
    w[i] = pruned[i] != 0 ? 0 : weight;
  });
}

// the cluster of each weight -> weights, in place; centroids[filters, clusters], as working space.
// Each weight becomes the mean of its cluster in its filter.
template <class L>
void KeepClustered(L& launch, const Call& call) {
  const uint8_t* clusters = call.In<uint8_t>(0);
  float *w = call.Out<float>(0), *centroids = call.Out<float>(1);
  const int64_t filters = call.output(1).rows(), count = call.output(1).columns(),
                n = call.input(0).elements() / filters;
  const bool filters_last = call.attrs<ClusterAttrs>().filters_last;
  const int64_t filter_step = filters_last ? 1 : n, weight_step = filters_last ? filters : 1;
  launch.ReduceRows(
      filters * count, n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const int64_t i = r / count * filter_step + c * weight_step;
        const float member = clusters[i] == r % count ? 1.0F : 0.0F;
        return Pair<float>{w[i] * member, member};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        centroids[r] = total.first / Max(total.second, 1.0F);
      });
  launch.Map(filters, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int64_t i = r * filter_step + c * weight_step;
    w[i] = centroids[r * count + Min<int64_t>(clusters[i], count - 1)];
  });
}

// x, the share of the way to it -> its average, in place.
template <class L>
void MoveAverage(L& launch, const Call& call) {
  const float *x = call.In<float>(0), *share = call.In<float>(1);
  float* average = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    average[i] += (x[i] - average[i]) * *share;
  });
}

template <class L>
void AddUpdateKernels(KernelTable<L>& table) {
  table.template Add<uint8_t>("keep_pruned", KeepPruned<L>);
  table.template Add<uint8_t>("keep_clustered", KeepClustered<L>);
  table.template Add<float>("move_average", MoveAverage<L>);
  table.template Add<float>("accumulate", Accumulate<L>);
  table.template Add<int64_t>("collect", Collect<L>);
  table.template Add<int64_t>("collect_scaled", CollectScaled<L>);
  table.template Add<float>("move_shift", MoveShift<L>);
  table.template Add<int64_t>("narrow_sums", NarrowSums<L>);
  table.template Add<int32_t>("widen_sums", WidenSums<L>);
  table.template Add<int64_t>("pack_sums", PackSums<L>);
  table.template Add<BFloat16>("unpack_sums", UnpackSums<L>);
  table.template Add<float>("stash", Stash<L>);
  table.template Add<float>("square_sums", SquareSums<L>);
  table.template Add<float>("clip_factor", ClipFactor<L>);
  table.template Add<float>("sgd", Sgd<L>);
  table.template Add<float>("adam_corrections", AdamCorrections<L>);
  table.template Add<float>("adam", Adam<L>);
}

inline Signatures UpdateSignatures() {
  return {{"accumulate", "F32 gradient, F32 shift?", "I64 total[=], I64 faults",
           AttributeNames<AccumulateAttrs>()},
          {"collect", "I64 total", "F32 gradient[=]"},
          {"collect_scaled", "I64 total, F32 shift[1]", "F32 gradient[=], F32 peaks"},
          {"move_shift", "F32 peaks", "F32 shift[1]"},
          {"stash", "F32 x, I64 context", "F32 slots"},
          {"square_sums", "F32 x", "F32 totals"},
          {"clip_factor", "F32 squares", "F32 factor[1]", AttributeNames<ClipAttrs>()},
          {"sgd", "F32 gradient, F32 rate[1], F32 clip[1]", "F32 weights[=], F32 velocity[=]",
           AttributeNames<SgdAttrs>()},
          {"adam_corrections", "F32 betas[2]", "F32 corrections[2]"},
          {"adam", "F32 gradient, F32 rate[1], F32 clip[1], F32 corrections[2]",
           "F32 weights[=], F32 mean[=], F32 square[=]", AttributeNames<AdamAttrs>()},
          {"move_average", "F32 x, F32 share[1]", "F32 average[=]"},
          {"keep_clustered", "U8 clusters", "F32 weights[=], F32 centroids",
           AttributeNames<ClusterAttrs>()},
          {"keep_pruned", "U8 pruned", "F32 weights[=]"}};
}

}  // namespace octavo::portable
