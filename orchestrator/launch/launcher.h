#pragma once

#include <string>

#include "base/process.h"
#include "orchestrator/run/run_folder.h"

namespace octavo {

// What a launcher knows of a submission.
struct Presence {
  enum State { kQueued, kRunning, kGone } state;
  std::string detail;
};

// A way to start a supervisor, and to follow it.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // The script or the manifest that Start would hand over. An error begins with a job key.
  virtual absl::StatusOr<std::string> Describe(const pb::JobSpec& job) const = 0;
  // Whether the scheduler is asked for any.
  virtual bool AsksForGpus(const pb::JobSpec& /*job*/) const { return false; }
  // Asks whether that would be accepted, before anything in the run folder changes.
  virtual absl::Status Rehearse(const std::string& /*description*/) const {
    return absl::OkStatus();
  }
  // Fills in how it is to be found again. The caller holds the folder's supervisor lock.
  virtual absl::Status Start(const pb::JobSpec& job, const RunFolder& folder, const FileLock& lock,
                             pb::Submission& submission) const = 0;
  virtual absl::StatusOr<Presence> Find(const pb::Submission& submission,
                                        const RunFolder& folder) const = 0;

  // The parts of `cancel` that the request in the run folder does not cover: to ask it to stop, and
  // once it has, to give up its place.
  virtual absl::Status Interrupt(const pb::Submission& /*submission*/) const {
    return absl::OkStatus();
  }
  virtual absl::Status Remove(const pb::Submission& /*submission*/) const {
    return absl::OkStatus();
  }
};

const Launcher& LocalLauncher();
const Launcher& SlurmLauncher();
const Launcher& KubernetesLauncher();

inline const Launcher& LauncherOf(pb::Launch::Launcher kind) {
  return kind == pb::Launch::SLURM        ? SlurmLauncher()
         : kind == pb::Launch::KUBERNETES ? KubernetesLauncher()
                                          : LocalLauncher();
}

// Bash that sets the job's variables, runs its set-up and becomes its supervisor.
std::string SupervisorScript(const pb::JobSpec& job, const Words& command,
                             const Path& program = ThisProgram());

// The job's name in lower-case letters, digits and dashes.
std::string PlainName(const pb::JobSpec& job);

}  // namespace octavo
