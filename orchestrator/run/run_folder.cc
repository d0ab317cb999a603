#include "orchestrator/run/run_folder.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "formats/description.h"
#include "orchestrator/job/writer.h"

namespace octavo {
namespace {

constexpr char kJobHeading[] = "# Written by octavo: the job with its defaults filled in.\n";
constexpr int kFailureNoteBytes = 2000;
constexpr char kStepPattern[] = "step-+([0-9]).safetensors";

// Sorted by name.
std::vector<Path> Matching(const Path& folder, const std::string& pattern) {
  std::vector<Path> paths = EntriesOf(folder);
  std::erase_if(paths, [&](const Path& path) {
    return fnmatch(pattern.c_str(), path.filename().c_str(), FNM_EXTMATCH) != 0;
  });
  return paths;
}

void Append(std::vector<Path>& paths, const std::vector<Path>& more) {
  paths.insert(paths.end(), more.begin(), more.end());
}

absl::StatusOr<std::optional<FoundCheckpoint>> FurthestIntact(const std::vector<Path>& paths) {
  const auto skip_if_damaged = [](const absl::Status& status) {
    if (!absl::IsDataLoss(status)) return status;
    Warn("%s It is skipped.", status.message());
    return absl::OkStatus();
  };
  std::vector<std::pair<pb::Progress, Path>> candidates;
  for (const Path& path : paths) {
    const absl::StatusOr<pb::Manifest> manifest = ReadManifest(path);
    RETURN_IF_ERROR(skip_if_damaged(manifest.status()));
    if (manifest.ok()) candidates.emplace_back(manifest->progress(), path);
  }
  std::ranges::stable_sort(
      candidates, [](const auto& a, const auto& b) { return IsFurther(a.first, b.first); });
  for (const auto& [progress, path] : candidates) {
    absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(path);
    RETURN_IF_ERROR(skip_if_damaged(checkpoint.status()));
    if (checkpoint.ok()) return FoundCheckpoint{path, *std::move(checkpoint)};
  }
  return std::nullopt;
}

}  // namespace

bool IsFurther(const pb::Progress& a, const pb::Progress& b) {
  return std::tuple(a.step(), a.finished_size(), a.has_current()) >
         std::tuple(b.step(), b.finished_size(), b.has_current());
}

Path RunFolder::StepCheckpoint(int64_t step) const {
  return checkpoints() / absl::StrFormat("step-%08d.safetensors", step);
}

Path RunFolder::StageCheckpoint(int stage) const {
  return checkpoints() / absl::StrFormat("stage-%d.safetensors", stage);
}

Path RunFolder::NewEventsFile() const {
  return path() /
         absl::StrFormat("events.out.tfevents.%d.octavo", absl::ToUnixSeconds(absl::Now()));
}

std::vector<Path> RunFolder::EventsFiles() const {
  return Matching(path(), "events.out.tfevents.*.octavo");
}

Path RunFolder::EarlierModel() const {
  const std::string extension = DescribedExtension(DescriptionPath(model()));
  return extension.empty() ? model() : model().replace_extension(extension);
}

std::vector<Path> RunFolder::Checkpoints() const {
  std::vector<Path> paths = Matching(path(), kFinal);
  if (paths.empty()) paths = Matching(checkpoints(), kFinal);
  Append(paths, Matching(checkpoints(), "stage-+([0-9]).safetensors"));
  Append(paths, Matching(checkpoints(), kStepPattern));
  return paths;
}

// The files that say a run has ended.
std::vector<Path> RunFolder::Results() const {
  return {summary(),
          report(),
          model(),
          EarlierModel(),
          DescriptionPath(model()),
          final_checkpoint(),
          checkpoints() / kFinal};
}

absl::StatusOr<std::optional<FoundCheckpoint>> RunFolder::Newest() const {
  // A live run may prune a checkpoint between the listing and the reading. It has a newer one then.
  for (std::vector<Path> paths = Checkpoints(); !paths.empty();) {
    absl::StatusOr<std::optional<FoundCheckpoint>> found = FurthestIntact(paths);
    if (found.ok() && found->has_value()) return found;
    const std::vector<Path> before = std::exchange(paths, Checkpoints());
    if (paths != before) continue;
    RETURN_IF_ERROR(found.status());
    return BadInput(
        "Every checkpoint in %s is damaged. Restore one from a copy, or train afresh with "
        "--overwrite.",
        path().string());
  }
  return std::nullopt;
}

absl::Status RunFolder::Hold() {
  ASSIGN_OR_RETURN(held_, HeldFolder::Open(path_));
  return absl::OkStatus();
}

absl::Status RunFolder::Claim() {
  if (lock_ != nullptr) return absl::OkStatus();
  const absl::StatusOr<MappedFile> old_job = MappedFile::Open(job());

  const bool is_run =
      (old_job.ok() && old_job->bytes().starts_with(kJobHeading)) ||
      std::ranges::any_of(Checkpoints(), [](const Path& path) { return ReadManifest(path).ok(); });
  std::vector<Path> ours = Results();
  Append(ours, {job(), metrics(), log()});
  Append(ours, Checkpoints());
  for (const Path& path : ours) {
    if (is_run || !Exists(path)) continue;
    return BadInput(
        "%s is not a run folder, and a run would replace its %s. Choose another --output.",
        this->path().string(), path.filename().string());
  }
  RETURN_IF_ERROR(MakeFolders(checkpoints()));
  ASSIGN_OR_RETURN(lock_, FileLock::TryAcquire(path() / kLock));
  if (lock_ != nullptr) return Hold();
  return BadInput("Another run is writing to %s. Wait for it, stop it, or choose another --output.",
                  path().string());
}

absl::Status RunFolder::Clear(bool everything, const std::vector<Path>& inputs) const {
  RETURN_IF_ERROR(CheckDescriptionIsFree(model()));
  std::vector<Path> paths = Results();

  for (const Path& folder : {path(), checkpoints()}) {
    Append(paths, Matching(folder, "*" + std::string(AtomicFile::kPartialSuffix)));
  }
  if (everything) {
    Append(paths, Checkpoints());
    Append(paths, {metrics(), log(), pulse()});
    Append(paths, EventsFiles());
  }
  for (const Path& path : paths) {
    const auto is_it = [&](const Path& input) { return IsSameFile(input, path); };
    if (std::ranges::none_of(inputs, is_it)) RETURN_IF_ERROR(RemoveFile(path));
  }
  return WriteFile(failure_note(), std::string(kFailureNoteBytes, ' '));
}

absl::Status RunFolder::WriteFailureNote(std::string note) const {
  note.resize(kFailureNoteBytes, ' ');
  return OverwriteInPlace(failure_note(), note);
}

std::string RunFolder::ReadFailureNote() const {
  return std::string(
      absl::StripAsciiWhitespace(ReadFile(failure_note(), kFailureNoteBytes).value_or("")));
}

absl::Status RunFolder::WriteJob(const pb::JobSpec& job) const {
  return WriteFile(this->job(), kJobHeading + JobYaml(job));
}

absl::Status RunFolder::WriteFinal(Checkpoint checkpoint) const {
  RETURN_IF_ERROR(RemoveFile(checkpoints() / kFinal));
  RETURN_IF_ERROR(WriteCheckpoint(final_checkpoint(), std::move(checkpoint)));
  std::error_code ignored;
  std::filesystem::create_hard_link(final_checkpoint(), checkpoints() / kFinal, ignored);
  return absl::OkStatus();
}

absl::Status RunFolder::PruneSteps(int64_t step, int keep) const {
  std::map<int64_t, Path, std::greater<>> by_step;
  for (const Path& path : Matching(checkpoints(), kStepPattern)) {
    by_step[std::strtoll(path.filename().c_str() + std::strlen("step-"), nullptr, 10)] = path;
  }
  for (auto entry = by_step.lower_bound(step); entry != by_step.end(); ++entry) {
    if (keep-- <= 0) RETURN_IF_ERROR(RemoveFile(entry->second));
  }
  return absl::OkStatus();
}

int64_t RunFolder::StepBytes() const {
  int64_t bytes = 0;
  for (const Path& path : Matching(checkpoints(), kStepPattern))
    bytes += InputFile::Open(path).value_or(InputFile()).size();
  return bytes;
}

pb::Pulse RunFolder::ReadPulse() const {
  return ReadState<pb::Pulse>(pulse()).value_or(pb::Pulse());
}

pb::Supervision RunFolder::ReadSupervision() const {
  return ReadState<pb::Supervision>(supervision()).value_or(pb::Supervision());
}

bool HoldsSweep(const Path& folder) {
  return !Exists(RunFolder(folder).job()) &&
         std::ranges::any_of(Matching(folder, "*"),
                             [](const Path& run) { return Exists(RunFolder(run).trial()); });
}

absl::Status WriteState(const Path& path, const google::protobuf::Message& message) {
  std::string json;
  OCTAVO_CHECK(google::protobuf::util::MessageToJsonString(message, &json).ok());
  return WriteFile(path, json);
}

}  // namespace octavo
