#include "base/text.h"
#include "cli/command.h"
#include "formats/json.h"
#include "formats/scores.h"
#include "orchestrator/inference.h"

namespace octavo {

absl::StatusOr<Report> EvalCommand(const Flags& flags, World& world) {
  ASSIGN_OR_RETURN(
      const pb::Score score,
      RunInference({flags.path, flags.changes, "", flags.output, flags.threads, flags.top}, world));
  return Report{ToJson(score), Counted(score.samples(), "sample") + ": " + ScoreText(score) + "\n"};
}

}  // namespace octavo
