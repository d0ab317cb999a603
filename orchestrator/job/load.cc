#include "orchestrator/job/load.h"

#include "orchestrator/job/check.h"
#include "orchestrator/job/override.h"
#include "orchestrator/job/reader.h"
#include "orchestrator/job/writer.h"

namespace octavo {
namespace {

absl::StatusOr<Job> ParseJob(const std::string& text, const Path& folder, const LineNamer& place) {
  ASSIGN_OR_RETURN(const YamlValue tree, ParseYaml(text, place));
  Job job;
  job.SetPlace("", place(tree.line));
  JobReader(job, folder, place).ReadMessage(tree, {&job.spec, ""});
  return job;
}

absl::StatusOr<Job> Read(const Path& file) {
  constexpr int64_t kLargestFile = 4 << 20;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file, kLargestFile));
  return ParseJob(text, file.parent_path(),
                  [&](int line) { return absl::StrCat(file.string(), ":", std::max(line, 1)); });
}

absl::Status TakeData(const Path& file, Job& job) {
  ASSIGN_OR_RETURN(const Job other, Read(file));
  RETURN_IF_ERROR(other.Problems());
  const pb::Data& data = other.spec.data();
  if (!data.has_train() && !data.has_validation()) {
    return BadInput("%s has neither data.train nor data.validation, which --job takes from it.",
                    file.string());
  }
  if (data.has_train()) {
    *job.spec.mutable_data()->mutable_train() = data.train();
    job.SetPlace("data.train", other.PlaceOf("data.train"));
  }
  job.spec.mutable_plugins()->MergeFrom(other.spec.plugins());
  job.spec.mutable_data()->clear_scored();
  if (data.has_holdout()) *job.spec.mutable_data()->mutable_holdout() = data.holdout();
  if (data.has_on_error()) job.spec.mutable_data()->set_on_error(data.on_error());
  if (data.has_validation()) *job.spec.mutable_data()->mutable_validation() = data.validation();
  job.SetPlace("data.validation", other.PlaceOf("data.validation"));
  return absl::OkStatus();
}

absl::StatusOr<Job> Complete(Job job, const JobChanges& changes, bool has_graph) {
  if (!changes.data_job.empty()) RETURN_IF_ERROR(TakeData(changes.data_job, job));
  for (const std::string& assignment : changes.assignments) Override(assignment, job);
  FillDefaults(job.spec);
  CheckJob(job);
  if (!has_graph) CheckLayers(job);
  RETURN_IF_ERROR(job.Problems());
  return job;
}

}  // namespace

absl::StatusOr<Job> LoadJob(const Path& file, const JobChanges& changes) {
  ASSIGN_OR_RETURN(Job job, Read(file));
  return Complete(std::move(job), changes, /*has_graph=*/false);
}

absl::StatusOr<Job> LoadJobText(const std::string& text, const Path& folder,
                                const std::string& place) {
  ASSIGN_OR_RETURN(Job job, ParseJob(text, folder, [&](int) { return place; }));
  return Complete(std::move(job), {}, /*has_graph=*/false);
}

absl::StatusOr<Job> LoadStoredJob(const pb::JobSpec& stored, const Path& checkpoint,
                                  const JobChanges& changes) {
  Job job;
  job.spec = stored;
  // No checkpoint of ours has any, and no other may make us run its code.
  job.spec.clear_plugins();
  job.SetPlace("", checkpoint.string());
  return Complete(std::move(job), changes, /*has_graph=*/true);
}

absl::StatusOr<Job> CompleteJob(const pb::JobSpec& spec, const std::string& place,
                                const JobChanges& changes) {
  Job job;
  job.spec = spec;
  job.SetPlace("", place);
  return Complete(std::move(job), changes, /*has_graph=*/false);
}

}  // namespace octavo
