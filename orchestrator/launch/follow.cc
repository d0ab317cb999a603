#include "orchestrator/launch/follow.h"

#include <fstream>

#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "orchestrator/launch/launcher.h"

namespace octavo {
namespace {

constexpr double kDefaultTimeout = 600;

// Asks for the status until `done`. A scheduler gets fewer questions, and may fail to answer a
// while.
absl::StatusOr<RunStatus> Poll(const Path& run, const std::function<bool(const RunStatus&)>& done) {
  ASSIGN_OR_RETURN(RunStatus status, StatusOf(run));
  const Stopwatch began;
  for (Stopwatch answered; !done(status);) {
    const bool scheduled = status.submission && status.submission->launcher() != pb::Launch::LOCAL;
    SleepFor(scheduled ? std::clamp(began.Seconds() / 10, 0.5, 15.0) : 0.1);
    absl::StatusOr<RunStatus> now = StatusOf(run);
    if (!IsRunFolder(run))
      return NotRetryable("%s was moved or removed while its run was active.", run.string());
    if (absl::IsUnavailable(now.status()) && answered.Seconds() < kDefaultTimeout) continue;
    ASSIGN_OR_RETURN(status, std::move(now));
    answered = {};
  }
  return status;
}

}  // namespace

absl::StatusOr<RunStatus> WaitFor(const Path& run) {
  return Poll(run, [](const RunStatus& status) { return !status.active(); });
}

absl::StatusOr<RunStatus> Cancel(const Path& run) {
  ASSIGN_OR_RETURN(const RunStatus before, StatusOf(run));
  if (!before.active()) return before;
  const RunFolder folder(run);
  RETURN_IF_ERROR(WriteFile(folder.cancel_request(), ""));
  const pb::Submission submission = before.submission.value_or(pb::Submission());
  const Launcher& launcher = LauncherOf(submission.launcher());
  if (before.state == "running") RETURN_IF_ERROR(launcher.Interrupt(submission));
  // By then a hung run has been ended by its own deadlines.
  const double patience =
      (submission.has_timeout_seconds() ? submission.timeout_seconds() : kDefaultTimeout) + 30;
  Log("Waiting for %s to stop, for %s at most.", run.string(), Duration(patience));
  Stopwatch waited;
  const auto has_stopped = [&](const RunStatus& status) {
    return status.state != "running" || waited.Seconds() > patience ||
           folder.ReadSupervision().has_exit();
  };
  RETURN_IF_ERROR(Poll(run, has_stopped).status());
  RETURN_IF_ERROR(launcher.Remove(submission));
  waited = {};
  ASSIGN_OR_RETURN(const RunStatus after, Poll(run, [&](const RunStatus& status) {
                     return !status.active() || waited.Seconds() > patience;
                   }));
  if (!after.active()) return after;
  return absl::UnavailableError(absl::StrFormat(
      "%s has not stopped yet. It will at its next step; see octavo logs.", run.string()));
}

absl::Status CancelAll(const std::vector<Path>& runs) {
  absl::Status outcome;
  for (const Path& run : runs) {
    if (StatusOf(run).value_or(RunStatus()).active())
      outcome.Update(WriteFile(RunFolder(run).cancel_request(), ""));
  }
  for (const Path& run : runs) outcome.Update(Cancel(run).status());
  return outcome;
}

absl::Status ShowLog(const Path& run, bool follow,
                     const std::function<bool(std::string_view)>& print) {
  const RunFolder folder(run);
  std::streamoff shown = 0;
  return Poll(run,
              [&](const RunStatus& status) {
                // A pod's own output goes to the cluster, and all that matters of it to train.log.
                const bool launched_here =
                    status.submission && status.submission->launcher() != pb::Launch::KUBERNETES;
                std::ifstream file(launched_here ? folder.launch_log() : folder.log());
                file.seekg(shown);
                const std::string text(std::istreambuf_iterator<char>(file), {});
                shown += std::ssize(text);
                return !print(text) || !follow || !status.active();
              })
      .status();
}

}  // namespace octavo
