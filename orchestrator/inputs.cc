#include "orchestrator/inputs.h"

#include "base/text.h"
#include "orchestrator/model/hub_model.h"
#include "orchestrator/preflight/resume.h"
#include "orchestrator/retarget.h"
#include "training/calibration/calibration.h"

namespace octavo {
namespace {

absl::StatusOr<FoundCheckpoint> FindCheckpoint(const Path& path) {
  if (!IsFolder(path)) {
    ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadCheckpoint(path));
    return FoundCheckpoint{path, std::move(checkpoint)};
  }
  ASSIGN_OR_RETURN(std::optional<FoundCheckpoint> newest, RunFolder(path).Newest());
  if (newest) return *std::move(newest);
  if (HoldsSweep(path)) {
    return BadInput(
        "%s holds a sweep. To resume it, repeat the command that submitted it. Otherwise name one "
        "of its trials, which this lists best first: octavo status %s",
        path.string(), ShellQuoted(path));
  }
  return BadInput("%s holds no checkpoint. Name a run folder or a .safetensors file.",
                  path.string());
}

// A run of the first release has recorded that release's default, which its job file does not
// state.
void KeepRecordedRates(const pb::Manifest& recorded, Job& job) {
  const auto& stages = recorded.job().train().stages();
  for (int i = 0; recorded.data_version() == static_cast<int>(DataVersion::kFirst) &&
                  i < std::min(stages.size(), job.spec.train().stages_size());
       ++i) {
    if (!job.States(absl::StrCat("train.stages.", i, ".learning_rate")))
      job.spec.mutable_train()->mutable_stages(i)->set_learning_rate(stages[i].learning_rate());
  }
}

}  // namespace

absl::StatusOr<JobInput> ReadJobInput(const Path& path, const JobChanges& changes,
                                      const Path& output) {
  JobInput input = {.file = IsFolder(path) && Exists(RunFolder(path).job()) ? RunFolder(path).job()
                                                                            : path};
  if (IsFolder(input.file) || input.file.extension() == ".safetensors" ||
      ReadManifest(input.file).ok()) {
    ASSIGN_OR_RETURN(FoundCheckpoint found, FindCheckpoint(input.file));
    ASSIGN_OR_RETURN(input.job,
                     LoadStoredJob(found.checkpoint.manifest.job(), found.path, changes));
    input.file = found.path;
    input.checkpoint = std::move(found.checkpoint);
  } else {
    ASSIGN_OR_RETURN(input.job, LoadJob(input.file, changes));
  }
  pb::JobSpec& spec = input.job.spec;
  input.default_name = input.file.stem();
  // A run folder that has been moved continues where it now is.
  const bool output_was_set = input.job.PlaceOf("output").starts_with("--set");
  if (!output.empty()) {
    spec.set_output(Absolute(output));
  } else if (IsFolder(path) && !output_was_set) {
    spec.set_output(Absolute(path));
  } else if (!spec.has_output()) {
    spec.set_output(Absolute(Path("runs") / (spec.has_name() ? spec.name() : input.default_name)));
  }
  if (!IsUtf8(spec.output()) || (!spec.has_name() && !IsUtf8(input.default_name))) {
    return BadInput("The job's name or its output, %s, is not UTF-8 text. Set another.",
                    spec.output());
  }
  return input;
}

absl::StatusOr<Workload> BeginWorkload(JobInput input, std::optional<FoundCheckpoint> from) {
  pb::JobSpec& spec = input.job.spec;
  if (!spec.has_name())
    spec.set_name(from ? from->checkpoint.manifest.job().name() : input.default_name);
  if (!from) return NewWorkload(std::move(input.job));
  RETURN_IF_ERROR(input.job.Locate(
      KeepHubModel(from->checkpoint.manifest.job().model(), *spec.mutable_model())));
  KeepRecordedRates(from->checkpoint.manifest, input.job);
  RETURN_IF_ERROR(CheckResumable(input.job, from->checkpoint.manifest, from->path));
  // A run that has yet to calibrate takes today's rules if its job asks for them.
  if (!from->checkpoint.manifest.quantized() &&
      (AsksForMethods(spec.quantization()) || spec.quantization().calibration().has_auto_()))
    from->checkpoint.manifest.set_calibration_version(kLatestCalibration);
  return ContinuedWorkload(std::move(input.job), std::move(from->checkpoint));
}

absl::StatusOr<Workload> ReadCheckpointInput(const Path& path, const JobChanges& changes,
                                             bool any_scheme) {
  ASSIGN_OR_RETURN(FoundCheckpoint found, FindCheckpoint(path));
  ASSIGN_OR_RETURN(Job job, LoadStoredJob(found.checkpoint.manifest.job(), found.path, changes));
  pb::JobSpec& stored = *found.checkpoint.manifest.mutable_job();
  if (any_scheme && !found.checkpoint.manifest.quantized()) {
    stored.set_target(job.spec.target());
    *stored.mutable_quantization() = job.spec.quantization();
  }
  if (job.spec.target() != stored.target())
    return NotTrainedFor(job.spec.target(), found.checkpoint, found.path);
  RETURN_IF_ERROR(CheckSameModel(job, found.checkpoint.manifest));
  if (job.spec.train().has_micro_batch())
    found.checkpoint.manifest.set_micro_batch(job.spec.train().micro_batch());
  std::vector<Path> recorded = InputFiles(stored);
  TakeAverages(found.checkpoint.tensors);
  ASSIGN_OR_RETURN(Workload workload,
                   ContinuedWorkload(std::move(job), std::move(found.checkpoint)));
  workload.recorded_inputs = std::move(recorded);
  return workload;
}

absl::Status CheckIsNoInput(const Path& output, const Workload& workload) {
  std::vector<Path> inputs = InputFiles(workload.spec());
  std::ranges::copy(workload.recorded_inputs, std::back_inserter(inputs));
  inputs.emplace_back(workload.job.PlaceOf(""));
  if (std::ranges::none_of(inputs, [&](const Path& input) { return IsSameFile(input, output); }))
    return absl::OkStatus();
  return BadInput("%s is the job's data or model, and would be replaced. Name another file.",
                  output.string());
}

absl::Status CheckIsFinished(const Path& path, const Workload& workload) {
  if (!IsFolder(path) || workload.finished()) return absl::OkStatus();
  return BadInput(
      "%s has not finished: it stands at step %d. To finish it: octavo train %s\nTo export it as "
      "it is, name its checkpoint: %s",
      path.string(), workload.manifest().progress().step(), ShellQuoted(path),
      ShellQuoted(workload.job.PlaceOf("")));
}

}  // namespace octavo
