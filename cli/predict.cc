#include "base/text.h"
#include "cli/command.h"
#include "orchestrator/inference.h"

namespace octavo {

absl::StatusOr<Report> PredictCommand(const Flags& flags, World& world) {
  ASSIGN_OR_RETURN(
      const pb::Score score,
      RunInference({flags.path, flags.changes, flags.input, flags.output, flags.threads}, world));
  return Report{{{"samples", score.samples()}, {"output", flags.output}},
                absl::StrFormat("Wrote the outputs for %s to %s.\n",
                                Counted(score.samples(), "sample"), flags.output)};
}

}  // namespace octavo
