#include "orchestrator/launch/lease.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/hash.h"
#include "base/process.h"
#include "base/text.h"
#include "kernels/gpu_survey.h"
#include "placement/cluster.h"
#include "placement/this_rank.h"

namespace octavo {
namespace {

// All leases are locks on the bytes of one empty file. Cores have their numbers, and GPUs a hash. A
// job that waits holds a byte of its kind's queue, at the time that it came.
constexpr int64_t kFirstGpu = int64_t{1} << 32, kCoreQueue = int64_t{1} << 60,
                  kGpuQueue = int64_t{2} << 60;

// A lock lasts as long as the file is open, and shuts out every other opening.
bool TryLockBytes(int descriptor, int64_t first, int64_t count) {
  const struct flock lock = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
  return fcntl(descriptor, F_OFD_SETLK, &lock) == 0;
}

bool AreBytesLocked(int descriptor, int64_t first, int64_t count) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
  return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

absl::StatusOr<int> OpenLeases() {
  constexpr mode_t kEveryone = 0666;
  const char* given = std::getenv("OCTAVO_LEASES");
  const char* path = given != nullptr ? given : "/tmp/octavo-leases";
  // In a shared folder, O_CREAT alone is refused on another user's file.
  int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, kEveryone);
  if (file >= 0) fchmod(file, kEveryone);
  if (file < 0) file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (file >= 0) return file;
  return NotRetryable(
      "Cannot open %s: %s. Make it writable for all, or name another file in OCTAVO_LEASES.", path,
      std::generic_category().message(errno));
}

int64_t ByteOf(const Demand& demand, size_t i) {
  return demand.gpus.empty() ? demand.cores[i]
                             : kFirstGpu + static_cast<int64_t>(Hash(demand.gpus[i].uuid) >> 8);
}

// Its index counts only the GPUs that this process sees.
std::string NameForCuda(const Gpu& gpu) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return std::to_string(gpu.index);
  return std::vector<std::string>(absl::StrSplit(visible, ',')).at(gpu.index);
}

void Confine(const Demand& demand, const std::vector<size_t>& taken) {
  std::vector<std::string> gpus;
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (const size_t i : taken) {
    if (demand.gpus.empty()) {
      CPU_SET(demand.cores[i], &cores);
    } else {
      gpus.push_back(NameForCuda(demand.gpus[i]));
    }
  }
  // A job on cores must not find a GPU that it has not leased.
  setenv("CUDA_VISIBLE_DEVICES", absl::StrJoin(gpus, ",").c_str(), /*replace=*/1);
  if (gpus.empty()) sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace

Demand DemandOf(const pb::JobSpec& job) {
  const pb::Launch& launch = job.launch();
  Demand demand;
  if (job.placement().device() != pb::Placement::CPU) demand.gpus = SurveyGpus().gpus;
  const pb::RankReport here = ReportThisRank(0);
  demand.cores = {here.cores().begin(), here.cores().end()};
  const auto gpus = static_cast<int>(demand.gpus.size());
  demand.ranks = launch.has_ranks() ? launch.ranks() : std::max(gpus, 1);
  demand.count = gpus > 0
                     ? std::min(gpus, demand.ranks)
                     : std::min(here.cores_size(),
                                launch.has_threads() ? demand.ranks * launch.threads() : INT32_MAX);
  return demand;
}

absl::StatusOr<bool> Lease(const Demand& demand,
                           const std::function<bool(const std::string&)>& go_on) {
  ASSIGN_OR_RETURN(const int file, OpenLeases());
  const bool gpus = !demand.gpus.empty();
  const size_t all = gpus ? demand.gpus.size() : demand.cores.size();
  const int64_t queue = gpus ? kGpuQueue : kCoreQueue;
  int64_t ticket = absl::ToUnixMicros(absl::Now());
  while (!TryLockBytes(file, queue + ticket, 1)) {
    if (errno != EAGAIN && errno != EACCES)
      return NotRetryable(
          "Cannot lock the file of leases. Name one on a local disk in OCTAVO_LEASES.");
    ++ticket;
  }
  // The devices are held through a second opening, so that closing the first leaves the queue.
  const absl::Cleanup leave_queue = [file] { close(file); };
  for (;; SleepFor(0.1)) {
    ASSIGN_OR_RETURN(const int held, OpenLeases());
    const bool behind = AreBytesLocked(file, queue, ticket);
    std::vector<size_t> taken;
    for (size_t i = 0; !behind && i < all && std::ssize(taken) < demand.count; ++i) {
      if (TryLockBytes(held, ByteOf(demand, i), 1)) taken.push_back(i);
    }
    if (std::ssize(taken) == demand.count) {
      Confine(demand, taken);
      return true;
    }
    close(held);
    const std::string wanted = "Waiting for " + Counted(demand.count, gpus ? "GPU" : "core");
    if (!go_on(behind ? wanted + ", behind an earlier job."
                      : absl::StrFormat("%s: other jobs hold %d of the %d here.", wanted,
                                        all - taken.size(), all)))
      return false;
  }
}

}  // namespace octavo
