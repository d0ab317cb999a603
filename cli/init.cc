#include "orchestrator/init/init.h"

#include "base/text.h"
#include "cli/command.h"

namespace octavo {

namespace {

std::string Roughly(double seconds) {
  if (seconds < 45) return "less than a minute";
  return "about " + (seconds < 5400 ? Counted(std::llround(seconds / 60), "minute")
                                    : Counted(std::llround(seconds / 3600), "hour"));
}

}  // namespace

absl::StatusOr<Report> InitCommand(const Flags& flags) {
  const std::string job = flags.output.empty() ? "job.yaml" : flags.output;
  ASSIGN_OR_RETURN(const InitResult result,
                   Init({.data = flags.path,
                         .job = job,
                         .hints = {flags.label, flags.encoding, flags.window},
                         .model = flags.model,
                         .normalize = flags.normalize,
                         .from_scratch = flags.from_scratch}));
  std::string text = "Found " + result.found + ".\n" + AsLines(result.notes);
  if (!result.pretrained.empty()) text += "The job starts from " + result.pretrained + ".\n";
  if (result.seconds) text += "It will take " + Roughly(*result.seconds) + " on this machine.\n";
  return Report{
      {{"output", job},
       {"found", result.found},
       {"notes", result.notes},
       {"pretrained", result.pretrained.empty() ? Json() : Json(result.pretrained)},
       {"seconds", result.seconds ? Json(*result.seconds) : Json()}},
      absl::StrFormat("%sWrote %s. Next: octavo train %s\n", text, job, ShellQuoted(job))};
}

}  // namespace octavo
