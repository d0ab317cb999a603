#include "orchestrator/init/init.h"

#include "base/text.h"
#include "cli/command.h"

namespace octavo {

absl::StatusOr<Report> InitCommand(const Flags& flags) {
  const std::string job = flags.output.empty() ? "job.yaml" : flags.output;
  ASSIGN_OR_RETURN(const InitResult result,
                   Init(flags.path, {flags.label, flags.encoding, flags.window}, job));
  const std::string text = "Found " + result.found + ".\n" + AsLines(result.notes);
  return Report{
      {{"output", job}, {"found", result.found}, {"notes", result.notes}},
      absl::StrFormat("%sWrote %s. Next: octavo train %s\n", text, job, ShellQuoted(job))};
}

}  // namespace octavo
