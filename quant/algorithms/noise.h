// Predicts, from the statistics alone, the noise that each rounding adds to the model's outputs.
// The methods search by this, and only what they settle on is run.
#pragma once

#include "quant/algorithms/statistics.h"

namespace octavo {

// One for each channel, or none for all ones.
using Factors = std::span<const float>;

class NoiseModel {
 public:
  // `state` has the model's factors and, for ActivationNoise, its ranges. All three must outlive
  // this.
  NoiseModel(const QuantizedModel& model, const Statistics& statistics, const TensorMap& state)
      : model_(model), statistics_(statistics), state_(state) {}

  const QuantizedModel& model() const { return model_; }
  const ValueStatistics& StatisticsOf(ValueId id) const { return statistics_.Of(model_, id); }
  Factors FactorsOf(ValueId id) const;

  // The least range that holds a value as it is stored: all of it, or what its readers tell apart.
  Interval Extent(ValueId id, Factors factors, bool cut = true) const;
  // The scale of a range in 8 bits.
  double StepOf(ValueId id, Interval range) const;

  double RoundingNoise(ValueId id, Factors factors, double step) const;
  // Of ending one side of the range there. It is infinite for what was not measured.
  double ClippingNoise(ValueId id, float end, bool is_high) const;
  // Both, for a value that is rounded to 8 bits under the state; else 0.
  double ActivationNoise(ValueId id) const;
  // Of rounding a layer's weights to the nearest, once its bias is corrected.
  double WeightNoise(const FusedLayer& layer, Factors of_input, int bits) const;
  double WeightNoise(const FusedLayer& layer) const;
  // Over the whole model.
  double TotalWeightNoise() const;
  double TotalNoise() const;

 private:
  const QuantizedModel& model_;
  const Statistics& statistics_;
  const TensorMap& state_;
};

}  // namespace octavo
