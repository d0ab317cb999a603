#include "quant/algorithms/noise.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

float FactorAt(Factors factors, size_t channel) {
  return factors.empty() ? 1 : factors[channel % factors.size()];
}

// Between two edges the square root of the noise is close to a line.
double NoiseAtShare(std::span<const double> at_edges, double share) {
  const double place = (share - kFirstClippingEdge) / kClippingEdgeStep;
  if (place >= kClippingEdges) return 0;
  if (place < 0) return HUGE_VAL;
  const auto edge = static_cast<size_t>(place);
  const double next = edge + 1 < at_edges.size() ? at_edges[edge + 1] : 0;
  return std::pow(
      std::lerp(std::sqrt(at_edges[edge]), std::sqrt(next), place - static_cast<double>(edge)), 2);
}

}  // namespace

Factors NoiseModel::FactorsOf(ValueId id) const {
  const std::string* name = model_.FactorsOf(id);
  return name == nullptr ? Factors() : state_.at(*name).values<float>();
}

Interval NoiseModel::Extent(ValueId id, Factors factors, bool cut) const {
  const ValueStatistics& value = StatisticsOf(id);
  Interval extent = {0, 0};
  for (size_t c = 0; c < value.channels.size(); ++c) {
    const Interval own = cut ? value.Useful(c) : value.channels[c].seen;
    extent = Hull(extent, {own.low / FactorAt(factors, c), own.high / FactorAt(factors, c)});
  }
  return extent;
}

double NoiseModel::StepOf(ValueId id, Interval range) const {
  const QuantSpec* spec = model_.SpecOf(id);
  const bool symmetric = spec != nullptr && !spec->range.empty()
                             ? model_.ranges().at(spec->range).symmetric
                             : model_.target().symmetric;
  return (symmetric ? SymmetricQParamsOf : QParamsOf)(range.low, range.high).scale;
}

double NoiseModel::RoundingNoise(ValueId id, Factors factors, double step) const {
  const std::vector<ChannelStatistics>& channels = StatisticsOf(id).channels;
  double sum = 0;
  for (size_t c = 0; c < channels.size(); ++c)
    sum += channels[c].sensitivity * FactorAt(factors, c) * FactorAt(factors, c);
  return sum * step * step / 12;
}

double NoiseModel::ClippingNoise(ValueId id, float end, bool is_high) const {
  const ValueStatistics& value = StatisticsOf(id);
  const Factors factors = FactorsOf(id);
  double sum = 0;
  for (size_t c = 0; c < value.channels.size(); ++c) {
    const ChannelStatistics& channel = value.channels[c];
    const float useful = is_high ? value.Useful(c).high : value.Useful(c).low;
    if (std::abs(useful / FactorAt(factors, c)) <= std::abs(end)) continue;
    if (useful != (is_high ? channel.seen.high : channel.seen.low)) return HUGE_VAL;
    sum += NoiseAtShare(
        std::span(channel.clipping).subspan(is_high ? kClippingEdges : 0, kClippingEdges),
        end * FactorAt(factors, c) / useful);
  }
  return sum;
}

double NoiseModel::ActivationNoise(ValueId id) const {
  const QuantSpec* spec = model_.SpecOf(id);
  if (spec == nullptr || spec->inherited) return 0;
  if (spec->range.empty())
    return spec->storage == DType::kUint8 ? RoundingNoise(id, {}, spec->fixed.scale) : 0;
  if (model_.ranges().at(spec->range).only_int16) return 0;
  const Interval range = state_.at(spec->range).values<Interval>()[0];
  return RoundingNoise(id, FactorsOf(id), StepOf(id, range)) +
         ClippingNoise(id, range.low, /*is_high=*/false) +
         ClippingNoise(id, range.high, /*is_high=*/true);
}

double NoiseModel::WeightNoise(const FusedLayer& layer, Factors of_input, int bits) const {
  const ValueStatistics &output = StatisticsOf(layer.output()),
                        &input = StatisticsOf(layer.first().inputs[0]);
  const int64_t channels = model_.graph().type(layer.first().inputs[0]).columns(),
                n = output.weights.type().columns(), filters = output.weights.shape()[0],
                taps = output.weights.type().rows() / filters;
  std::vector<float> factors(channels);
  std::vector<double> variances(channels / n);  // Of a group's inputs as they are stored, summed.
  for (int64_t c = 0; c < channels; ++c) {
    const ChannelStatistics& channel = input.channels[c % input.channels.size()];
    factors[c] = FactorAt(of_input, c);
    variances[c / n] +=
        (channel.mean_square - channel.mean * channel.mean) / (factors[c] * factors[c]);
  }
  const float* w = output.weights.values<float>().data();
  double sum = 0;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const int64_t group = filter / (filters / std::ssize(variances));
    float largest = 0;
    for (int64_t tap = 0; tap < taps; ++tap, w += n) {
      for (int64_t c = 0; c < n; ++c)
        largest = std::max(largest, std::abs(w[c]) * factors[group * n + c]);
    }
    sum += output.channels[filter].sensitivity * largest * largest * variances[group];
  }
  return sum * static_cast<double>(taps) / 12 / std::pow((1 << (bits - 1)) - 1, 2);
}

double NoiseModel::WeightNoise(const FusedLayer& layer) const {
  return layer.has_quantized_weights()
             ? WeightNoise(layer, FactorsOf(layer.first().inputs[0]), layer.weight_bits)
             : 0;
}

double NoiseModel::TotalWeightNoise() const {
  double sum = 0;
  for (const FusedLayer& layer : model_.layers()) sum += WeightNoise(layer);
  return sum;
}

// Clipping that was not measured is the job's own, and is left out.
double NoiseModel::TotalNoise() const {
  double sum = TotalWeightNoise();
  for (ValueId id = 0; id < std::ssize(model_.graph().values()); ++id) {
    if (const double noise = ActivationNoise(id); std::isfinite(noise)) sum += noise;
  }
  return sum;
}

}  // namespace octavo
