#pragma once

#include <string>

#include "formats/events.h"
#include "formats/json.h"
#include "orchestrator/run/run_folder.h"
#include "training/reporting/recorder.h"

namespace octavo {

// metrics.jsonl, and the same for TensorBoard.
class MetricsLog {
 public:
  // Drops the lines from after `progress`, and writes the events anew from the others and from the
  // earlier events.
  static absl::StatusOr<MetricsLog> Open(const RunFolder& folder, const pb::Progress& progress);

  // Returns its line.
  Json Add(const StepRecord& record);
  // Writes what has been added.
  absl::Status Flush();

 private:
  explicit MetricsLog(const RunFolder& folder)
      : folder_(&folder), events_name_(folder.NewEventsFile().filename()) {}

  Path events() const { return folder_->path() / events_name_; }
  void Add(const Json& line, Scalars scalars);

  const RunFolder* folder_;
  Path events_name_;
  std::string lines_, events_;
};

}  // namespace octavo
