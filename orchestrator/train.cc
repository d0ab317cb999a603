#include "orchestrator/train.h"

#include "base/log.h"
#include "base/text.h"
#include "formats/export.h"
#include "graph/model.h"
#include "orchestrator/datasets.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight.h"
#include "orchestrator/resume.h"
#include "worker/trainer.h"

namespace octavo {
namespace {

void WarnOfLostAccuracy(const pb::Progress& progress) {
  constexpr double kLargeLoss = 0.05, kLargeRise = 1.5;
  const pb::Score& last = progress.finished().rbegin()->validation();
  for (const pb::StageResult& stage : progress.finished()) {
    if (last.metrics().empty() || stage.validation().metrics().empty()) continue;
    const double before = stage.validation().metrics(0).value(), now = last.metrics(0).value();
    if (IsShare(last.metrics(0)) ? before - now < kLargeLoss : now <= before * kLargeRise) continue;
    return Warn(
        "The exported model scores well under an earlier %s stage, which had %s. octavo debug "
        "finds the layer; after qat, also try a lower learning_rate.",
        ModeName(stage.mode()), ScoreText(stage.validation()));
  }
}

// The leader's part of a run: all that touches the run folder.
class Leader {
 public:
  explicit Leader(const TrainRequest& request) : request_(request) {}

  Recorder* recorder() { return recorder_.get(); }

  absl::StatusOr<pb::JobSpec> ReadJob() {
    ASSIGN_OR_RETURN(input_, ReadJobInput(request_.job, request_.changes, request_.output));
    return input_.job.spec;
  }

  // Changes nothing in the folder until the job has passed its checks.
  absl::StatusOr<Workload> Start(const pb::Cluster& cluster, const PlacementRules& rules) {
    cluster_ = cluster;
    JobInput input = std::move(input_);
    ASSIGN_OR_RETURN(const Target target, FindTarget(input.job.spec.target()));
    folder_ = RunFolder(input.job.spec.output(), target.extension());
    if (std::ranges::any_of(InputFiles(input.job.spec),
                            [&](const Path& file) { return IsSameFile(file, folder_.model()); }))
      return BadInput("The export would replace %s, which the job reads. Choose another --output.",
                      folder_.model().string());
    if (folder_.WasClaimed()) RETURN_IF_ERROR(folder_.Claim());
    ASSIGN_OR_RETURN(std::optional<FoundCheckpoint> from, StartingPoint(input));
    const Path source = from ? from->path : "", file = input.file;
    ASSIGN_OR_RETURN(Workload workload, BeginWorkload(std::move(input), std::move(from)));
    Preflight preflight;
    if (!workload.finished()) {
      ASSIGN_OR_RETURN(preflight, RunPreflight(workload, cluster_, rules));
    }
    RETURN_IF_ERROR(folder_.Claim());
    const bool stale_data = workload.finished() && DataHasChanged(workload);
    if (stale_data) {
      preflight.warnings.emplace_back(
          "The data has changed since then, and nothing is trained or scored on it. For that, use "
          "--overwrite or another --output.");
    }
    RETURN_IF_ERROR(PrepareFolder(workload, file, /*keep_job=*/stale_data));

    Log("%s: %s to train, %s.", workload.spec().name(),
        Counted(Total(Layers(workload.model, workload.Frozen())).trainable_parameters, "parameter"),
        Describe(cluster_));
    if (!source.empty()) {
      Log("%s at step %d, from %s.", workload.finished() ? "The job had finished" : "Resuming",
          workload.manifest().progress().step(), source.string());
    } else if (IsFolder(request_.job)) {
      Log("Starting from step 0. To continue from a checkpoint in another folder, name that file.");
    }
    for (const std::string& warning : preflight.warnings) Warn("%s", warning);
    return workload;
  }

