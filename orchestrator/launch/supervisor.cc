#include "orchestrator/launch/supervisor.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "orchestrator/job/load.h"
#include "orchestrator/launch/attempt.h"
#include "orchestrator/launch/hosts.h"
#include "orchestrator/launch/lease.h"
#include "orchestrator/run/leader.h"

namespace octavo {
namespace {

std::atomic<int> last_signal = 0;

// Whether a restart would fail in the same way: after a bad job, divergence, or a missing program.
bool IsLasting(int exit) { return exit == 2 || exit == 3 || exit == 127; }

class Supervisor {
 public:
  Supervisor(const RunFolder& folder, Words command)
      : folder_(folder), command_(std::move(command)), state_(folder.ReadSupervision()) {}

  // A scheduler may start it again. That is no restart, and no second chance after a failure.
  int Run() {
    if (state_.has_exit() && state_.exit() != kStopped) return state_.exit();
    state_.clear_exit();
    constexpr int kMostIdleStops = 3;
    const int64_t step = Step();
    absl::StatusOr<int> exit = Attempts();
    state_.set_idle_stops(last_signal == SIGUSR1 && Step() == step ? state_.idle_stops() + 1 : 0);
    if (state_.idle_stops() > kMostIdleStops)
      exit = NotRetryable(
          "The job keeps meeting its time limit before it takes a step. Raise the limit.");
    if (!exit.ok()) Say(std::string(exit.status().message()));
    if (IsGone())
      Say("The run folder was moved or removed, so the job has stopped. Submit it again to "
          "resume.");
    state_.set_exit(exit.value_or(ExitCode(exit.status())));
    Record();
    return state_.exit();
  }

 private:
  bool IsGone() const { return folder_.WasMovedOrRemoved() || !Exists(folder_.job()); }
  bool ShouldStop() const {
    return last_signal != 0 || IsGone() || Exists(folder_.cancel_request());
  }

  // A full disk must not end the supervision.
  void Record() const { WriteState(folder_.supervision(), state_).IgnoreError(); }

  void Say(const std::string& detail) {
    if (detail == state_.detail()) return;
    if (!detail.empty()) LogLine(detail);
    state_.set_detail(detail);
    Record();
  }

  int64_t Step() const { return folder_.ReadPulse().step(); }

  absl::StatusOr<int> Attempts() {
    constexpr double kFirstDelay = 1, kLongestDelay = 60;
    ASSIGN_OR_RETURN(const Job job, LoadJob(folder_.job(), {}));
    job_ = job.spec;
    job_.set_output(folder_.path());
    ASSIGN_OR_RETURN(const bool leased, LeaseDevices());
    std::string loss;
    for (double delay = kFirstDelay / 2; leased && !ShouldStop();) {
      const int64_t step = Step();
      const AttemptResult result = Attempt();
      if (result.exit == 0 || result.exit == kStopped) return result.exit;
      if (Step() > step) loss = "It has lost the steps since its last checkpoint. " + result.cause;
      if (ShouldStop()) break;
      if (IsLasting(result.exit) || state_.restarts() >= job_.launch().max_restarts()) {
        Say(result.cause + (IsLasting(result.exit) ? "" : " There are no restarts left."));
        return result.exit == 2 || result.exit == 3 ? result.exit : 1;
      }
      delay = Step() > step ? kFirstDelay : std::min(2 * delay, kLongestDelay);
      state_.set_restarts(state_.restarts() + 1);
      Say(absl::StrFormat("%s Restart %d of %d comes in %s.",
                          absl::StripSuffix(result.cause, " Run again to resume."),
                          state_.restarts(), job_.launch().max_restarts(), Duration(delay)));
      for (const Stopwatch waited; !ShouldStop() && waited.Seconds() < delay;) SleepFor(0.05);
    }
    Say(loss);
    return kStopped;
  }

  // Returns false if it is asked to stop first.
  absl::StatusOr<bool> LeaseDevices() {
    if (!command_.empty()) return true;
    const std::vector<Host> hosts = HostsOf(job_.launch());
    const auto here = std::ranges::find_if(hosts, [](const Host& host) {
      return host.name == "localhost" || host.name == HostName();
    });
    if (!hosts.empty() && here == hosts.end()) return true;
    pb::JobSpec local = job_;
    if (here != hosts.end() && here->ranks > 0) local.mutable_launch()->set_ranks(here->ranks);
    const Demand demand = DemandOf(local);
    if (hosts.empty()) command_ = TrainingCommand(job_, Mpirun(job_.launch(), demand.ranks));
    return Lease(demand, [&](const std::string& reason) {
      Say(reason);
      return !ShouldStop();
    });
  }

