#include "base/text.h"
#include "cli/command.h"
#include "formats/class_scores.h"
#include "formats/scores.h"
#include "orchestrator/inference.h"

namespace octavo {

absl::StatusOr<Report> EvalCommand(const Flags& flags, Communicator& communicator) {
  ASSIGN_OR_RETURN(const pb::Score score, RunInference({flags.path, flags.changes, "", flags.output,
                                                        flags.threads, flags.top},
                                                       communicator));
  Report report = {ToJson(score), Counted(score.samples(), "sample") + ": " + ScoreText(score) +
                                      "\n" + ClassScoresText(score)};
  report.json.update(ClassScoresJson(score));
  return report;
}

}  // namespace octavo
