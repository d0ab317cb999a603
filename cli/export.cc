#include "formats/export.h"

#include "base/text.h"
#include "cli/command.h"
#include "orchestrator/inputs.h"

namespace octavo {

absl::StatusOr<Report> ExportCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(const Workload workload, ReadCheckpointInput(flags.path, flags.changes));
  ASSIGN_OR_RETURN(const int64_t bytes, ExportModel(workload.checkpoint, flags.output));
  const std::string description = DescriptionPath(flags.output);
  return Report{
      {{"output", flags.output}, {"description", description}, {"bytes", bytes}},
      absl::StrFormat("Wrote %s (%s) and %s.\n", flags.output, ByteSize(bytes), description)};
}

}  // namespace octavo
