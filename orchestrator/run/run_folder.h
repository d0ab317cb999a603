// The files of a run. Of the ranks, only the leader touches them.
#pragma once

#include <google/protobuf/util/json_util.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "proto/run.pb.h"

namespace octavo {

// Set for the ranks that a supervisor starts.
inline constexpr char kSupervisedVariable[] = "OCTAVO_SUPERVISED";

struct FoundCheckpoint {
  Path path;
  Checkpoint checkpoint;
};

inline int StagesBegun(const pb::Progress& progress) {
  return progress.finished_size() + (progress.has_current() ? 1 : 0);
}

// Whether `a` is further into its job than `b`.
bool IsFurther(const pb::Progress& a, const pb::Progress& b);

class RunFolder {
 public:
  // `extension` is that of the model that a run will write.
  explicit RunFolder(Path path, std::string extension = ".tflite")
      : path_(std::move(path)), extension_(std::move(extension)) {}

  Path path() const { return held_ ? held_->Find() : path_; }
  Path job() const { return path() / "job.yaml"; }
  Path metrics() const { return path() / "metrics.jsonl"; }
  Path log() const { return path() / "train.log"; }
  Path summary() const { return path() / "summary.json"; }
  Path report() const { return path() / "report.html"; }
  Path model() const { return path() / ("model" + extension_); }
  // That of an earlier run, which may have had another target.
  Path EarlierModel() const;
  Path final_checkpoint() const { return path() / kFinal; }
  // What the launcher, the supervisor and the ranks print.
  Path launch_log() const { return path() / "launch.log"; }
  // The state of a run: see proto/run.proto.
  Path submission() const { return state() / "submission.json"; }
  Path supervision() const { return state() / "supervision.json"; }
  Path supervisor_lock() const { return state() / "supervisor.lock"; }
  Path trial() const { return state() / "trial.json"; }
  Path pulse() const { return state() / "pulse.json"; }
  // Empty if the file is missing or damaged.
  pb::Pulse ReadPulse() const;
  pb::Supervision ReadSupervision() const;
  Path cancel_request() const { return state() / "cancelled"; }
  Path state() const { return path() / ".octavo"; }
  Path StepCheckpoint(int64_t step) const;
  Path StageCheckpoint(int stage) const;
  Path NewEventsFile() const;
  std::vector<Path> EventsFiles() const;

  // The intact checkpoint that is furthest into the job, after a warning for each damaged one that
  // may have been further. None if there are no checkpoints; an error if none is intact.
  absl::StatusOr<std::optional<FoundCheckpoint>> Newest() const;

  // From now on, this object follows the folder if it is moved, and never takes another of its name
  // for it.
  absl::Status Hold();
  bool WasRemoved() const { return held_ && held_->WasRemoved(); }
  bool WasMovedOrRemoved() const { return path() != path_; }

  // Makes the folder if need be, holds it, and keeps other runs out for as long as this object
  // lives. Refuses a folder in which a run would replace files that are not a run's.
  absl::Status Claim();
  // Whether a run has ever claimed it.
  bool WasClaimed() const { return Exists(path() / kLock); }

  // Whether a process has claimed it now.
  bool IsInUse() const { return FileLock::IsHeld(path() / kLock); }
  // Why the run has failed, for when there is no space for its summary. Clear reserves its room.
  absl::Status WriteFailureNote(std::string note) const;
  std::string ReadFailureNote() const;
  // Of the step checkpoints.
  int64_t StepBytes() const;

  // Removes what a start makes stale, or with `everything` all of the run's files. Those in
  // `inputs` stay.
  absl::Status Clear(bool everything, const std::vector<Path>& inputs) const;
  absl::Status WriteJob(const pb::JobSpec& job) const;
  // Also gives it a second name among the other checkpoints, where the file system allows.
  absl::Status WriteFinal(Checkpoint checkpoint) const;
  // Removes all but the newest `keep` step checkpoints up to `step`.
  absl::Status PruneSteps(int64_t step, int keep) const;

 private:
  static constexpr char kFinal[] = "final.safetensors", kLock[] = ".octavo-lock";

  Path checkpoints() const { return path() / "checkpoints"; }
  Path failure_note() const { return state() / "failure"; }
  std::vector<Path> Checkpoints() const;
  std::vector<Path> Results() const;

  Path path_;
  std::string extension_;
  std::optional<HeldFolder> held_;
  std::unique_ptr<FileLock> lock_;
};

// Whether the trials of a sweep lie directly in the folder.
bool HoldsSweep(const Path& folder);

// A message of proto/run.proto. One that is missing or damaged is none.
absl::Status WriteState(const Path& path, const google::protobuf::Message& message);
template <class Message>
std::optional<Message> ReadState(const Path& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, 1 << 20);
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  Message message;
  if (text.ok() && google::protobuf::util::JsonStringToMessage(*text, &message, options).ok())
    return message;
  return std::nullopt;
}

}  // namespace octavo
