#include "quant/algorithms/equalization.h"

#include <algorithm>
#include <cmath>

#include "quant/factor_groups.h"

namespace octavo {
namespace {

class GroupEqualizer {
 public:
  GroupEqualizer(const NoiseModel& noise, const FactorGroup& group)
      : noise_(noise), model_(noise.model()), group_(group) {
    for (const ValueId id : group.values) {
      if (model_.OwnRange(id) != nullptr) rounded_.push_back(id);
      for (const FusedLayer* reader : model_.ReadersOf(id)) {
        if (reader->has_quantized_weights()) weighted_.push_back(reader);
        if (reader->rule() == QuantRule::kAffine &&
            model_.DecomposedOp(reader->output()) != nullptr)
          gates_.push_back(reader);
      }
    }
  }

  bool Feeds(const std::set<std::string>& weights) const {
    return std::ranges::any_of(weighted_, [&](const FusedLayer* layer) {
      return weights.contains(model_.WeightsOf(*layer).value_or(""));
    });
  }

  Equalization Best() const {
    Equalization best = {.name = group_.name, .gain = 0};
    double without = NoiseUnder({});
    for (const FusedLayer* gate : gates_) {
      best.gates.push_back(gate->name());
      if (model_.SpecOf(gate->output()) != nullptr)
        without -= noise_.RoundingNoise(
            gate->output(), {}, noise_.StepOf(gate->output(), noise_.Extent(gate->output(), {})));
    }
    for (const bool each_alike : {false, true}) {
      for (const float negative_weight : {1.0F, 3.0F}) {
        const std::vector<float> sizes = Sizes(each_alike, negative_weight);
        for (const float strength : {0.25F, 0.5F, 0.7F, 0.85F, 1.0F}) {
          std::vector<float> factors = FactorsFor(sizes, strength);
          const double gain = without - NoiseUnder(factors);
          if (gain > best.gain)
            std::tie(best.factors, best.gain) = std::pair(std::move(factors), gain);
        }
      }
    }
    return best;
  }

 private:
  double NoiseUnder(Factors factors) const {
    double sum = 0;
    for (const ValueId id : rounded_) {
      if (!model_.ranges().at(*model_.OwnRange(id)).only_int16)
        sum += noise_.RoundingNoise(id, factors, noise_.StepOf(id, noise_.Extent(id, factors)));
    }
    for (const FusedLayer* layer : weighted_)
      sum += noise_.WeightNoise(*layer, factors, layer->weight_bits);
    return sum;
  }

  // How far each channel reaches in any value, as a share of the largest. With `each_alike`, small
  // values count as much as large ones. Where the negative side is short, weighing it keeps it so.
  std::vector<float> Sizes(bool each_alike, float negative_weight) const {
    std::vector<float> sizes(group_.channels, kLeastRangeWidth);
    for (const ValueId id : rounded_) {
      const ValueStatistics& value = noise_.StatisticsOf(id);
      const Interval extent = noise_.Extent(id, {});
      const float unit =
          each_alike ? std::max({-extent.low * negative_weight, extent.high, kLeastRangeWidth}) : 1;
      for (size_t c = 0; c < sizes.size(); ++c)
        sizes[c] = std::max(
            {sizes[c], -value.Useful(c).low * negative_weight / unit, value.Useful(c).high / unit});
    }
    // A channel that was nearly dead on these samples may not be so on others.
    std::vector<float> sorted = sizes;
    std::ranges::sort(sorted);
    const float least = std::max(sorted[sorted.size() / 2] / 4, sorted.back() / 1024);
    for (float& size : sizes) size = std::max(size, least) / sorted.back();
    return sizes;
  }

  std::vector<float> FactorsFor(const std::vector<float>& sizes, float strength) const {
    std::vector<float> factors(sizes.size());
    std::ranges::transform(sizes, factors.begin(),
                           [&](float size) { return std::pow(size, strength); });
    for (const ValueId id : group_.values) {
      const ClampAttrs clamp = model_.MakerOf(id)->activation();
      for (size_t c = 0; clamp.has_high() && c < factors.size(); ++c)
        factors[c] =
            std::max(factors[c], noise_.StatisticsOf(id).channels[c].seen.high / clamp.high);
    }
    return factors;
  }

  const NoiseModel& noise_;
  const QuantizedModel& model_;
  const FactorGroup& group_;
  Values rounded_;
  std::vector<const FusedLayer*> weighted_, gates_;  // That read the group.
};

}  // namespace

std::vector<Equalization> ProposeEqualizations(const NoiseModel& noise,
                                               const std::set<std::string>& clustered) {
  std::vector<Equalization> proposals;
  for (const FactorGroup& group : FactorGroups(noise.model())) {
    const GroupEqualizer equalizer(noise, group);
    if (equalizer.Feeds(clustered)) continue;
    if (Equalization best = equalizer.Best(); best.gain > 0) proposals.push_back(std::move(best));
  }
  return proposals;
}

}  // namespace octavo
