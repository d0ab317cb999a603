#include "orchestrator/run/leader.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "diagnostics/pages/run_page.h"
#include "formats/description.h"
#include "formats/export.h"
#include "formats/scores.h"
#include "models/model.h"
#include "orchestrator/launch/launcher.h"
#include "orchestrator/launch/run_status.h"
#include "orchestrator/preflight/resume.h"
#include "orchestrator/run/curves.h"
#include "placement/cluster.h"
#include "quant/widths.h"
#include "training/trainer.h"

namespace octavo {
namespace {

absl::Status CheckGpusAreUsed(const pb::JobSpec& job, const pb::Cluster& cluster) {
  if (OnGpus(cluster) || job.placement().device() == pb::Placement::CPU ||
      !LauncherOf(job.launch().launcher()).AsksForGpus(job))
    return absl::OkStatus();
  return BadInput(
      "The job asks its scheduler for GPUs, but none is usable on %s. %s To train on CPUs, set "
      "placement.device to cpu.",
      cluster.ranks(0).host(), cluster.ranks(0).gpu_problem());
}

}  // namespace

absl::StatusOr<pb::JobSpec> Leader::ReadJob() {
  ASSIGN_OR_RETURN(input_, request_.made_job
                               ? JobInput{*request_.made_job}
                               : ReadJobInput(request_.job, request_.changes, request_.output));
  return input_.job.spec;
}

absl::StatusOr<Workload> Leader::Check(const pb::Cluster& cluster, const PlacementRules& rules) {
  cluster_ = cluster;
  if (supervised_) RETURN_IF_ERROR(CheckGpusAreUsed(input_.job.spec, cluster));
  JobInput input = std::exchange(input_, {.file = input_.file});
  ASSIGN_OR_RETURN(const Target target, FindTarget(input.job.spec.target()));
  folder_ = RunFolder(input.job.spec.output(), target.extension());
  if (std::ranges::any_of(InputFiles(input.job.spec),
                          [&](const Path& file) { return IsSameFile(file, folder_.model()); }))
    return BadInput("The export would replace %s, which the job reads. Choose another --output.",
                    folder_.model().string());
  if (HoldsSweep(folder_.path())) {
    return BadInput("%s holds a sweep, which this run would hide. Choose another --output.",
                    folder_.path().string());
  }
  if (!supervised_ && IsRunFolder(folder_.path())) {
    const absl::StatusOr<RunStatus> other = StatusOf(folder_.path());
    if (other.ok() && other->active())
      return BadInput(
          "Another run is writing to %s, and is %s. Wait for it, cancel it, or choose another "
          "--output.",
          folder_.path().string(), other->state);
  }
  if (folder_.WasClaimed()) RETURN_IF_ERROR(folder_.Claim());
  if (supervised_) heartbeat_.emplace(folder_);
  ASSIGN_OR_RETURN(std::optional<FoundCheckpoint> from, StartingPoint(input));
  if (from) source_ = from->path;
  ASSIGN_OR_RETURN(Workload workload, BeginWorkload(std::move(input), std::move(from)));
  if (workload.finished()) {
    RETURN_IF_ERROR(CheckDataIsUnchanged(workload));
    return workload;
  }
  ASSIGN_OR_RETURN(preflight_, RunPreflight(workload, cluster_, RulesOfRun(workload, rules)));
  RETURN_IF_ERROR(CheckDiskSpace(workload));
  return workload;
}

absl::Status Leader::Freeze(const Workload& workload) {
  RETURN_IF_ERROR(ClearFolder(workload));
  RETURN_IF_ERROR(folder_.WriteJob(workload.spec()));
  const pb::Progress& progress = workload.manifest().progress();
  const Path copy = folder_.StepCheckpoint(progress.step());
  return progress.has_current() && !IsSameFile(source_, copy)
             ? WriteCheckpoint(copy, workload.checkpoint)
             : absl::OkStatus();
}

absl::Status Leader::Start(Workload& workload) {
  const pb::Progress& progress = workload.manifest().progress();
  earlier_description_ = ReadDescription(DescriptionPath(folder_.model()));
  RETURN_IF_ERROR(ClearFolder(workload));
  pb::JobSpec filled = workload.spec();
  filled.mutable_train()->set_micro_batch(workload.manifest().micro_batch());
  RETURN_IF_ERROR(folder_.WriteJob(filled));
  LogToFile(folder_.log());
  if (!heartbeat_) heartbeat_.emplace(folder_);
  const std::string device_before = folder_.ReadPulse().device_kind(),
                    &device = cluster_.ranks(0).device();
  heartbeat_->Update([&](pb::Pulse& pulse) {
    pulse.set_device_kind(device);
    pulse.set_devices(Describe(cluster_));
    pulse.set_step(progress.step());
    pulse.set_steps(progress.step() + workload.StepsLeft());
  });
  ASSIGN_OR_RETURN(MetricsLog metrics, MetricsLog::Open(folder_, progress));
  recorder_ = std::make_unique<RunRecorder>(folder_, std::move(metrics), *heartbeat_,
                                            workload.spec(), request_.on_step);

  Log("%s: %s to train, %s.", workload.spec().name(),
      Counted(Total(Layers(workload.model, workload.Frozen())).trainable_parameters, "parameter"),
      Describe(cluster_));
  if (!source_.empty()) {
    Log("%s at step %d, from %s.", workload.finished() ? "The job had finished" : "Resuming",
        progress.step(), source_.string());
  } else if (IsFolder(request_.job) && !supervised_) {
    Log("Starting from step 0. To continue from a checkpoint in another folder, name that file.");
  }
  if (!source_.empty() && !workload.finished() && !device_before.empty() &&
      device_before != device) {
    Warn(
        "The device has changed from %s to %s, so the bits will differ from those of an unbroken "
        "run.",
        device_before, device);
  }
  if (!workload.validation.note.empty()) LogLine(workload.validation.note);
  for (const std::string& warning : preflight_.warnings) Warn("%s", warning);
  return absl::OkStatus();
}

absl::StatusOr<TrainResult> Leader::End(const Workload& workload, absl::Status outcome,
                                        const absl::StatusOr<std::optional<Review>>& review) {
  TrainResult result = {.progress = workload.manifest().progress(),
                        .comparison = workload.manifest().comparison(),
                        .widths = WidthsText(workload.quantized_model),
                        .folder = folder_.path()};
  if (IsDivergence(outcome)) {
    outcome = NotRetryable("%s %s", outcome.message(), HowToRetry(workload));
  }
  outcome.Update(recorder_->Finish(/*succeeded=*/outcome.ok()));
  if (outcome.ok() && workload.finished()) {
    outcome = WriteResults(workload, result);
    outcome.Update(review.ok() ? WriteReport(workload, *review, outcome, result)
                               : At("The model is written, but not its report", review.status()));
  }
  result.finished = workload.finished();
  result.summary = {{"status", !outcome.ok()     ? "failed"
                               : result.finished ? "finished"
                                                 : "stopped"},
                    {"step", result.progress.step()},
                    {"ranks", cluster_.ranks_size()},
                    {"stages", Json::array()}};
  for (const pb::StageResult& stage : result.progress.finished())
    result.summary["stages"].push_back(ToJson(stage));
  if (result.comparison.has_loss()) result.summary["comparison"] = ToJson(result.comparison);
  if (result.progress.skipped() > 0) {
    result.summary["skipped"] = result.progress.skipped();
    Warn("Training drew a broken sample %s, and took another.",
         Counted(result.progress.skipped(), "time"));
  }
  if (!outcome.ok())
    result.summary.update({{"error", std::string(outcome.message())}, {"exit", ExitCode(outcome)}});
  const absl::Status summarized = WriteFile(folder_.summary(), JsonText(result.summary, 2));
  if (!summarized.ok() && folder_.WasRemoved())
    return NotRetryable("%s was removed while this run was using it, so the run has ended.",
                        workload.spec().output());
  outcome.Update(summarized);
  if (!summarized.ok()) folder_.WriteFailureNote(std::string(outcome.message())).IgnoreError();
  RETURN_IF_ERROR(outcome);
  return result;
}

absl::StatusOr<std::optional<FoundCheckpoint>> Leader::StartingPoint(JobInput& input) const {
  std::optional<FoundCheckpoint> newest;
  if (!request_.overwrite) {
    ASSIGN_OR_RETURN(newest, folder_.Newest());
  }
  if (!newest && !request_.overwrite && Exists(folder_.EarlierModel())) {
    return BadInput(
        "%s holds a model, but no checkpoint to resume from. Replace it with --overwrite, or "
        "choose another --output.",
        folder_.path().string());
  }
  if (!input.checkpoint) return newest;
  FoundCheckpoint given = {input.file, *std::move(input.checkpoint)};
  if (!newest) return given;
  const pb::Manifest &ours = given.checkpoint.manifest, &theirs = newest->checkpoint.manifest;
  if (!AreOfOneRun(ours, theirs)) {
    return BadInput("%s holds another run than the one that wrote %s. Choose another --output.",
                    folder_.path().string(), given.path.string());
  }
  return IsFurther(theirs.progress(), ours.progress()) ? std::move(*newest) : std::move(given);
}

std::string Leader::HowToRetry(const Workload& workload) const {
  const pb::Train& train = workload.spec().train();
  const int stage =
      std::min(workload.manifest().progress().finished_size(), train.stages_size() - 1);
  const Path before = folder_.StageCheckpoint(stage - 1);
  return absl::StrFormat(
      "Lower the rate, or give the schedule warmup_steps: octavo train %s --set "
      "train.stages.%d.learning_rate=%g",
      ShellCommand(Exists(before) ? Words{before, "--output", UnusedPath(folder_.path(), "-retry")}
                                  : Words{folder_.path(), "--overwrite"}),
      stage, std::min(train.stages(stage).learning_rate() / 10, pb::Stage().learning_rate()));
}

// A long run keeps step checkpoints by the clock too, but how many it will write is not known.
absl::Status Leader::CheckDiskSpace(const Workload& workload) const {
  const pb::Checkpointing& settings = workload.spec().checkpoint();
  const int64_t each = preflight_.needs.checkpoint_bytes,
                steps = std::min<int64_t>(
                    settings.keep() + 1,
                    settings.has_every_steps() ? workload.StepsLeft() / settings.every_steps() : 0);
  const int64_t files = std::ssize(workload.StagesLeft()) + 1 + steps,
                needed = files * each + Total(Layers(workload.model)).parameters -
                         std::min(steps * each, folder_.StepBytes());
  const int64_t free = FreeDiskBytes(folder_.path());
  if (needed <= free) return absl::OkStatus();
  return NotRetryable(
      "The run needs %s of disk space for %d checkpoints, and %s has %s free. Free some, lower "
      "checkpoint.keep, or choose another --output.",
      ByteSize(needed), files, folder_.path().string(), ByteSize(free));
}

absl::Status Leader::ClearFolder(const Workload& workload) {
  RETURN_IF_ERROR(folder_.Claim());
  const pb::Progress& progress = workload.manifest().progress();
  const int stage = progress.finished_size() - 1;
  // The final checkpoint is about to go, and may be the only one of its stage.
  const bool keeps_stage = stage >= 0 && !progress.has_current();
  std::vector<Path> inputs = InputFiles(workload.spec());
  if (keeps_stage) {
    inputs.push_back(folder_.StageCheckpoint(stage));
    RETURN_IF_ERROR(WriteCheckpoint(inputs.back(), workload.checkpoint));
  }
  if (workload.finished()) inputs.push_back(folder_.report());
  if (request_.overwrite || !keeps_stage) inputs.push_back(input_.file);
  RETURN_IF_ERROR(folder_.Clear(request_.overwrite, inputs));
  if (supervised_) return absl::OkStatus();
  for (const Path& path : {folder_.submission(), folder_.supervision(), folder_.cancel_request()})
    RETURN_IF_ERROR(RemoveFile(path));
  return absl::OkStatus();
}

absl::Status Leader::WriteResults(const Workload& workload, TrainResult& result) const {
  RETURN_IF_ERROR(folder_.WriteFinal(workload.checkpoint));
  result.float_bytes = Total(Layers(workload.model)).parameters * SizeOf(DType::kFloat32);
  if (!workload.manifest().quantized() || !CheckExportable(workload.model, workload.spec()).ok())
    return absl::OkStatus();
  result.model = folder_.model();
  ASSIGN_OR_RETURN(result.exported, ExportModel(workload.checkpoint, result.model));
  if (request_.model_file.empty()) return absl::OkStatus();
  result.model = request_.model_file;
  ASSIGN_OR_RETURN(result.exported, ExportModel(workload.checkpoint, result.model));
  return absl::OkStatus();
}

// A run that had finished before reads no data, so it keeps its report while that is still true.
absl::Status Leader::WriteReport(const Workload& workload, const std::optional<Review>& review,
                                 const absl::Status& exported, TrainResult& result) const {
  result.report = folder_.report();
  const Json description = ReadDescription(DescriptionPath(folder_.model()));
  if (Exists(result.report) && description == earlier_description_) return absl::OkStatus();
  const RunFacts facts = {.manifest = workload.manifest(),
                          .widths = result.widths,
                          .float_bytes = result.float_bytes,
                          .exported_bytes = result.exported.bytes,
                          .problem = std::string(exported.message()),
                          .description = description,
                          .curves = TrainingCurves(folder_, result.progress.step()),
                          .review = review};
  return WriteFile(result.report, RunPage(facts));
}

}  // namespace octavo
