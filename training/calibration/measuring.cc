#include "training/calibration/measuring.h"

#include "quant/gates.h"

namespace octavo {

QuantizedModel WithSplitGates(const TrainingJob& job) {
  Scheme scheme = {job.target(), job.spec().quantization()};
  for (const Node& node : job.model.nodes()) {
    if (!job.calibrates_plainly() && IsGate(job.model, node))
      scheme.choices.add_split_gates(node.layer);
  }
  return {job.model, std::move(scheme)};
}

absl::Status MeasureMinMax(Session& session, const TrainingJob& job, CalibrationSamples samples,
                           Statistics& statistics) {
  return Observe(
             session, job, job.Recipe(/*quantized=*/false), samples,
             [&](StepGraph& step, const Values& inputs) {
               return statistics.EmitMinMax(step, inputs);
             },
             [&](std::span<const float> result) { statistics.AddMinMax(result); })
      .status();
}

absl::Status MeasureSensitivities(Session& session, const TrainingJob& job,
                                  CalibrationSamples samples, Statistics& statistics) {
  constexpr int kMicroBatches = 8;
  ASSIGN_OR_RETURN(
      const int64_t count,
      Observe(
          session, job, SmallRecipe(job, kMicroBatches, Statistics::kMostSamples / kMicroBatches),
          samples,
          [&](StepGraph& step, const Values& inputs) {
            return statistics.EmitEffects(step, inputs);
          },
          [&](std::span<const float> result) { statistics.AddEffects(result); }));
  ASSIGN_OR_RETURN(const TensorMap weights, session.state().Save(std::not_fn(IsRunState)));
  return statistics.Conclude(count, weights);
}

}  // namespace octavo
