#include "orchestrator/train.h"

#include "base/log.h"
#include "base/text.h"
#include "formats/export.h"
#include "graph/model.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight.h"
#include "orchestrator/resume.h"

namespace octavo {
namespace {

// The leader's part of a run: all that touches the run folder.
class Leader {
 public:
  Leader(const TrainRequest& request, const pb::Cluster& cluster)
      : request_(request), cluster_(cluster) {}

  Recorder* recorder() { return recorder_.get(); }

  // Changes nothing in the folder until the job has passed its checks.
  absl::StatusOr<Workload> Start() {
    ASSIGN_OR_RETURN(JobInput input, ReadJobInput(request_.job, request_.changes, request_.output));
    folder_ = RunFolder(input.job.spec.output());
    if (IsFolder(folder_.path())) RETURN_IF_ERROR(folder_.Claim());
    ASSIGN_OR_RETURN(std::optional<FoundCheckpoint> from, StartingPoint(input));
    const Path source = from ? from->path : "", file = input.file;
    ASSIGN_OR_RETURN(Workload workload, BeginWorkload(std::move(input), std::move(from)));
    Preflight preflight;
    if (!workload.finished()) {
      ASSIGN_OR_RETURN(preflight, RunPreflight(workload, cluster_));
    }
    if (!folder_.claimed()) RETURN_IF_ERROR(folder_.Claim());
    RETURN_IF_ERROR(PrepareFolder(workload, file));

    Log("%s: %s to train, %s.", workload.spec().name(),
        Counted(Total(Layers(workload.model)).trainable_parameters, "parameter"),
        Describe(cluster_));
    if (!source.empty()) {
      Log("%s at step %d, from %s.", workload.finished() ? "The job had finished" : "Resuming",
          workload.manifest().progress().step(), source.string());
    }
    for (const std::string& warning : preflight.warnings) Warn("%s", warning);
    return workload;
  }

  // Writes the results of a run that came to `outcome`, and the summary last.
  absl::StatusOr<TrainResult> End(const Workload& workload, absl::Status outcome) {
    TrainResult result = {.progress = workload.manifest().progress(), .folder = folder_.path()};
    outcome.Update(recorder_->Finish());
    if (outcome.ok() && workload.finished()) outcome = WriteResults(workload, result);
    result.finished = workload.finished();
    result.summary = {{"status", !outcome.ok()     ? "failed"
                                 : result.finished ? "finished"
                                                   : "stopped"},
                      {"step", result.progress.step()},
                      {"ranks", cluster_.ranks_size()},
                      {"stages", Json::array()}};
    for (const pb::StageResult& stage : result.progress.finished())
      result.summary["stages"].push_back(ToJson(stage));
    if (!outcome.ok()) result.summary["error"] = std::string(outcome.message());
    outcome.Update(WriteFile(folder_.summary(), JsonText(result.summary, 2)));
    RETURN_IF_ERROR(outcome);
    return result;
  }

 private:
  // The further of the checkpoint given as the job and the folder's newest.
  absl::StatusOr<std::optional<FoundCheckpoint>> StartingPoint(JobInput& input) const {
    std::optional<FoundCheckpoint> newest;
    if (!request_.overwrite) {
      ASSIGN_OR_RETURN(newest, folder_.Newest());
    }
    if (!input.checkpoint) return newest;
    FoundCheckpoint given = {input.file, *std::move(input.checkpoint)};
    if (!newest) return given;
    RETURN_IF_ERROR(CheckResumable(input.job, newest->checkpoint.manifest, newest->path));
    return IsFurther(newest->checkpoint.manifest.progress(), given.checkpoint.manifest.progress())
               ? std::move(*newest)
               : std::move(given);
  }

  absl::Status PrepareFolder(const Workload& workload, const Path& job_file) {
    const pb::Progress& progress = workload.manifest().progress();
    const int stage = progress.finished_size() - 1;
    // The final checkpoint is about to go, and may be the only one of its stage.
    const bool keeps_stage = stage >= 0 && !progress.has_current();
    std::vector<Path> inputs = InputFiles(workload.spec());
    if (keeps_stage) {
      inputs.push_back(folder_.StageCheckpoint(stage));
      RETURN_IF_ERROR(WriteCheckpoint(inputs.back(), workload.checkpoint));
    }
    inputs.push_back(job_file);
    RETURN_IF_ERROR(folder_.Clear(request_.overwrite, inputs));

    pb::JobSpec filled = workload.spec();
    filled.mutable_train()->set_micro_batch(workload.manifest().micro_batch());
    RETURN_IF_ERROR(folder_.WriteJob(filled));
    LogToFile(folder_.log());
    ASSIGN_OR_RETURN(MetricsLog metrics, MetricsLog::Open(folder_, progress));
    recorder_ =
        std::make_unique<Recorder>(folder_, std::move(metrics), workload.spec().checkpoint());
    return absl::OkStatus();
  }

  absl::Status WriteResults(const Workload& workload, TrainResult& result) const {
    RETURN_IF_ERROR(folder_.WriteFinal(workload.checkpoint));
    result.float_bytes = Total(Layers(workload.model)).parameters * SizeOf(DType::kFloat32);
    if (!workload.manifest().quantized()) return absl::OkStatus();
    result.model = folder_.model(workload.target.extension);
    ASSIGN_OR_RETURN(result.model_bytes, ExportModel(workload.checkpoint, result.model));
    return absl::OkStatus();
  }

  const TrainRequest& request_;
  const pb::Cluster& cluster_;
  RunFolder folder_{""};
  std::unique_ptr<Recorder> recorder_;
};

absl::Status OpenSameData(Workload& workload) {
  RETURN_IF_ERROR(OpenTrainingData(workload));
  if (DataFingerprint(*workload.train) != workload.manifest().data_fingerprint()) {
    return BadInput(
        "data.train is not the same here as on rank 0. Copy it to every host, or use a shared "
        "folder.");
  }
  return OpenValidationData(workload);
}

}  // namespace

absl::StatusOr<TrainResult> Train(const TrainRequest& request, World& world) {
  ASSIGN_OR_RETURN(const auto coordinator, Coordinator::Create(world, request.threads));
  Leader leader(request, coordinator->cluster());
  ASSIGN_OR_RETURN(Workload workload, coordinator->Share([&] { return leader.Start(); }));
  absl::Status outcome;
  if (!workload.finished()) {
    outcome = world.Agree(OpenSameData(workload));
    if (outcome.ok())
      outcome = StageRunner(*coordinator, workload, leader.recorder(), request.stop).Run();
  }
  absl::StatusOr<TrainResult> result = TrainResult{.finished = workload.finished()};
  if (world.leads()) result = leader.End(workload, outcome);
  RETURN_IF_ERROR(outcome);
  RETURN_IF_ERROR(world.Agree(result.status()));
  return result;
}

}  // namespace octavo
