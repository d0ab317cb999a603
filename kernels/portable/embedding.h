// Kernels that make an activation from the rows of a stored tensor.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// whole numbers as float32 -> the same as int32
template <class L>
void ToIndices(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  int32_t* y = call.Out<int32_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = static_cast<int32_t>(Clamp(x[i], 0.0F, 0x1p24F));
  });
}

// indices, table[entries, C] -> the entry of each index. The data has been checked, so the limit on
// the indices only keeps a fault within the table.
template <class L>
void Embed(L& launch, const Call& call) {
  const int32_t* indices = call.In<int32_t>(0);
  const float* table = call.In<float>(1);
  float* y = call.Out<float>(0);
  const int64_t n = call.input(1).columns(), last = call.input(1).rows() - 1;
  launch.Map(call.input(0).elements(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = table[Clamp<int64_t>(indices[r], 0, last) * n + c];
  });
}

// dy, indices -> dtable. Each column is summed by one thread, in the order of the indices.
template <class L>
void EmbedGradient(L& launch, const Call& call) {
  const float* dy = call.In<float>(0);
  const int32_t* indices = call.In<int32_t>(1);
  float* dtable = call.Out<float>(0);
  const int64_t n = call.output(0).columns(), last = call.output(0).rows() - 1,
                count = call.input(1).elements();
  launch.Map(1, call.output(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { dtable[i] = 0; });
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    for (int64_t r = 0; r < count; ++r)
      dtable[Clamp<int64_t>(indices[r], 0, last) * n + c] += dy[r * n + c];
  });
}

// x, context -> x once for each sample. The context makes it a kernel of the micro-batch, so that
// its gradient is summed over the samples before it is summed over the ranks.
template <class L>
void RepeatForSamples(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* y = call.Out<float>(0);
  const int64_t n = call.input(0).elements();
  launch.Map(call.output(0).elements() / n, n,
             [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { y[r * n + c] = x[c]; });
}

template <class L>
void AddEmbeddingKernels(KernelTable<L>& table) {
  table.template Add<float>("to_indices", ToIndices<L>);
  table.template Add<int32_t>("embed", Embed<L>);
  table.template Add<float>("embed_gradient", EmbedGradient<L>);
  table.template Add<float>("repeat_for_samples", RepeatForSamples<L>);
}

inline Signatures EmbeddingSignatures() {
  return {{"to_indices", "F32 x", "I32 indices[=]"},
          {"embed", "I32 indices, F32 table", "F32 y"},
          {"embed_gradient", "F32 dy, I32 indices", "F32 dtable"},
          {"repeat_for_samples", "F32 x, I64 context", "F32 y"}};
}

}  // namespace octavo::portable
