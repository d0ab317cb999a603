#include "orchestrator/launch/hosts.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/tensor.h"
#include "base/text.h"
#include "orchestrator/run/run_folder.h"
#include "worker/comm/communicator.h"

namespace octavo {
namespace {

// Those of this process that libraries need.
std::set<std::string> LibraryVariables() {
  std::set<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (name == "PATH" || name == "LD_LIBRARY_PATH" || name.starts_with("NCCL_") ||
        name.starts_with("ONEDNN_"))
      names.insert(name);
  }
  return names;
}

// Open MPI gives ranks on other hosts only the variables that it is told to.
std::set<std::string> VariablesToPass(const pb::Launch& launch) {
  std::set<std::string> names = {kSupervisedVariable};
  for (const pb::Launch::Entry& entry : launch.env()) names.insert(entry.key());
  if (launch.launcher() != pb::Launch::KUBERNETES) names.merge(LibraryVariables());
  return names;
}

}  // namespace

std::optional<Host> ParseHost(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  Host host = {parts.first};
  const bool counted = parts.first == text || (absl::SimpleAtoi(parts.second, &host.ranks) &&
                                               host.ranks > 0 && host.ranks <= UINT16_MAX);
  return counted && IsWord(host.name, "-_.@") ? std::optional(host) : std::nullopt;
}

std::vector<Host> HostsOf(const pb::Launch& launch) {
  std::vector<Host> hosts;
  int left = launch.ranks();
  for (const std::string& text : launch.hosts())
    left -= hosts.emplace_back(ParseHost(text).value_or(Host())).ranks;
  if (!launch.has_ranks()) return hosts;
  int64_t open = std::ranges::count(hosts, 0, &Host::ranks);
  for (Host& host : hosts) {
    if (host.ranks == 0 && left > 0)
      left -= host.ranks = static_cast<int>(CeilDivide(left, open--));
  }
  std::erase_if(hosts, [](const Host& host) { return host.ranks == 0; });
  return hosts;
}

Words Mpirun(const pb::Launch& launch, int ranks, const std::vector<Host>& hosts) {
  const bool open_mpi = absl::StrContains(Communicator::Library(), "Open MPI"),
             in_pods = launch.launcher() == pb::Launch::KUBERNETES;
  Words words = {"mpirun"};
  std::vector<std::string> list;
  for (const Host& host : hosts) {
    ranks += std::max(host.ranks, 1);
    list.push_back(absl::StrCat(host.name, ":", std::max(host.ranks, 1)));
  }
  if (ranks > 0) words.insert(words.end(), {"-np", absl::StrCat(ranks)});
  if (!hosts.empty())
    words.insert(words.end(), {open_mpi ? "--host" : "-hosts", absl::StrJoin(list, ",")});
  if (in_pods) words.insert(words.end(), {"--hostfile", "/etc/mpi/hostfile"});
  if (!open_mpi && !in_pods) return words;
  words.insert(words.end(), {"--bind-to", "none", "--oversubscribe"});
  if (in_pods || geteuid() == 0) words.emplace_back("--allow-run-as-root");
  for (const std::string& name : VariablesToPass(launch)) words.insert(words.end(), {"-x", name});
  return words;
}

Words WithVariablesOfThisProcess(Words command) {
  if (std::ranges::count(command, "-x") == 0) return command;
  for (const std::string& name : LibraryVariables()) {
    if (std::ranges::count(command, name) == 0)
      command.insert(std::ranges::find(command, "-x"), {"-x", name});
  }
  return command;
}

Words TrainingCommand(const pb::JobSpec& job, Words mpirun, const Path& program) {
  mpirun.insert(mpirun.end(), {program, "train", job.output()});
  if (job.launch().has_threads())
    mpirun.insert(mpirun.end(), {"--threads", absl::StrCat(job.launch().threads())});
  return mpirun;
}

}  // namespace octavo
