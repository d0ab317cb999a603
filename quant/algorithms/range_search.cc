#include "quant/algorithms/range_search.h"

#include <algorithm>
#include <cmath>

#include "quant/frozen_model.h"

namespace octavo {
namespace {

Interval ExtentOfAll(const NoiseModel& noise, const Range& range, bool cut) {
  Interval extent = {0, 0};
  for (const ValueId id : range.values)
    extent = Hull(extent, noise.Extent(id, noise.FactorsOf(id), cut));
  return extent;
}

Interval LeastNoise(const NoiseModel& noise, const Range& range, Interval extent) {
  constexpr int kTrials = 30;
  constexpr double kShrink = 0.95;
  // New samples reach further than those that were seen.
  constexpr double kClippingWeight = 2;
  std::array<std::vector<std::pair<float, double>>, 2> ends;  // Each with its noise.
  for (const bool is_high : {false, true}) {
    for (int trial = 0; trial < kTrials; ++trial) {
      const float end =
          (is_high ? extent.high : extent.low) * static_cast<float>(std::pow(kShrink, trial));
      double sum = 0;
      for (const ValueId id : range.values)
        sum += kClippingWeight * noise.ClippingNoise(id, end, is_high);
      ends[is_high ? 1 : 0].emplace_back(end, sum);
    }
  }
  double at_step_of_one = 0, least = HUGE_VAL;
  for (const ValueId id : range.values)
    at_step_of_one += noise.RoundingNoise(id, noise.FactorsOf(id), 1);
  Interval best = extent;
  for (const auto& [low, below] : ends[0]) {
    for (const auto& [high, above] : ends[1]) {
      const double total =
          below + above + at_step_of_one * std::pow(noise.StepOf(range.values[0], {low, high}), 2);
      if (total < least) std::tie(best, least) = std::pair(Interval{low, high}, total);
    }
  }
  return best;
}

bool HoldsOutput(const QuantizedModel& model, const std::string& range) {
  return std::ranges::any_of(model.graph().outputs(), [&](ValueId id) {
    return model.SpecOf(id) != nullptr && model.SpecOf(id)->range == range;
  });
}

// The samples show only some of an embedding's entries.
bool HoldsEmbedding(const QuantizedModel& model, const Range& range) {
  return std::ranges::any_of(range.values, [&](ValueId id) {
    return model.MakerOf(id) != nullptr && DefOf(model.MakerOf(id)->first()).takes_indices;
  });
}

// For samples that reach further, unless nothing can.
Interval WithHeadroom(const QuantizedModel& model, const Range& range, Interval extent,
                      float factor) {
  const auto is_bounded = [&](ValueId id) {
    return model.MakerOf(id) != nullptr && model.MakerOf(id)->activation().has_high();
  };
  return std::ranges::all_of(range.values, is_bounded)
             ? extent
             : Interval{extent.low * factor, extent.high * factor};
}

Interval ChooseRange(const NoiseModel& noise, const std::string& name, RangeSearch search) {
  const Range& range = noise.model().ranges().at(name);
  const pb::Quantization::Settings& settings = range.settings;
  if (settings.range_size() == 2)
    return Hull({0, 0}, {Widen(settings.range(0)), Widen(settings.range(1))});
  const Interval whole = ExtentOfAll(noise, range, /*cut=*/false);
  if (search == RangeSearch::kMinMax || settings.calibration().has_min_max() ||
      Clips(settings.calibration()) || HoldsEmbedding(noise.model(), range))
    return whole;
  const Interval useful = ExtentOfAll(noise, range, /*cut=*/true);
  if (range.only_int16) return WithHeadroom(noise.model(), range, useful, 2);
  if (search == RangeSearch::kRoomy) return WithHeadroom(noise.model(), range, useful, 1.25F);
  Interval chosen = search == RangeSearch::kLeastNoise && !HoldsOutput(noise.model(), name)
                        ? LeastNoise(noise, range, useful)
                        : useful;
  // The zero point is rounded, which moves both ends. A cut end must stay where its readers
  // saturate.
  const auto step = static_cast<float>(noise.StepOf(range.values[0], chosen));
  if (useful.low > whole.low && chosen.low < 0) chosen.low -= step / 2;
  if (useful.high < whole.high && chosen.high > 0) chosen.high += step / 2;
  return chosen;
}

// The real value of one step of what the layer rescales to its output.
double UnitOfAccumulators(const FrozenModel& frozen, const FusedLayer& layer,
                          const std::map<std::string, double>& widenings) {
  const bool multiplies = DefOf(layer.first()).multiplies;
  double unit = multiplies ? 1 : 0;
  for (const ValueId id : layer.first().inputs) {
    const QuantSpec* spec = frozen.model.SpecOf(id);
    if (spec == nullptr) continue;
    const double scale = frozen.QParamsOf(id, layer.storage).scale *
                         (widenings.contains(spec->range) ? widenings.at(spec->range) : 1);
    unit = multiplies ? unit * scale : std::max(unit, scale);
  }
  const bool convolves = layer.rule() == QuantRule::kWeighted || layer.rule() == QuantRule::kAffine;
  return convolves
             ? unit * std::ranges::max(frozen.weights.at(layer.output()).scales.values<float>())
             : unit;
}

}  // namespace

ChosenRanges ChooseRanges(const NoiseModel& noise, RangeSearch search) {
  ChosenRanges chosen;
  for (const auto& [name, range] : noise.model().ranges()) {
    const Interval own = ChooseRange(noise, name, search),
                   whole = ExtentOfAll(noise, range, /*cut=*/false);
    chosen.ranges[name] = FloatVector({own.low, own.high});
    if (range.settings.range().empty() && (own.low > whole.low || own.high < whole.high))
      chosen.narrowed.push_back(name);
  }
  return chosen;
}

absl::StatusOr<TensorMap> FloorRanges(const QuantizedModel& model, const TensorMap& tensors) {
  // XNNPACK takes multipliers under 256, and LiteRT's hard swish and 16-bit convolutions under 128.
  constexpr double kMostMultiplier = 64;
  ASSIGN_OR_RETURN(const FrozenModel frozen, Freeze(model, tensors));
  std::map<std::string, double> widenings;
  for (const FusedLayer& layer : model.layers()) {
    const std::string* range = model.OwnRange(layer.output());
    if (layer.form != FusedLayer::kInteger || range == nullptr ||
        DefOf(layer.first()).fixed_qparams || DefOf(layer.first()).takes_any_scales)
      continue;
    const double needed = UnitOfAccumulators(frozen, layer, widenings) / kMostMultiplier /
                          frozen.QParamsOf(layer.output()).scale;
    if (needed > 1.001 && std::isfinite(needed))
      widenings[*range] = std::max(widenings[*range], needed);
  }
  TensorMap widened;
  for (const auto& [name, factor] : widenings) {
    Interval range = tensors.at(name).values<Interval>()[0];
    if (range.high - range.low < kLeastRangeWidth) range = {0, 1};
    widened[name] = FloatVector({Widen(range.low * factor), Widen(range.high * factor)});
  }
  return widened;
}

}  // namespace octavo
