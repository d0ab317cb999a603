#include "orchestrator/launch/submit.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "cli/command.h"
#include "kernels/gpu_survey.h"
#include "orchestrator/launch/supervisor.h"
#include "orchestrator/launch/sweep.h"

namespace octavo {
namespace {

Json SubmissionJson(const Submitted& result, bool dry_run) {
  const std::string& id = result.submission.id();
  return {{"run", result.folder.string()},
          {"submitted", !dry_run && !result.finished && !result.active},
          {"id", id.empty() ? Json() : Json(id)},
          {"script", result.description}};
}

Report SweepReport(const Sweep& sweep, bool dry_run) {
  Report report = {{{"sweep", sweep.folder.string()}, {"runs", Json::array()}}};
  std::vector<std::vector<std::string>> rows;
  for (const Submitted& trial : sweep.trials) {
    report.json["runs"].push_back(SubmissionJson(trial, dry_run));
    report.text += absl::StrCat("# ", trial.folder.filename().string(), "\n", trial.description);
    rows.push_back({trial.folder.filename(), trial.finished ? "finished already"
                                             : trial.active ? "queued or running already"
                                                            : "submitted"});
  }
  if (!dry_run)
    report.text =
        Table(rows) + "To compare them: octavo status " + ShellQuoted(sweep.folder) + "\n";
  return report;
}

}  // namespace

absl::StatusOr<Report> SubmitCommand(const Flags& flags) {
  TrainRequest request = {flags.path, flags.changes, flags.output, flags.overwrite};
  if (!flags.launcher.empty())
    request.changes.assignments.push_back("launch.launcher=" + flags.launcher);
  if (flags.threads > 0)
    request.changes.assignments.push_back(absl::StrCat("launch.threads=", flags.threads));
  if (!flags.sweeps.empty()) {
    ASSIGN_OR_RETURN(const Sweep sweep, SubmitSweep(request, flags.sweeps, flags.dry_run));
    return SweepReport(sweep, flags.dry_run);
  }
  ASSIGN_OR_RETURN(const Submitted result, Submit(request, flags.dry_run));
  const std::string run = ShellQuoted(result.folder), &id = result.submission.id();
  const Json json = SubmissionJson(result, flags.dry_run);
  if (flags.dry_run) return Report{json, result.description};
  if (result.finished)
    return Report{json, "The job has finished already, in " + run +
                            ". To train it afresh, add --overwrite.\n"};
  return Report{json, absl::StrCat("Submitted", id.empty() ? "" : " as " + id,
                                   ". To follow it: octavo logs -f ", run, "\n")};
}

absl::StatusOr<Report> SuperviseCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(const int exit, Supervise(flags.path, flags.command));
  return Report{.exit_code = exit};
}

absl::StatusOr<Report> CountGpusCommand(const Flags& /*flags*/) {
  return Report{.text = absl::StrCat(SurveyGpus().gpus.size(), "\n")};
}

}  // namespace octavo
