#include "orchestrator/debug.h"

#include "base/log.h"
#include "data/picked_source.h"
#include "diagnostics/pages/diagnosis_page.h"
#include "formats/scores.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/datasets.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight/placement_check.h"
#include "orchestrator/run/curves.h"
#include "quant/algorithms/noise.h"
#include "quant/targets/checks.h"
#include "training/calibration/calibration.h"
#include "training/calibration/measuring.h"
#include "training/tasks/logits.h"

namespace octavo {
namespace {

// A large model is calibrated on no more samples than it is scored on. 0 leaves the job's own
// count.
int64_t QuickCalibration(const Workload& w, int64_t samples) {
  constexpr double kMultiplyAdds = 2e10;
  constexpr int64_t kUsual = 256;
  return SamplesWithin(w.model, kMultiplyAdds, 1, kUsual) < kUsual ? samples : 0;
}

absl::Status PrepareDebugging(Coordinator& coordinator, Workload& w, int64_t samples) {
  std::vector<std::string> warnings;
  RETURN_IF_ERROR(w.job.Locate(CheckPlaces(w, coordinator.rules(), warnings).status()));
  RETURN_IF_ERROR(w.job.Locate(CheckQuantizable(w.quantized_model)));
  *w.cache_budget = 0;
  RETURN_IF_ERROR(OpenValidationData(w));
  w.validation.AddNotices(warnings);
  for (const std::string& warning : warnings) Warn("%s", warning);
  // An integer model needs no training data, and remedies are then calibrated on the scored
  // samples.
  if (const absl::Status opened = OpenTrainingData(w); !opened.ok()) {
    if (w.validation.source == nullptr || !w.manifest().quantized()) return opened;
    w.train = w.validation;
  }
  w.probe.source =
      EvenSpreadOf((w.validation.source != nullptr ? w.validation : w.train).source, samples);
  // The integer model is compared with its own master weights.
  w.manifest().clear_keeps_reference();
  std::erase_if(w.checkpoint.tensors, [](const auto& entry) {
    return IsRunState(entry.first) && !IsQuantizationState(entry.first);
  });
  RETURN_IF_ERROR(coordinator.worker().state.Load(std::exchange(w.checkpoint.tensors, {})));
  if (w.manifest().quantized()) return absl::OkStatus();
  return Calibrate(coordinator, w,
                   {.learns_rounding = false,
                    .widens = false,
                    .compares = true,
                    .samples = QuickCalibration(w, samples)});
}

absl::StatusOr<std::map<std::string, double>> PredictNoise(Session& session, const Workload& w,
                                                           int64_t samples) {
  const QuantizedModel split = WithSplitGates(w);
  Statistics statistics(split, IgnoresCommonShift(w.manifest()));
  RETURN_IF_ERROR(MeasureMinMax(session, w, SamplesToCalibrateOn(w, samples), statistics));
  RETURN_IF_ERROR(MeasureSensitivities(session, w, SamplesToCalibrateOn(w, samples), statistics));
  ASSIGN_OR_RETURN(const TensorMap state, session.state().Save(IsQuantizationState));
  const NoiseModel noise(w.quantized_model, statistics, state);
  std::map<std::string, double> predicted;
  for (const Place& place : Places(w.quantized_model))
    predicted[place.name] = noise.ActivationNoise(place.output) +
                            (place.fused != nullptr ? noise.WeightNoise(*place.fused) : 0);
  return predicted;
}

// The methods that the run's calibration has chosen stay, but for the dear ones.
absl::StatusOr<TrialResult> TryFlags(Session& session, Workload& w, const TrialRunner& runner,
                                     const std::vector<std::string>& assignments) {
  const pb::Manifest manifest = w.manifest();
  ASSIGN_OR_RETURN(const TensorMap state, session.state().Save(IsQuantizationState));
  pb::JobSpec spec = w.spec();
  if (!manifest.choices().factors().empty()) spec.mutable_quantization()->set_equalize(true);
  if (manifest.choices().corrects_biases()) spec.mutable_quantization()->set_bias_correction(true);
  spec.mutable_quantization()->clear_rounding();
  ASSIGN_OR_RETURN(const Job changed,
                   LoadStoredJob(spec, w.job.PlaceOf(""), {.assignments = assignments}));
  *w.manifest().mutable_job() = changed.spec;
  w.manifest().set_calibration_version(kLatestCalibration);
  ForgetCalibration(session, w);
  RETURN_IF_ERROR(
      Calibrate(session, w, {.compares = false, .samples = QuickCalibration(w, runner.samples())}));
  ASSIGN_OR_RETURN(TrialResult result, runner.Run({.whole = true}));
  w.manifest() = manifest;
  ForgetCalibration(session, w);
  w.SetQuantizationChoices(manifest.choices());
  RETURN_IF_ERROR(session.state().Load(state));
  return result;
}

}  // namespace

absl::StatusOr<Diagnosis> Debug(const DebugRequest& request) {
  if (!request.page.empty() && request.page.extension() != ".html")
    return BadInput("%s: the report is a page. End its name in .html.", request.page.string());
  ASSIGN_OR_RETURN(Workload w,
                   ReadCheckpointInput(request.checkpoint, request.changes, /*any_scheme=*/true));
  Communicator alone;
  ASSIGN_OR_RETURN(const auto coordinator,
                   Coordinator::Create(alone, request.threads, [&] { return w.spec(); }));
  RETURN_IF_ERROR(PrepareDebugging(*coordinator, w, request.samples));
  const TrialRunner runner(w.Recipe(/*quantized=*/true), w.probe.source,
                           coordinator->worker().pool.size(),
                           [&](int micro_batches, const StepGraph& step) {
                             return coordinator->Launch(micro_batches, [&] { return step; });
                           });
  const Recalibration recalibration = {
      [&] { return PredictNoise(*coordinator, w, runner.samples()); },
      [&](const std::vector<std::string>& assignments) {
        return TryFlags(*coordinator, w, runner, assignments);
      }};
  ASSIGN_OR_RETURN(Diagnosis diagnosis, Diagnose(runner, recalibration));
  if (request.page.empty()) return diagnosis;
  const Path folder = Absolute(w.job.PlaceOf("")).parent_path();
  const std::vector<Curve> curves =
      TrainingCurves(RunFolder(folder.filename() == "checkpoints" ? folder.parent_path() : folder),
                     w.manifest().progress().step());
  RETURN_IF_ERROR(WriteFile(request.page, DiagnosisPage(w.spec().name(), diagnosis, curves)));
  return diagnosis;
}

}  // namespace octavo
