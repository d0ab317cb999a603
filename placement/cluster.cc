#include "placement/cluster.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "placement/memory_plan.h"

namespace octavo {
namespace {

// Streams that run micro-batches side by side, so that small kernels do not leave a GPU idle.
constexpr int kGpuStreams = 4;

// Fewer streams change no result, so a GPU takes as many as it has room for.
int StreamsThatFit(const pb::Plan& plan, const pb::Gpu& gpu) {
  int streams = kGpuStreams;
  // The libraries' scratch memory is only estimated, so further streams leave room to spare.
  while (streams > 1 && MemoryBytes(plan, streams, /*on_gpu=*/true) > gpu.free_bytes() / 2)
    --streams;
  return streams;
}

}  // namespace

pb::Cluster AssignThreads(const std::vector<pb::RankReport>& ranks) {
  std::map<std::string, std::map<int, int>> sharers;  // By host and core.
  for (const pb::RankReport& rank : ranks) {
    for (int core : rank.cores()) ++sharers[rank.host()][core];
  }
  pb::Cluster cluster;
  std::set<std::string> warned;
  for (const pb::RankReport& rank : ranks) {
    const std::map<int, int>& in_use = sharers[rank.host()];
    double share = 1e-6;
    for (int core : rank.cores()) share += 1.0 / in_use.at(core);
    cluster.add_threads(rank.threads() > 0 ? rank.threads() : std::max(1, static_cast<int>(share)));
    const int64_t idle = rank.host_cores() - std::ssize(in_use);
    // With hyper-threading, the one core that mpirun gives counts as two.
    if (rank.cores_size() <= 2 && idle > 0 && warned.insert(rank.host()).second) {
      cluster.add_warnings(absl::StrFormat(
          "mpirun has bound rank %d, and leaves %d of the %d cores of %s idle. Add --bind-to none "
          "to mpirun.",
          cluster.ranks_size(), idle, rank.host_cores(), rank.host()));
    }
    *cluster.add_ranks() = rank;
  }
  const auto differs = [&](const pb::RankReport& rank) {
    return rank.device() != ranks[0].device();
  };
  if (const auto other = std::ranges::find_if(ranks, differs); other != ranks.end()) {
    cluster.add_warnings(
        absl::StrFormat("Rank 0 runs on %s and rank %d on %s, so the bits may depend on "
                        "the number of ranks. Use one kind of GPU, or one ONEDNN_MAX_CPU_ISA.",
                        ranks[0].device(), other - ranks.begin(), other->device()));
  }
  return cluster;
}

int TotalThreads(const pb::Cluster& cluster) {
  return std::accumulate(cluster.threads().begin(), cluster.threads().end(), 0);
}

void ShareOut(const pb::Cluster& cluster, int micro_batches, pb::Plan& plan) {
  const int64_t total = OnGpus(cluster) ? cluster.ranks_size() : TotalThreads(cluster);
  int64_t before = 0;
  const auto boundary = [&] { return static_cast<int>(CeilDivide(micro_batches * before, total)); };
  for (int rank = 0; rank < cluster.threads_size(); ++rank) {
    const int streams =
        OnGpus(cluster) ? StreamsThatFit(plan, cluster.gpus(rank)) : cluster.threads(rank);
    pb::Plan::Share& share = *plan.add_shares();
    share.set_first(boundary());
    before += OnGpus(cluster) ? 1 : streams;
    share.set_count(boundary() - share.first());
    share.set_streams(std::min(streams, share.count()));
  }
}

pb::Plan MakePlan(StepGraph step, int micro_batches, const pb::Cluster& cluster,
                  const PlacementRules& rules) {
  PlaceAndFuse(step, rules);
  pb::Plan plan = PlanMemory(step);
  ShareOut(cluster, micro_batches, plan);
  return plan;
}

std::string MemoryShortage(const pb::Cluster& cluster, const std::vector<MemoryNeed>& needs) {
  std::map<std::string, int64_t> needed;  // By host, and by host and GPU.
  const auto gpu_of = [&](int i) { return cluster.ranks(i).host() + " " + cluster.gpus(i).uuid(); };
  for (int i = 0; i < cluster.ranks_size(); ++i) {
    needed[cluster.ranks(i).host()] += needs[i].host;
    needed[OnGpus(cluster) ? gpu_of(i) : cluster.ranks(i).host()] += needs[i].device;
  }
  for (int i = 0; i < cluster.ranks_size(); ++i) {
    const pb::RankReport& rank = cluster.ranks(i);
    if (OnGpus(cluster) && needed[gpu_of(i)] > cluster.gpus(i).free_bytes()) {
      return absl::StrFormat("The job needs %s on the %s of rank %d, which has %s free.",
                             ByteSize(needed[gpu_of(i)]), rank.device(), i,
                             ByteSize(cluster.gpus(i).free_bytes()));
    }
    if (needed[rank.host()] > rank.host_memory_bytes()) {
      return absl::StrFormat("The job needs %s on %s, which has %s.", ByteSize(needed[rank.host()]),
                             rank.host(), ByteSize(rank.host_memory_bytes()));
    }
  }
  return "";
}

}  // namespace octavo
