#include "training/calibration/ranges.h"

#include "quant/algorithms/histograms.h"
#include "quant/algorithms/range_search.h"

namespace octavo {

absl::Status NarrowByHistograms(Session& session, const TrainingJob& job,
                                CalibrationSamples samples) {
  const QuantizedModel& model = job.quantized_model;
  std::set<std::string> names;
  for (const auto& [name, range] : model.ranges()) {
    if (Clips(range.settings.calibration()) && range.settings.range().empty()) names.insert(name);
  }
  if (names.empty()) return absl::OkStatus();
  std::vector<double> counts(names.size() * kHistogramBins);
  RETURN_IF_ERROR(Observe(
                      session, job, job.Recipe(/*quantized=*/false), samples,
                      [&](StepGraph& step, const Values& inputs) {
                        return Histograms(model, names, step, inputs);
                      },
                      [&](std::span<const float> some) {
                        std::ranges::transform(counts, some, counts.begin(), std::plus());
                      })
                      .status());
  ASSIGN_OR_RETURN(TensorMap ranges, session.state().Save([&](const std::string& name) {
    return names.contains(name);
  }));
  std::span<const double> rest = counts;
  for (auto& [name, tensor] : ranges) {
    Interval& range = tensor.values<Interval>()[0];
    range =
        Narrowed(range, rest.first(kHistogramBins), model.ranges().at(name).settings.calibration(),
                 model.ranges().at(name).symmetric);
    rest = rest.subspan(kHistogramBins);
  }
  return session.state().Load(ranges);
}

absl::Status ApplyRangeFloors(Session& session, const TrainingJob& job) {
  if (job.calibrates_plainly()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TensorMap tensors, session.state().Save([](const std::string& name) {
    return !IsRunState(name) || IsQuantizationState(name);
  }));
  ASSIGN_OR_RETURN(const TensorMap widened, FloorRanges(job.quantized_model, tensors));
  return session.state().Load(widened);
}

}  // namespace octavo
