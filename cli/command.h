// A command takes flags, and gives a report in two forms.
#pragma once

#include <optional>
#include <string>

#include "formats/json.h"
#include "orchestrator/job/load.h"
#include "orchestrator/workload.h"
#include "worker/comm/communicator.h"

namespace octavo {

struct Flags {
  std::string path;  // JOB, CHECKPOINT, DATA or RUN.
  std::string input, output, label, encoding, model;
  std::string target, normalize, run;
  int64_t tune = 0;
  JobChanges changes;
  std::optional<int64_t> stop_at_step;
  int threads = 0, ranks = 1, top = 1, samples = 64, window = 0;
  std::string device;    // Empty for the job's own.
  std::string launcher;  // Likewise.
  std::string assumed_gpu;
  std::vector<std::string> command, sweeps;
  bool overwrite = false, profile = false, dry_run = false, follow = false, json = false;
  bool print_passes = false, raw = false, stream = false, from_scratch = false;
};

struct Report {
  Json json;
  std::string text;
  int exit_code = 0;
};

// Every rank runs these.
absl::StatusOr<Report> TrainCommand(const Flags& flags, Communicator& communicator);
absl::StatusOr<Report> QuantizeCommand(const Flags& flags, Communicator& communicator);
absl::StatusOr<Report> EvalCommand(const Flags& flags, Communicator& communicator);
absl::StatusOr<Report> PredictCommand(const Flags& flags, Communicator& communicator);
absl::StatusOr<Report> DoctorCommand(const Flags& flags, Communicator& communicator);
// Only the leader runs these.
absl::StatusOr<Report> PlanCommand(const Flags& flags);
absl::StatusOr<Report> ExportCommand(const Flags& flags);
absl::StatusOr<Report> InspectCommand(const Flags& flags);
absl::StatusOr<Report> DebugCommand(const Flags& flags);
absl::StatusOr<Report> InitCommand(const Flags& flags);
absl::StatusOr<Report> SubmitCommand(const Flags& flags);
absl::StatusOr<Report> StatusCommand(const Flags& flags);
absl::StatusOr<Report> LogsCommand(const Flags& flags);
absl::StatusOr<Report> WaitCommand(const Flags& flags);
absl::StatusOr<Report> CancelCommand(const Flags& flags);

// These are for launchers, and --help leaves them out.
absl::StatusOr<Report> SuperviseCommand(const Flags& flags);
absl::StatusOr<Report> CountGpusCommand(const Flags& flags);

// A model's layers and parameters.
Report DescribeModel(const Workload& workload);

}  // namespace octavo