  // Those that answer, each with its ranks. The question goes the way that the ranks will.
  std::vector<Host> LiveHosts() const {
    std::vector<Host> live;
    for (Host host : HostsOf(job_.launch())) {
      Words probe = Mpirun(job_.launch(), 0, {{host.name}});
      probe.insert(probe.end(), {ThisProgram(), "count-gpus"});
      const absl::StatusOr<std::string> answer =
          OutputOf(probe, "", std::clamp(job_.launch().timeout_seconds(), 5.0, 30.0));
      KillChildren();
      if (!answer.ok()) {
        Warn("The host %s is left out. %s", host.name,
             answer.status().message().substr(0, answer.status().message().find("\n---")));
        continue;
      }
      int gpus = 0;
      if (job_.placement().device() != pb::Placement::CPU)
        std::ignore = absl::SimpleAtoi(*answer, &gpus);
      if (host.ranks == 0) host.ranks = gpus;
      live.push_back(host);
    }
    return live;
  }

  AttemptResult Attempt() {
    // An earlier rank 0 on another host may still be on its way out.
    for (const Stopwatch waited; folder_.IsInUse() && !ShouldStop(); SleepFor(0.1)) {
      if (waited.Seconds() > job_.launch().timeout_seconds())
        return {1, "Another process still holds the run folder."};
    }
    state_.set_launched(true);
    state_.clear_detail();
    Record();
    Words command = command_;
    if (command.empty()) {
      const std::vector<Host> hosts = LiveHosts();
      if (hosts.empty())
        return {1,
                "None of launch.hosts answers. Each needs ssh without a password, and octavo at "
                "the same path."};
      command = TrainingCommand(job_, Mpirun(job_.launch(), 0, hosts));
    }
    Log("Starting: %s", ShellCommand(command));
    // Rank 0 sees a request to cancel by itself, even while it is starting.
    return RunAttempt(command, folder_, job_.launch().timeout_seconds(),
                      [&] { return last_signal != 0 || IsGone(); });
  }

  const RunFolder& folder_;
  Words command_;
  pb::Supervision state_;
  pb::JobSpec job_;
};

// A job may leave Slurm's queue after its folder has been removed, and made again by another run.
absl::Status CheckFolderIsOfJob(const RunFolder& folder, const std::string& slurm_job) {
  constexpr double kLongestSubmission = 60;
  for (const Stopwatch waited;
       FileLock::IsHeld(folder.supervisor_lock()) && waited.Seconds() < kLongestSubmission;)
    SleepFor(0.05);
  const std::optional<pb::Submission> submission = ReadState<pb::Submission>(folder.submission());
  if (submission && submission->id() == slurm_job) return absl::OkStatus();
  return NotRetryable("%s was not submitted as Slurm's job %s, so that job leaves it alone.",
                      folder.path().string(), slurm_job);
}

}  // namespace

absl::StatusOr<int> Supervise(const Path& run, const Words& command) {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1})
    std::signal(signal, [](int number) { last_signal = number; });
  ThisProgram();
  AdoptOrphans();
  setenv(kSupervisedVariable, "1", /*replace=*/1);
  RunFolder folder(run);
  RETURN_IF_ERROR(folder.Hold());
  const char* slurm_job = command.empty() ? nullptr : std::getenv("SLURM_JOB_ID");
  if (slurm_job != nullptr) RETURN_IF_ERROR(CheckFolderIsOfJob(folder, slurm_job));
  LogToFile(folder.log());
  const int exit = Supervisor(folder, WithVariablesOfThisProcess(command)).Run();
  if (exit == kStopped && last_signal == SIGUSR1 && slurm_job != nullptr &&
      !Exists(folder.cancel_request())) {
    Log("The time limit is near, so the job goes back into the queue.");
    RETURN_IF_ERROR(OutputOf({"scontrol", "requeue", slurm_job}).status());
  }
  return exit;
}

}  // namespace octavo
