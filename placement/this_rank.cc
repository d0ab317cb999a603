#include "placement/this_rank.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/process.h"
#include "kernels/cpu/isa.h"

namespace octavo {
namespace {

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

}  // namespace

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
  // With AMX, oneDNN has faster instructions than those kernels.
  report.set_fuses(ThisCpu().avx512 && ThisCpu().vnni && !ThisCpu().amx);
  report.set_host_memory_bytes(UsableMemory());
  return report;
}

}  // namespace octavo