  // Writes the results of a run that came to `outcome`, and the summary last.
  absl::StatusOr<TrainResult> End(const Workload& workload, absl::Status outcome) {
    TrainResult result = {.progress = workload.manifest().progress(), .folder = folder_.path()};
    if (IsDivergence(outcome)) {
      outcome = WouldRepeat("%s %s", outcome.message(), HowToRetry(result.progress));
    }
    outcome.Update(recorder_->Finish(/*sound=*/outcome.ok()));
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
    if (result.progress.skipped() > 0) {
      result.summary["skipped"] = result.progress.skipped();
      Warn("Training drew a broken sample %s, and took another.",
           Counted(result.progress.skipped(), "time"));
    }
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

  std::string HowToRetry(const pb::Progress& progress) const {
    const int stage = progress.finished_size();
    const Path before = folder_.StageCheckpoint(stage - 1);
    return absl::StrFormat(
        "Lower the rate, or give the schedule warmup_steps: octavo train %s --set "
        "train.stages.%d.learning_rate=RATE",
        Exists(before) ? before.string() + " --output NEW"
                       : folder_.path().string() + " --overwrite",
        stage);
  }

  absl::Status PrepareFolder(const Workload& workload, const Path& job_file, bool keep_job) {
    const pb::Progress& progress = workload.manifest().progress();
    const int stage = progress.finished_size() - 1;
    // The final checkpoint is about to go, and may be the only one of its stage.
    const bool keeps_stage = stage >= 0 && !progress.has_current();
    std::vector<Path> inputs = InputFiles(workload.spec());
    if (keeps_stage) {
      inputs.push_back(folder_.StageCheckpoint(stage));
      RETURN_IF_ERROR(WriteCheckpoint(inputs.back(), workload.checkpoint));
    }
    if (request_.overwrite || !keeps_stage) inputs.push_back(job_file);
    RETURN_IF_ERROR(folder_.Clear(request_.overwrite, inputs));

    pb::JobSpec filled = workload.spec();
    filled.mutable_train()->set_micro_batch(workload.manifest().micro_batch());
    if (!keep_job || !Exists(folder_.job())) RETURN_IF_ERROR(folder_.WriteJob(filled));
    LogToFile(folder_.log());
    ASSIGN_OR_RETURN(MetricsLog metrics, MetricsLog::Open(folder_, progress));
    recorder_ =
        std::make_unique<Recorder>(folder_, std::move(metrics), workload.spec().checkpoint());
    return absl::OkStatus();
  }

  absl::Status WriteResults(const Workload& workload, TrainResult& result) const {
    RETURN_IF_ERROR(folder_.WriteFinal(workload.checkpoint));
    result.float_bytes = Total(Layers(workload.model)).parameters * SizeOf(DType::kFloat32);
    if (!workload.manifest().quantized() || !CheckExportable(workload.model, workload.spec()).ok())
      return absl::OkStatus();
    result.model = folder_.model();
    ASSIGN_OR_RETURN(result.exported, ExportModel(workload.checkpoint, result.model));
    WarnOfLostAccuracy(result.progress);
    return absl::OkStatus();
  }

  const TrainRequest& request_;
  JobInput input_;
  pb::Cluster cluster_;
  RunFolder folder_{""};
  std::unique_ptr<Recorder> recorder_;
};

absl::Status OpenSameData(Workload& workload) {
  RETURN_IF_ERROR(OpenTrainingData(workload));
  if (workload.train.Fingerprint() != workload.manifest().data_fingerprint()) {
    return BadInput(
        "data.train is not the same here as on rank 0. Copy it to every host, or use a shared "
        "folder.");
  }
  return OpenValidationData(workload);
}

}  // namespace

absl::StatusOr<TrainResult> Train(const TrainRequest& request, World& world) {
  Leader leader(request);
  ASSIGN_OR_RETURN(const auto coordinator,
                   Coordinator::Create(world, request.threads, [&] { return leader.ReadJob(); }));
  ASSIGN_OR_RETURN(Workload workload, coordinator->Share([&] {
    return leader.Start(coordinator->cluster(), coordinator->rules());
  }));
  absl::Status outcome;
  if (!workload.finished()) {
    outcome = world.Agree(OpenSameData(workload));
    if (outcome.ok())
      outcome = StageRunner(*coordinator, workload, leader.recorder(), request.stop).Run();
  }
  absl::StatusOr<TrainResult> result = TrainResult{.finished = workload.finished()};
  if (world.leads()) result = leader.End(workload, outcome);
  if (!outcome.ok()) return world.leads() ? result.status() : outcome;
  RETURN_IF_ERROR(world.Agree(result.status()));
  RETURN_IF_ERROR(coordinator->worker().collective->Close());
  return result;
}

}  // namespace octavo
