#include "formats/export.h"

#include "base/text.h"
#include "cli/command.h"
#include "formats/description.h"
#include "formats/tflite/header.h"
#include "orchestrator/inputs.h"
#include "orchestrator/retarget.h"

namespace octavo {

absl::StatusOr<Report> ExportCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(const Workload workload, ReadCheckpointInput(flags.path, flags.changes));
  RETURN_IF_ERROR(CheckIsFinished(flags.path, workload));
  RETURN_IF_ERROR(CheckIsNoInput(flags.output, workload));
  RETURN_IF_ERROR(CheckTrainedFor(flags.output, workload));
  ASSIGN_OR_RETURN(ExportResult result, ExportModel(workload.checkpoint, flags.output));
  const bool is_alone = NamesHeader(flags.output);
  if (is_alone && !workload.target().is_micro()) {
    ASSIGN_OR_RETURN(const Target micro, FindTarget("micro"));
    result.notes.push_back(
        absl::StrFormat("It is for the target %s. TFLite Micro rounds otherwise, and lacks some of "
                        "its operators. For that: %s",
                        workload.target().name,
                        RetargetCommand(micro, workload.checkpoint, workload.job.PlaceOf(""))));
  }
  const std::string description = DescriptionPath(flags.output);
  return Report{{{"output", flags.output},
                 {"description", is_alone ? Json() : Json(description)},
                 {"bytes", result.bytes},
                 {"notes", result.notes}},
                absl::StrFormat("Wrote %s (%s)%s.\n%s", flags.output, ByteSize(result.bytes),
                                is_alone ? "" : " and " + description, AsLines(result.notes))};
}

}  // namespace octavo
