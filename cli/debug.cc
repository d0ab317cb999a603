#include "orchestrator/debug.h"

#include "cli/command.h"
#include "diagnostics/report.h"

namespace octavo {

absl::StatusOr<Report> DebugCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(const Diagnosis diagnosis,
                   Debug({flags.path, flags.changes, flags.output, flags.threads, flags.samples}));
  return Report{
      ToJson(diagnosis),
      DiagnosisText(diagnosis) + (flags.output.empty() ? "" : "\nWrote " + flags.output + ".\n")};
}

}  // namespace octavo
