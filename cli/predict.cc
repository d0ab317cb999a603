#include "base/text.h"
#include "cli/command.h"
#include "orchestrator/inference.h"

namespace octavo {

absl::StatusOr<Report> PredictCommand(const Flags& flags, Communicator& communicator) {
  ASSIGN_OR_RETURN(const pb::Score score,
                   RunInference({flags.path, flags.changes, flags.input, flags.output,
                                 flags.threads, flags.top, flags.raw},
                                communicator));
  const int64_t rows = score.samples() + score.skipped();
  const std::string skipped =
      score.skipped() > 0 ? ", " + WithCommas(score.skipped()) + " of them skipped," : "";
  return Report{{{"samples", rows}, {"skipped", score.skipped()}, {"output", flags.output}},
                absl::StrFormat("Wrote the predictions for %s%s to %s.\n", Counted(rows, "sample"),
                                skipped, flags.output)};
}

}  // namespace octavo
