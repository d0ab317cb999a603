// A detached supervisor on this machine.
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "orchestrator/launch/hosts.h"
#include "orchestrator/launch/launcher.h"
#include "orchestrator/launch/lease.h"

namespace octavo {
namespace {

class Local final : public Launcher {
 public:
  absl::StatusOr<std::string> Describe(const pb::JobSpec& job) const override {
    const std::vector<Host> hosts = HostsOf(job.launch());
    const bool open = std::ranges::count(hosts, 0, &Host::ranks) > 0;
    const std::string command = ShellCommand(
        TrainingCommand(job, Mpirun(job.launch(), hosts.empty() ? DemandOf(job).ranks : 0, hosts)));
    return SupervisorScript(job, {}) + "# The supervisor runs this" +
           (open ? ", with a rank for each GPU on hosts that have several" : "") + ":\n# " +
           absl::StrReplaceAll(command, {{"\n", "\n# "}}) + "\n";
  }

  // The supervisor inherits its lock as its standard input, so there is no moment without one.
  absl::Status Start(const pb::JobSpec& job, const RunFolder& folder, const FileLock& lock,
                     pb::Submission& /*submission*/) const override {
    return StartDetached({"bash", "-c", SupervisorScript(job, {})}, lock.descriptor(),
                         folder.launch_log());
  }

  absl::StatusOr<Presence> Find(const pb::Submission& /*submission*/,
                                const RunFolder& folder) const override {
    if (!FileLock::IsHeld(folder.supervisor_lock())) return Presence{Presence::kGone};
    const std::optional<pb::Supervision> supervision =
        ReadState<pb::Supervision>(folder.supervision());
    if (!supervision) return Presence{Presence::kQueued, "It is being set up."};
    return Presence{supervision->launched() ? Presence::kRunning : Presence::kQueued};
  }
};

}  // namespace

const Launcher& LocalLauncher() {
  static const Local kLocal;
  return kLocal;
}

}  // namespace octavo
