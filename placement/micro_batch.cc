#include "placement/micro_batch.h"

#include <algorithm>

#include "base/text.h"
#include "models/model.h"
#include "placement/cluster.h"

namespace octavo {

int DefaultMicroBatch(const ModelGraph& model, int batch, bool on_gpu) {
  // Each micro-batch pays for one pass over the weights' gradients. Small ones leave more work to
  // share out and stay in cache, so take the smallest whose own work outweighs that pass.
  constexpr int64_t kUsesOfEachWeight = 640, kBatchNormValues = 16, kLargest = 64;
  const LayerSummary total = Total(Layers(model));
  const int64_t for_speed = CeilDivide(kUsesOfEachWeight * total.trainable_parameters,
                                       std::max<int64_t>(1, total.multiply_adds));
  const int64_t for_statistics =
      total.batch_norm_values == 0 ? 1 : CeilDivide(kBatchNormValues, total.batch_norm_values);
  // A GPU needs kernels that are long beside their launches, but a batch of 256 or more must give
  // each of eight GPUs a micro-batch.
  constexpr int64_t kGpuMultiplyAdds = 100'000'000'000, kGpus = 8;
  const int64_t for_gpu = std::min(
      std::clamp<int64_t>(batch / kGpus, 32, 256),
      std::max(for_speed, CeilDivide(kGpuMultiplyAdds, std::max<int64_t>(1, total.multiply_adds))));
  // Past the cache, passes over activations cost more than that one saves.
  constexpr int64_t kCachedValues = 3 << 20, kFewestSamples = 4;
  int64_t widest = 1;
  for (const Node& node : model.nodes())
    widest = std::max(widest, model.type(node.outputs[0]).elements());
  const int64_t for_cache = std::max(kFewestSamples, kCachedValues / widest);
  // Statistics of one sample are not those that scoring will use, however many its pixels.
  constexpr int64_t kBatchNormSamples = 8;
  const int64_t for_variety =
      total.batch_norm_values == 0
          ? 1
          : std::min({kBatchNormSamples, kCachedValues / widest, int64_t{batch / 2}});
  const int64_t least = std::max(
      {for_variety, for_statistics, on_gpu ? for_gpu : std::min({for_speed, for_cache, kLargest})});
  int size = static_cast<int>(std::min<int64_t>(least, batch));
  while (batch % size != 0) ++size;
  if (!on_gpu || batch < 256 || size <= batch / kGpus) return size;
  // The next divisor would leave GPUs idle, so take a smaller one if it serves the statistics.
  int smaller = static_cast<int>(for_gpu);
  while (batch % smaller != 0) --smaller;
  return smaller >= std::max({for_variety, for_statistics, for_gpu / 2}) ? smaller : size;
}

std::string IdleWarning(const pb::Cluster& cluster, int batch, int micro_batch) {
  const int count = batch / micro_batch,
            threads = OnGpus(cluster) ? cluster.ranks_size() : TotalThreads(cluster);
  if (count >= threads) return "";
  const bool ranks_idle = count < cluster.ranks_size();
  const int wanted = ranks_idle ? cluster.ranks_size() : threads;
  int size = std::max(1, batch / wanted);
  while (batch % size != 0) --size;
  const std::string fix = batch < wanted ? absl::StrFormat("A train.batch of at least %d", wanted)
                                         : absl::StrFormat("A train.micro_batch of %d", size);
  return absl::StrFormat("A step has %s of %d, which leaves %d of %s idle. %s would use them.",
                         Counted(count, "micro-batch"), micro_batch, wanted - count,
                         Counted(wanted, ranks_idle ? "rank" : "thread"), fix);
}

}  // namespace octavo
