#include "orchestrator/launch/submit.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "cli/command.h"
#include "kernels/gpu_survey.h"
#include "orchestrator/launch/supervisor.h"

namespace octavo {

absl::StatusOr<Report> SubmitCommand(const Flags& flags) {
  TrainRequest request = {flags.path, flags.changes, flags.output, flags.overwrite};
  if (!flags.launcher.empty())
    request.changes.assignments.push_back("launch.launcher=" + flags.launcher);
  if (flags.threads > 0)
    request.changes.assignments.push_back(absl::StrCat("launch.threads=", flags.threads));
  ASSIGN_OR_RETURN(const Submitted result, Submit(request, flags.dry_run));
  const std::string run = ShellQuoted(result.folder), &id = result.submission.id();
  const Json json = {{"run", result.folder.string()},
                     {"submitted", !flags.dry_run && !result.finished},
                     {"id", id.empty() ? Json() : Json(id)},
                     {"script", result.description}};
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
