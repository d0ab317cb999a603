#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"
#include "orchestrator/run/run_folder.h"

namespace octavo {

struct RunStatus {
  bool active() const { return state == "queued" || state == "running"; }

  Path folder;
  std::string state;   // Or "stopped", "finished", "failed" or "cancelled".
  std::string detail;  // What it waits for, or why it failed.
  int exit = 0, restarts = 0;
  bool orphaned = false;  // Its supervisor is gone, and its ranks are not yet.
  pb::Pulse pulse;
  std::optional<pb::Submission> submission;
  // Empty outside a sweep. The job is as its file now has it.
  pb::Trial trial;
  Json job = Json::object();
};

bool IsRunFolder(const Path& path);

// The run folders in a folder, and the trials of the sweeps in it, by name.
std::vector<Path> RunsIn(const Path& folder);

// Goes by locks and by the scheduler, which are true after any crash, and only then by files.
absl::StatusOr<RunStatus> StatusOf(const Path& run);

Json ToJson(const RunStatus& status);

}  // namespace octavo
