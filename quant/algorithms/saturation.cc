#include "quant/algorithms/saturation.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

constexpr Interval kEverything = {-kInfinity, kInfinity};

// For an affine op whose constants are the same for all channels, and else everything.
Interval BeforeAffine(const ModelGraph& model, const Node& op, Interval after) {
  const auto uniform = [&](int input) {
    const std::span<const float> values = model.value(op.inputs[input]).data.values<float>();
    return !values.empty() && std::ranges::min(values) == std::ranges::max(values) ? values[0]
                                                                                   : NAN;
  };
  const float factor = uniform(kFactor), shift = uniform(kShift);
  if (!(factor > 0) || std::isnan(shift)) return kEverything;
  return {(after.low - shift) / factor, (after.high - shift) / factor};
}

Interval ToldApartBy(const QuantizedModel& model, const FusedLayer& reader, ValueId id);

// Below what value of `id` its gate is 0, if `gate` is one.
float ClosedBelow(const QuantizedModel& model, ValueId gate, ValueId id) {
  const FusedLayer* maker = model.MakerOf(gate);
  if (maker == nullptr || !(maker->first().op == "sigmoid" || maker->activation().low == 0))
    return -kInfinity;
  const FusedLayer* before = model.MakerOf(maker->first().inputs[0]);
  if (maker->first().inputs[0] == id) return ToldApartBy(model, *maker, id).low;
  const bool is_split = maker->first().op == "sigmoid" && before != nullptr &&
                        before->first().op == "affine" && before->first().inputs[0] == id;
  return is_split ? ToldApartBy(model, *before, id).low : -kInfinity;
}

Interval ToldApartBy(const QuantizedModel& model, const FusedLayer& reader, ValueId id) {
  // In 8 bits a sigmoid rounds to its ends from 6.3 on. ONNX may leave it unrounded.
  const float sigmoid_end = model.target().qdq ? 8 : 6.3F;
  const Node& op = reader.first();
  const ClampAttrs clamp = reader.activation();
  if (op.op == "sigmoid") return {-sigmoid_end, sigmoid_end};
  if (op.op == "tanh") return {-sigmoid_end / 2, sigmoid_end / 2};
  if (op.op == "hard_swish") return {-3, kInfinity};
  if (op.op == "gelu" || op.op == "gelu_tanh") return {-4, kInfinity};
  if (op.op == "clamp") return {clamp.low, clamp.high};
  if (op.op == "mul")
    return {ClosedBelow(model, op.inputs[op.inputs[0] == id ? 1 : 0], id), kInfinity};
  if (op.op != "affine" || reader.ops.size() > (reader.has_activation() ? 2 : 1))
    return kEverything;
  return BeforeAffine(model.graph(), op,
                      reader.has_activation() ? Interval{clamp.low, clamp.high}
                                              : Unsaturated(model, reader.output()));
}

}  // namespace

Interval Unsaturated(const QuantizedModel& model, ValueId id) {
  if (std::ranges::count(model.graph().outputs(), id) > 0) return kEverything;
  Interval all = {0, 0};
  for (const FusedLayer* reader : model.ReadersOf(id))
    all = Hull(all, ToldApartBy(model, *reader, id));
  return all;
}

}  // namespace octavo
