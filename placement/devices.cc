#include "placement/devices.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "placement/cluster.h"
#include "placement/this_rank.h"

namespace octavo {
namespace {

using Ranks = std::vector<pb::RankReport>;

absl::StatusOr<pb::Cluster> OnCpus(const Ranks& ranks, const pb::Placement& placement) {
  pb::Cluster cluster = AssignThreads(ranks);
  const std::string& problem = ranks[0].gpu_problem();
  cluster.set_why_cpu(placement.device() == pb::Placement::CPU ? "placement.device is cpu"
                                                               : "there is no usable GPU");
  if (placement.device() == pb::Placement::GPU && !placement.soft()) {
    return BadInput("placement.device is gpu and placement.soft is false, but no GPU is usable. %s",
                    problem);
  }
  if (placement.device() == pb::Placement::GPU ||
      (placement.device() == pb::Placement::AUTO && ranks[0].has_driver())) {
    cluster.add_warnings("No GPU is usable, so the job runs on the CPU. " + problem);
  }
  return cluster;
}

// The GPUs that the ranks of each host see.
std::map<std::string, std::set<std::string>> GpusByHost(const Ranks& ranks) {
  std::map<std::string, std::set<std::string>> hosts;
  for (const pb::RankReport& rank : ranks) {
    for (const pb::Gpu& gpu : rank.gpus()) hosts[rank.host()].insert(gpu.uuid());
  }
  return hosts;
}

int64_t CountGpus(const Ranks& ranks) {
  int64_t count = 0;
  for (const auto& [host, gpus] : GpusByHost(ranks)) count += std::ssize(gpus);
  return count;
}

// Ranks that see fewest GPUs choose first, and take the one with the fewest ranks so far.
std::vector<pb::Gpu> Choose(const Ranks& ranks) {
  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int rank) { return ranks[rank].gpus_size(); });
  std::map<std::string, int> users;
  std::vector<pb::Gpu> chosen(ranks.size());
  for (const int rank : order) {
    const auto load = [&](const pb::Gpu& gpu) -> int& {
      return users[ranks[rank].host() + " " + gpu.uuid()];
    };
    chosen[rank] = *std::ranges::min_element(ranks[rank].gpus(), {}, load);
    ++load(chosen[rank]);
  }
  return chosen;
}

void AddWarnings(const Ranks& ranks, pb::Cluster& cluster) {
  std::map<std::string, std::set<std::string>> used, known_to_nccl;
  std::map<std::string, int64_t> ranks_on;
  std::set<std::string> troubles;
  for (int i = 0; i < std::ssize(ranks); ++i) {
    used[ranks[i].host()].insert(cluster.gpus(i).uuid());
    known_to_nccl[ranks[i].host()].insert(ranks[i].nccl_host() + " " + cluster.gpus(i).uuid());
    ++ranks_on[ranks[i].host()];
    if (!ranks[i].gpu_problem().empty())
      troubles.insert(ranks[i].host() + ": " + ranks[i].gpu_problem());
    const HostFacts host = {ranks[i].kernel_release(), ranks[i].shared_memory_bytes()};
    for (const std::string& warning : HostWarnings(host, ranks.size() > 1))
      troubles.insert(ranks[i].host() + ": " + warning);
  }
  for (const auto& [host, seen] : GpusByHost(ranks)) {
    const int64_t in_use = std::ssize(used[host]), all = std::ssize(seen);
    if (in_use < all) {
      cluster.add_warnings(absl::StrFormat(
          "%d of the %d GPUs of %s are idle. Start one rank for each: -np %d in all.", all - in_use,
          all, host, CountGpus(ranks)));
    }
    if (std::ssize(known_to_nccl[host]) < ranks_on[host]) {
      cluster.set_shares_gpus(true);
      cluster.add_warnings(
          absl::StrFormat("%d ranks share %s on %s, so gradients go through the host by MPI, not "
                          "by NCCL. One rank for each is faster: -np %d in all.",
                          ranks_on[host], Counted(in_use, "GPU"), host, CountGpus(ranks)));
    }
  }
  for (const std::string& trouble : troubles) cluster.add_warnings(trouble);
}

}  // namespace

