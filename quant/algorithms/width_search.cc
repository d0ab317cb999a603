#include "quant/algorithms/width_search.h"

#include <algorithm>
#include <cmath>

#include "quant/widths.h"

namespace octavo {
namespace {

using LayerNames = std::set<std::string>;

// Adds the layers that make and read a value, which must all have 16 bits for it to keep them.
// Returns whether they all can.
bool AddLayersAround(const QuantizedModel& model, ValueId id, LayerNames& layers) {
  const FusedLayer* maker = model.MakerOf(id);
  const auto add = [&](const FusedLayer& layer) {
    if (layer.storage == DType::kUint8) layers.insert(layer.name());
    return layer.storage != DType::kUint8 ||
           (StorageOn(model.target(), model.graph(), layer.first(), DType::kInt16) ==
                DType::kInt16 &&
            !model.scheme().StatesActivationBits(layer.names()));
  };
  if (maker == nullptr || std::ranges::count(model.graph().outputs(), id) > 0 || !add(*maker))
    return false;
  return std::ranges::all_of(model.ReadersOf(id), [&](const FusedLayer* reader) {
    return reader->only_moves_values() ? AddLayersAround(model, reader->output(), layers)
                                       : add(*reader);
  });
}

// A noisy value, and the layers around it that have only 8 bits so far.
struct NoisyValue {
  double noise;
  LayerNames layers;
};

constexpr double kMultiplyAddsPerValue = 8;

struct Work {
  double multiply_adds = 0, values = 0;
};

std::map<std::string, Work> WorkIn8Bits(const QuantizedModel& model) {
  std::map<std::string, Work> work;
  for (const FusedLayer& layer : model.layers()) {
    if (layer.storage != DType::kUint8) continue;
    const auto values = static_cast<double>(model.graph().type(layer.output()).elements());
    // In 16 bits, a hard swish gets the affine op of a split gate.
    work[layer.name()].multiply_adds +=
        layer.first().op == "hard_swish" ? values : MultiplyAddsOf(model.graph(), layer);
    work[layer.name()].values += values;
    // Unlike weights, an embedding's table would double in size.
    if (DefOf(layer.first()).takes_indices)
      work[layer.name()].multiply_adds +=
          kMultiplyAddsPerValue *
          static_cast<double>(model.graph().type(layer.first().inputs[1]).elements());
  }
  return work;
}

}  // namespace

std::vector<std::string> ChooseInt16Layers(const NoiseModel& noise, double noise_share,
                                           double work_share) {
  constexpr double kLeastGain = 0.005;
  const QuantizedModel& model = noise.model();
  std::vector<NoisyValue> values;
  for (const FusedLayer& layer : model.layers()) {
    NoisyValue value = {noise.ActivationNoise(layer.output())};
    if (value.noise > 0 && std::isfinite(value.noise) &&
        AddLayersAround(model, layer.output(), value.layers))
      values.push_back(std::move(value));
  }
  const std::map<std::string, Work> work = WorkIn8Bits(model);
  double left = noise.TotalNoise(),
         budget = work_share * AllMultiplyAdds(model) - AllMultiplyAdds(model, DType::kInt16);
  std::vector<std::string> chosen;
  for (const double goal = noise_share * left; left > goal;) {
    NoisyValue best = {0};
    double best_merit = 0, best_multiply_adds = 0;
    for (const NoisyValue& candidate : values) {
      double gain = 0, multiply_adds = 0, time = 1;
      for (const NoisyValue& other : values)
        gain += std::ranges::includes(candidate.layers, other.layers) ? other.noise : 0;
      for (const std::string& layer : candidate.layers) {
        multiply_adds += work.at(layer).multiply_adds;
        time += work.at(layer).multiply_adds + kMultiplyAddsPerValue * work.at(layer).values;
      }
      if (multiply_adds > budget || gain < kLeastGain * left || gain / time <= best_merit) continue;
      best = {gain, candidate.layers};
      best_merit = gain / time;
      best_multiply_adds = multiply_adds;
    }
    if (best.noise == 0) break;
    left -= best.noise;
    budget -= best_multiply_adds;
    chosen.insert(chosen.end(), best.layers.begin(), best.layers.end());
    for (NoisyValue& value : values)
      std::erase_if(value.layers,
                    [&](const std::string& layer) { return best.layers.contains(layer); });
    std::erase_if(values, [](const NoisyValue& value) { return value.layers.empty(); });
  }
  return chosen;
}

std::vector<std::string> ChooseInt4Layers(const NoiseModel& noise, int64_t bytes) {
  struct Narrowing {
    std::string layer;
    int64_t saved;
    double noise;
  };
  const QuantizedModel& model = noise.model();
  std::vector<Narrowing> all, taken;
  for (const FusedLayer& layer : model.layers()) {
    if (!model.WeightsOf(layer) || layer.weight_bits <= 4 || !CanPackWeights(model, layer) ||
        model.scheme().StatesWeightBits(layer.name()))
      continue;
    const int64_t saved = model.graph().type(layer.first().inputs[1]).elements() / 2;
    if (saved > 0)
      all.push_back({layer.name(), saved,
                     noise.WeightNoise(layer, noise.FactorsOf(layer.first().inputs[0]), 4)});
  }
  std::ranges::stable_sort(
      all, {}, [](const Narrowing& one) { return one.noise / static_cast<double>(one.saved); });
  for (size_t i = 0; i < all.size() && bytes > 0; bytes -= all[i++].saved) taken.push_back(all[i]);
  // The last may have saved so much that some before it can keep their bits.
  std::ranges::stable_sort(taken, std::greater(), &Narrowing::noise);
  std::vector<std::string> chosen;
  for (const Narrowing& one : taken) {
    if (bytes + one.saved <= 0) {
      bytes += one.saved;
    } else {
      chosen.push_back(one.layer);
    }
  }
  return chosen;
}

}  // namespace octavo
