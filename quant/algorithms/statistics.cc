#include "quant/algorithms/statistics.h"

#include <cmath>

#include "graph/passes/differentiate.h"
#include "graph/passes/lower.h"
#include "quant/algorithms/saturation.h"
#include "quant/frozen_model.h"

namespace octavo {
namespace {

// The probe's size, in units of an output's reach. It keeps the effects within fixed point.
constexpr double kProbeSize = 16;

// Never zero, so that values can count in units of it.
float ReachOf(Interval seen) { return std::max({-seen.low, seen.high, 1e-12F}); }

float ReachOf(const ValueStatistics& value) {
  Interval seen = {0, 0};
  for (const ChannelStatistics& channel : value.channels) seen = Hull(seen, channel.seen);
  return ReachOf(seen);
}

// The third input of the kernel `channel_effects`. An end at which its readers saturate stays
// there.
Tensor InverseEnds(const ValueStatistics& value) {
  const auto count = std::ssize(value.channels);
  Tensor tensor({DType::kFloat32, {3, count}});
  const std::span<float> inverses = tensor.values<float>();
  for (int64_t c = 0; c < count; ++c) {
    const Interval seen = value.channels[c].seen;
    if (seen.low < -1e-12F && seen.low > value.unsaturated.low) inverses[c] = 1 / seen.low;
    if (seen.high > 1e-12F && seen.high < value.unsaturated.high)
      inverses[count + c] = 1 / seen.high;
    inverses[2 * count + c] = 1 / ReachOf(seen);
  }
  return tensor;
}

// The signs less their row's mean, at the same size.
ValueId Centred(StepGraph& step, ValueId signs, float size) {
  const TensorType type = step.type(signs);
  const ValueId standardized =
      step.EmitAll("standardize_rows", {signs}, {type, {DType::kFloat32, {2, type.rows()}}},
                   LayerNormAttrs{1e-6 * size * size})[0];
  return step.Emit("affine",
                   {standardized, step.Constant(FloatVector(std::vector(type.columns(), size))),
                    step.Constant(Tensor(Floats(type.columns())))},
                   type);
}

ValueId JoinVectors(StepGraph& step, const Values& parts) {
  int64_t count = 0;
  for (const ValueId part : parts) count += step.type(part).elements();
  return step.Emit("concat", parts, Floats(count));
}

}  // namespace

Statistics::Statistics(const QuantizedModel& model, bool ignores_common_shift)
    : model_(model), ignores_common_shift_(ignores_common_shift) {
  for (const ValueId id : Measured())
    values_[model.OriginOf(id)] = {std::vector<ChannelStatistics>(model.graph().type(id).columns()),
                                   Unsaturated(model, id)};
}

Values Statistics::Measured() const {
  Values ids = model_.graph().inputs();
  std::erase_if(ids, [&](ValueId id) { return model_.graph().HoldsIndices(id); });
  for (const FusedLayer& layer : model_.layers()) {
    if (!layer.only_moves_values()) ids.push_back(layer.output());
  }
  return ids;
}

// Each value is watched as soon as it is made, so that its memory can be used again.
ValueId Statistics::EmitMinMax(StepGraph& step, const Values& inputs) const {
  std::map<ValueId, ValueId> watched;
  const auto watch = [&](ValueId id, ValueId x) {
    if (values_.contains(model_.OriginOf(id)))
      watched[id] = step.Emit("column_min_max", {WithUnpickedValues(step, x)},
                              Floats(2 * step.type(x).columns()));
  };
  for (size_t i = 0; i < inputs.size(); ++i) watch(model_.graph().inputs()[i], inputs[i]);
  LowerFloat(model_.graph(), {step}, inputs, DType::kFloat32, watch);
  Values parts = Measured();
  for (ValueId& id : parts) id = watched.at(id);
  return step.Gather(JoinVectors(step, parts));
}

void Statistics::AddMinMax(std::span<const float> result) {
  for (const Values measured = Measured(); !result.empty();) {
    for (const ValueId id : measured) {
      std::vector<ChannelStatistics>& channels = values_.at(model_.OriginOf(id)).channels;
      for (size_t c = 0; c < channels.size(); ++c)
        channels[c].seen = Hull(channels[c].seen, {result[c], result[channels.size() + c]});
      result = result.subspan(2 * channels.size());
    }
  }
  for (const FusedLayer& layer : model_.layers()) {
    if (layer.first().op == "softmax")
      CutMaskedLogits(layer.first().inputs[0], layer.first().attrs<SoftmaxAttrs>().gain);
  }
}

// A masked logit need only lie well below all others. Where it really lies would take most of the
// steps.
std::optional<float> Statistics::CutMaskedLogits(ValueId id, float gain) {
  constexpr float kHighestMask = -90, kMargin = 6;
  const FusedLayer* maker = model_.MakerOf(model_.SourceOf(id));
  ValueStatistics& value = values_.at(model_.OriginOf(model_.SourceOf(id)));
  float least = 0;
  for (const ChannelStatistics& channel : value.channels) least = std::min(least, channel.seen.low);
  if (least * gain > kHighestMask || maker == nullptr || maker->first().op == "matmul")
    return least;
  if (maker->first().op != "add" || model_.ReadersOf(id).size() > 1) return std::nullopt;
  std::optional<float> unmasked;
  for (const ValueId term : maker->first().inputs) {
    if (const std::optional<float> own = CutMaskedLogits(term, gain))
      unmasked = unmasked.value_or(0) + *own;
  }
  if (unmasked) value.unsaturated.low = *unmasked - kMargin / gain;
  return unmasked;
}

// Returns all outputs side by side, and sets `seed` to their random signs.
ValueId Statistics::EmitProbe(StepGraph& step, const Values& outputs, ValueId& seed) const {
  Values rows, signs;
  TensorType joined = {DType::kFloat32, {step.shape(outputs[0])[0], 0}};
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const int64_t width = Elements(SampleShape(step.shape(outputs[i])));
    const double size =
        kProbeSize / ReachOf(Of(model_, model_.graph().outputs()[i])) / std::sqrt(width);
    rows.push_back(step.View(outputs[i], {joined.shape[0], width}));
    signs.push_back(step.Emit("random_signs", {step.Context()}, step.type(rows.back()),
                              SignAttrs{Widen(size), i}));
    if (ignores_common_shift_) {
      const ValueId centred =
          Centred(step, step.View(signs.back(), step.shape(outputs[i])), Widen(size));
      signs.back() = step.View(centred, step.shape(rows.back()));
    }
    joined.shape[1] += width;
  }
  seed = step.Emit("concat", signs, joined);
  return step.Emit("concat", rows, joined);
}