void AddGpus(const GpuSurvey& survey, pb::RankReport& report) {
  for (const Gpu& gpu : survey.gpus) {
    pb::Gpu& added = *report.add_gpus();
    added.set_uuid(gpu.uuid);
    added.set_name(gpu.name);
    added.set_free_bytes(gpu.memory_bytes);
    added.set_capability(gpu.capability);
  }
  if (const char* id = std::getenv("NCCL_HOSTID")) report.set_nccl_host(id);
  report.set_has_driver(survey.has_driver);
  report.set_gpu_problem(survey.problem);
  const HostFacts host = ThisHost();
  report.set_kernel_release(host.kernel_release);
  report.set_shared_memory_bytes(host.shared_memory_bytes);
}

absl::StatusOr<pb::Cluster> AssignDevices(Ranks ranks, const pb::Placement& placement) {
  if (placement.device() == pb::Placement::CPU || CountGpus(ranks) == 0)
    return OnCpus(ranks, placement);
  const auto lacking = std::ranges::find(ranks, 0, &pb::RankReport::gpus_size);
  if (lacking != ranks.end()) {
    return BadInput(
        "Rank %d on %s has no usable GPU, and all ranks must use one kind of device. %s The other "
        "ranks see %s: start -np %d on their hosts, or use --device cpu.",
        lacking - ranks.begin(), lacking->host(), lacking->gpu_problem(),
        Counted(CountGpus(ranks), "GPU"), CountGpus(ranks));
  }
  constexpr int kFirstWithBf16 = 80;
  const std::vector<pb::Gpu> chosen = Choose(ranks);
  for (size_t i = 0; i < ranks.size(); ++i) {
    ranks[i].set_device(chosen[i].name());
    ranks[i].set_bf16(chosen[i].capability() >= kFirstWithBf16);
  }
  pb::Cluster cluster = AssignThreads(ranks);
  cluster.mutable_gpus()->Add(chosen.begin(), chosen.end());
  AddWarnings(ranks, cluster);
  return cluster;
}

const std::map<std::string, Gpu>& KnownGpus() {
  // The memory is a GiB less than the card's, for the driver and the libraries.
  const auto card = [](const char* name, int64_t gibibytes, int capability, double bandwidth,
                       double teraflops) {
    return Gpu{.name = name,
               .memory_bytes = (gibibytes - 1) << 30,
               .capability = capability,
               .gigabytes_per_second = bandwidth,
               .bf16_teraflops = teraflops};
  };
  static const std::map<std::string, Gpu> kCards = {
      {"a100", card("NVIDIA A100 40GB", 40, 80, 1555, 312)},
      {"h100", card("NVIDIA H100 80GB", 80, 90, 3350, 989)},
      {"rtx3090", card("NVIDIA RTX 3090", 24, 86, 936, 71)}};
  return kCards;
}

GpuSurvey AssumedGpus(const std::string& name, int ranks) {
  constexpr int kMostOnHost = 8;
  GpuSurvey survey = {.has_driver = true};
  for (int i = 0; i < std::min(ranks, kMostOnHost); ++i)
    survey.gpus.emplace_back(KnownGpus().at(name)).uuid = absl::StrCat(i);
  return survey;
}

absl::StatusOr<pb::Cluster> ImaginedCluster(int ranks, int threads, const GpuSurvey& survey,
                                            const pb::Placement& placement) {
  pb::RankReport here = ReportThisRank(threads);
  AddGpus(survey, here);
  // What is amiss with this host says nothing about one that is assumed.
  if (survey.library == nullptr) {
    here.clear_kernel_release();
    here.set_shared_memory_bytes(INT64_MAX);
  }
  for (int i = 0; survey.library != nullptr && i < here.gpus_size() && i < ranks; ++i) {
    RETURN_IF_ERROR(survey.library->NewBackend(survey.gpus[i]).status());
    ASSIGN_OR_RETURN(const int64_t free, survey.library->FreeBytes());
    here.mutable_gpus(i)->set_free_bytes(free);
  }
  const int on_each = here.gpus_size() > 0         ? here.gpus_size()
                      : ranks <= here.cores_size() ? ranks
                                                   : 1;
  std::vector<pb::RankReport> reports(ranks, here);
  for (int i = on_each; i < ranks; ++i) reports[i].set_host(absl::StrCat("host ", i / on_each));
  return AssignDevices(std::move(reports), placement);
}

}  // namespace octavo
