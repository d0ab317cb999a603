// What calibration knows of each channel of the float model: its values, and how much the model's
// outputs depend on them. One backward pass from the outputs, each with a random sign, gives that
// for all channels at once.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>

#include "kernels/portable/sensitivity.h"
#include "quant/quantized_model.h"

namespace octavo {

// Noise is the mean squared change of the model's outputs, as a share of their variance.
struct ChannelStatistics {
  Interval seen = {0, 0};
  // These follow from the gradient of the outputs.
  double mean = 0, mean_square = 0;
  double sensitivity = 0;  // The noise that errors with a variance of 1 in this channel cause.
  // The noise of clipping at each edge of the low end, and then of the high end.
  std::array<double, size_t{2}* kClippingEdges> clipping = {};
  std::array<double, size_t{2}* kClippingEdges> clipped_squares = {};  // See kClippedSquares.
};

struct ValueStatistics {
  // What a channel's values span, without what makes no difference.
  Interval Useful(size_t channel) const {
    const Interval seen = channels[channel].seen;
    return {std::max(seen.low, unsaturated.low), std::min(seen.high, unsaturated.high)};
  }

  std::vector<ChannelStatistics> channels;
  Interval unsaturated;  // Beyond it, all that reads the value has saturated.
  Tensor weights;        // Of the layer that makes it, with its batch norm folded in.
};

// They are taken from a model whose gates are all split, and then serve it under every scheme.
class Statistics {
 public:
  // `model` must outlive this. Under `ignores_common_shift`, what all channels of an output's row
  // have in common is no noise.
  explicit Statistics(const QuantizedModel& model, bool ignores_common_shift = false);

  // Those of a value that a layer only moves are its source's.
  const ValueStatistics& Of(const QuantizedModel& model, ValueId id) const {
    return values_.at(model.OriginOf(model.SourceOf(id)));
  }

  // Each emits the float model on `inputs`, and returns a result of the whole batch for the call
  // after it.
  ValueId EmitMinMax(StepGraph& step, const Values& inputs) const;
  void AddMinMax(std::span<const float> result);
  // This needs the min and max, and a batch of at most kMostSamples.
  ValueId EmitEffects(StepGraph& step, const Values& inputs) const;
  void AddEffects(std::span<const float> result);
  // After the effects of so many samples. `tensors` has the model's weights.
  absl::Status Conclude(int64_t samples, const TensorMap& tensors);

  bool AreFinite() const;

  static constexpr int kMostSamples = 128;

 private:
  // The inputs, and the outputs of the layers that do more than move values.
  Values Measured() const;
  // Of logits that a softmax multiplies by `gain`: the least that no mask has lowered, or nothing
  // if they are a mask.
  std::optional<float> CutMaskedLogits(ValueId id, float gain);
  ValueId EmitProbe(StepGraph& step, const Values& outputs, ValueId& seed) const;
  double VarianceOfProbedOutputs() const;

  const QuantizedModel& model_;
  bool ignores_common_shift_;
  std::map<Origin, ValueStatistics> values_;
};

}  // namespace octavo