ValueId Statistics::EmitEffects(StepGraph& step, const Values& inputs) const {
  std::map<ValueId, ValueId> made;
  for (size_t i = 0; i < inputs.size(); ++i) made[model_.graph().inputs()[i]] = inputs[i];
  const Values outputs = LowerFloat(model_.graph(), {step}, inputs, DType::kFloat32,
                                    [&](ValueId id, ValueId x) { made[id] = x; });
  ValueId seed = kNone;
  const ValueId probed = EmitProbe(step, outputs, seed);
  Values wanted = Measured(), parts;
  for (ValueId& id : wanted) id = made.at(id);
  const std::map<ValueId, ValueId> gradients =
      Differentiate(step, probed, seed, wanted, DType::kFloat32);
  for (const ValueId id : Measured()) {
    const ValueId x = made.at(id);
    const TensorType type = step.type(x);
    // No output may depend on it.
    const ValueId dx =
        gradients.contains(x) ? gradients.at(x) : step.Emit("clamp", {x}, type, ClampAttrs{0, 0});
    const ValueId effects =
        step.Emit("channel_effects", {x, dx, step.Constant(InverseEnds(Of(model_, id)))},
                  {DType::kFloat32, {type.shape[0], kChannelEffects, type.columns()}});
    parts.push_back(step.Emit("column_sums", {effects}, Floats(kChannelEffects * type.columns())));
  }
  return step.SumOverBatch(JoinVectors(step, parts));
}

void Statistics::AddEffects(std::span<const float> result) {
  for (const ValueId id : Measured()) {
    std::vector<ChannelStatistics>& channels = values_.at(model_.OriginOf(id)).channels;
    const auto regions = static_cast<double>(model_.graph().shape(id)[0]);  // Of a sample, or 1.
    for (size_t c = 0; c < channels.size(); ++c) {
      ChannelStatistics& channel = channels[c];
      const auto row = [&](size_t effect) -> double {
        return result[effect * channels.size() + c];
      };
      const double reach = ReachOf(channel.seen);
      channel.mean += row(kChannelMean) * reach / regions;
      channel.mean_square += row(kChannelMeanSquare) * reach * reach / regions;
      channel.sensitivity += row(kSquaredGradients) / (reach * reach);
      for (size_t i = 0; i < channel.clipping.size(); ++i) {
        channel.clipping[i] += row(kClippingEffects + i);
        channel.clipped_squares[i] += row(kClippedSquares + i) / regions;
      }
    }
    result = result.subspan(kChannelEffects * channels.size());
  }
}

double Statistics::VarianceOfProbedOutputs() const {
  constexpr double kLeastShare = 1e-4;
  double total = 0;
  for (const ValueId id : model_.graph().outputs()) {
    const ValueStatistics& output = Of(model_, id);
    double variance = 0;
    for (const ChannelStatistics& channel : output.channels)
      variance += channel.mean_square - channel.mean * channel.mean;
    total += std::max(kLeastShare, variance / static_cast<double>(output.channels.size()) /
                                       std::pow(ReachOf(output), 2));
  }
  return total * kProbeSize * kProbeSize;
}

absl::Status Statistics::Conclude(int64_t samples, const TensorMap& tensors) {
  // The gradient is blind where a later unit is off, though clipping may turn it on. So clipping
  // also costs what errors of its size do on average.
  constexpr double kBlindWeight = 2;
  const auto count = static_cast<double>(samples);
  for (auto& [origin, value] : values_) {
    for (ChannelStatistics& channel : value.channels) {
      channel.mean /= count;
      channel.mean_square /= count;
    }
  }
  const double unit = count * VarianceOfProbedOutputs();
  for (auto& [origin, value] : values_) {
    for (ChannelStatistics& channel : value.channels) {
      channel.sensitivity /= unit;
      for (size_t i = 0; i < channel.clipping.size(); ++i) {
        const double end = i < kClippingEdges ? channel.seen.low : channel.seen.high;
        channel.clipping[i] = channel.clipping[i] / unit + kBlindWeight * channel.sensitivity *
                                                               end * end *
                                                               channel.clipped_squares[i] / count;
      }
    }
  }
  TensorMap with_ranges = tensors;
  for (const auto& [name, range] : model_.ranges()) with_ranges[name] = Tensor(Floats(2));
  ASSIGN_OR_RETURN(FrozenModel frozen, Freeze(model_, with_ranges));
  for (auto& [id, weights] : frozen.weights)
    values_.at(model_.OriginOf(id)).weights = std::move(weights.unrounded);
  return absl::OkStatus();
}

bool Statistics::AreFinite() const {
  return std::ranges::all_of(
      values_, [](const auto& entry) { return std::isfinite(ReachOf(entry.second)); });
}

}  // namespace octavo
