#include "orchestrator/debug.h"

#include <fstream>

#include "base/log.h"
#include "diagnostics/report.h"
#include "formats/scores.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/datasets.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight/placement_check.h"
#include "quant/targets/checks.h"
#include "training/calibration.h"

namespace octavo {
namespace {

// At most so many points, each the mean of those that it stands for.
Curve Thinned(const Curve& curve) {
  constexpr int64_t kMostPoints = 300;
  const int64_t count = std::ssize(curve.points), run = CeilDivide(count, kMostPoints);
  Curve thin = {curve.title};
  for (int64_t first = 0; first < count; first += run) {
    const int64_t end = std::min(count, first + run);
    double sum = 0;
    for (int64_t i = first; i < end; ++i) sum += curve.points[i].second;
    thin.points.emplace_back(curve.points[end - 1].first, sum / static_cast<double>(end - first));
  }
  return thin;
}

// Up to the checkpoint, from the run folder that it lies in, if it does.
std::vector<Curve> TrainingCurves(const Path& checkpoint, int64_t last_step) {
  const Path folder = checkpoint.parent_path();
  std::ifstream file(
      RunFolder(folder.filename() == "checkpoints" ? folder.parent_path() : folder).metrics());
  std::map<std::string, Curve> curves;
  for (std::string text; std::getline(file, text);) {
    const Json line = ParseJsonOrNull(text);
    if (!line.contains("step") || !line["step"].is_number() || line["step"] > last_step) continue;
    const auto take = [&](const std::string& title, const Json& value) {
      if (value.is_number())
        curves.try_emplace(title, Curve{title})
            .first->second.points.emplace_back(line["step"].get<double>(), value.get<double>());
    };
    take("training loss", line.value("loss", Json()));
    if (!line.contains("validation")) continue;
    for (const auto& [name, value] : Figures(ScoreFromJson(line["validation"]))) {
      if (std::isfinite(value)) take("validation " + name, value);
    }
  }
  std::vector<Curve> all;
  all.reserve(curves.size());
  for (const auto& [title, curve] : curves) all.push_back(Thinned(curve));
  return all;
}

absl::Status Prepare(Coordinator& coordinator, Workload& w) {
  std::vector<std::string> warnings;
  RETURN_IF_ERROR(w.job.Locate(CheckPlaces(w, coordinator.rules(), warnings).status()));
  RETURN_IF_ERROR(w.job.Locate(CheckQuantizable(w.quantized_model)));
  *w.cache_budget = 0;
  RETURN_IF_ERROR(OpenValidationData(w));
  w.validation.AddNotices(warnings);
  for (const std::string& warning : warnings) Warn("%s", warning);
  if (w.validation.source == nullptr || !w.manifest().quantized())
    RETURN_IF_ERROR(OpenTrainingData(w));
  std::erase_if(w.checkpoint.tensors, [](const auto& entry) { return IsRunState(entry.first); });
  RETURN_IF_ERROR(coordinator.worker().state.Load(std::exchange(w.checkpoint.tensors, {})));
  return w.manifest().quantized() ? absl::OkStatus() : CalibrateRanges(coordinator, w);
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
  RETURN_IF_ERROR(Prepare(*coordinator, w));
  const TrialRunner runner(w.Recipe(/*quantized=*/true),
                           (w.validation.source != nullptr ? w.validation : w.train).source,
                           request.samples, coordinator->worker().pool.size(),
                           [&](int micro_batches, const StepGraph& step) {
                             return coordinator->Launch(micro_batches, [&] { return step; });
                           });
  ASSIGN_OR_RETURN(Diagnosis diagnosis, Diagnose(runner));
  if (request.page.empty()) return diagnosis;
  const std::vector<Curve> curves =
      TrainingCurves(Absolute(w.job.PlaceOf("")), w.manifest().progress().step());
  RETURN_IF_ERROR(WriteFile(request.page, DiagnosisPage(w.spec().name(), diagnosis, curves)));
  return diagnosis;
}

}  // namespace octavo
