#include "placement/cluster.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <numeric>
#include <set>

#include "base/process.h"
#include "base/text.h"
#include "graph/model.h"
#include "kernels/cpu/isa.h"
#include "placement/memory_plan.h"

namespace octavo {
namespace {

// Streams that run micro-batches side by side, so that small kernels do not leave a GPU idle.
constexpr int kGpuLanes = 4;

std::vector<int> CoresOf(pid_t process) {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(process, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

// The least of the host's memory and the limits of this process's control group and those above.
int64_t UsableMemory() {
  int64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::string group;
  std::getline(std::ifstream("/proc/self/cgroup"), group);
  for (size_t end = group.starts_with("0::") ? group.size() : 0;
       end >= 3 && end != std::string::npos; end = group.rfind('/', end - 1)) {
    int64_t limit = 0;
    if (std::ifstream("/sys/fs/cgroup" + group.substr(3, end - 3) + "/memory.max") >> limit)
      least = std::min(least, limit);
  }
  return least;
}

}  // namespace

pb::RankReport ReportThisRank(int threads) {
  pb::RankReport report;
  report.set_host(HostName());
  for (int core : CoresOf(0)) report.add_cores(core);
  // Only Open MPI binds by default. Under it, the parent process is the launcher.
  const bool bound = std::getenv("OMPI_COMM_WORLD_RANK") != nullptr;
  report.set_host_cores(bound ? static_cast<int>(CoresOf(getppid()).size()) : report.cores_size());
  report.set_threads(threads);
  report.set_device("CPU (" + ThisCpu().Name() + ")");
  report.set_bf16(ThisCpu().bf16);
  report.set_host_memory_bytes(UsableMemory());
  return report;
}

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
    if (rank.cores_size() == 1 && idle > 0 && warned.insert(rank.host()).second) {
      cluster.add_warnings(absl::StrFormat(
          "mpirun has bound rank %d to one core, and leaves %d of the %d cores of %s idle. Add "
          "--bind-to none to mpirun.",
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
  const int64_t total =
      OnGpus(cluster) ? int64_t{kGpuLanes} * cluster.ranks_size() : TotalThreads(cluster);
  int64_t before = 0;
  const auto boundary = [&] { return static_cast<int>(CeilDivide(micro_batches * before, total)); };
  for (const int threads : cluster.threads()) {
    const int lanes = OnGpus(cluster) ? kGpuLanes : threads;
    pb::Plan::Share& share = *plan.add_shares();
    share.set_first(boundary());
    before += lanes;
    share.set_count(boundary() - share.first());
    share.set_lanes(std::min(lanes, share.count()));
  }
}

pb::Plan MakePlan(Graph step, int micro_batches, const pb::Cluster& cluster,
                  const PlacementRules& rules) {
  PlaceOps(step, rules);
  pb::Plan plan = PlanMemory(step);
  ShareOut(cluster, micro_batches, plan);
  return plan;
}

int DefaultMicroBatch(const Graph& model, int batch, bool on_gpu) {
  // Each micro-batch pays for one pass over the weights' gradients. Small ones leave more work to
  // share out and stay in cache, so take the smallest whose own work outweighs that pass.
  constexpr int64_t kUsesOfEachWeight = 640, kBatchNormValues = 16, kLargest = 64;
  const LayerSummary total = Total(Layers(model));
  const int64_t for_speed = CeilDivide(kUsesOfEachWeight * total.trainable_parameters,
                                       std::max<int64_t>(1, total.multiply_adds));
  const int64_t for_statistics =
      total.batch_norm_values == 0 ? 1 : CeilDivide(kBatchNormValues, total.batch_norm_values);
  // A GPU also needs kernels that are long beside their launches.
  constexpr int64_t kGpuMultiplyAdds = 10'000'000'000, kGpuLargest = 256;
  const int64_t for_gpu =
      on_gpu ? std::min(kGpuLargest,
                        CeilDivide(kGpuMultiplyAdds, std::max<int64_t>(1, total.multiply_adds)))
             : 1;
  // Past the cache, passes over activations cost more than that one saves.
  constexpr int64_t kCachedValues = 3 << 20, kFewestSamples = 4;
  int64_t widest = 1;
  for (const Node& node : model.nodes())
    widest = std::max(widest, model.type(node.outputs[0]).elements());
  const int64_t for_cache = std::max(kFewestSamples, kCachedValues / widest);
  const int64_t least =
      std::max({std::min({for_speed, for_cache, kLargest}), for_statistics, for_gpu});
  int size = static_cast<int>(std::min<int64_t>(least, batch));
  while (batch % size != 0) ++size;
  return size;
}

std::string IdleWarning(const pb::Cluster& cluster, int batch, int micro_batch) {
  const int count = batch / micro_batch,
            threads = OnGpus(cluster) ? cluster.ranks_size() : TotalThreads(cluster);
  if (count >= threads) return "";
  const bool ranks_idle = count < cluster.ranks_size();
  const int wanted = ranks_idle ? cluster.ranks_size() : threads;
  int size = std::max(1, batch / wanted);
  while (batch % size != 0) --size;
  const std::string cure = batch < wanted ? absl::StrFormat("A train.batch of at least %d", wanted)
                                          : absl::StrFormat("A train.micro_batch of %d", size);
  return absl::StrFormat("A step has %s of %d, which leaves %d of %s idle. %s would use them.",
                         Counted(count, "micro-batch"), micro_batch, wanted - count,
                         Counted(wanted, ranks_idle ? "rank" : "thread"), cure);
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
