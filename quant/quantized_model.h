// The one description of a model's integer form, which training, the exporters and the debugger
// all read: its fused layers, and how each of their tensors is quantized.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "quant/fused_layers.h"
#include "quant/state.h"

namespace octavo {

// How an activation is quantized. Its scale and zero point follow from the state of its range.
struct QuantSpec {
  // As it is made. A layer of the other width reads a copy that is rounded to the same range.
  DType storage = DType::kUint8;
  // Tensors that must have the same scale and zero point share a range. It is empty where the
  // runtime prescribes them, and `fixed` then has those of 8 bits.
  std::string range;
  QuantParams fixed = {};
  // Whether its layer only moves values, which so keep the scale and zero point of its inputs.
  bool inherited = false;
};

// The state that holds the least and the greatest real value of some tensors.
struct Range {
  Values values;                        // That are rounded to it.
  pb::Quantization::Settings settings;  // `ranges` is always set.
  bool only_int16 = true;               // Whether none of its values is ever stored in 8 bits.
  bool symmetric = false;               // Whether the zero point of its int8 values is 0.

  const char* qparams_kernel() const {
    return symmetric ? "symmetric_qparams" : "asymmetric_qparams";
  }
};

// Names an activation alike under every scheme: the model's value, and 0 or the place inside its
// op's decomposition.
using Origin = std::pair<ValueId, int>;

class QuantizedModel {
 public:
  QuantizedModel() = default;
  QuantizedModel(const ModelGraph& model, Scheme scheme);

  // The float model, in which the ops that the target lacks are decomposed. It computes the same
  // function from the same tensors, unless it ApproximatesOps. All value ids here are this graph's.
  const ModelGraph& graph() const { return graph_; }
  const Scheme& scheme() const { return scheme_; }
  const Target& target() const { return scheme_.target; }
  const std::vector<FusedLayer>& layers() const { return layers_; }
  // By the names of their tensors.
  const std::map<std::string, Range>& ranges() const { return ranges_; }

  // Null for a value that is never quantized, or that is inside a fused layer.
  const QuantSpec* SpecOf(ValueId id) const;
  // The name of the range that a value is rounded to where it is made; else null.
  const std::string* OwnRange(ValueId id) const;
  // The name of the factors by which a value's channels are stored divided; else null.
  const std::string* FactorsOf(ValueId id) const;
  // Of an input or an output. It is 16 bits only where the job itself says so.
  DType PortStorage(ValueId id) const;

  // The layer whose output a value is; null for an input.
  const FusedLayer* MakerOf(ValueId id) const;
  // The value itself, or the first of those that layers have only moved into it.
  ValueId SourceOf(ValueId id) const;
  std::vector<const FusedLayer*> ReadersOf(ValueId id) const;
  // The name of a layer's quantized weights, unless it has none or they are constants.
  std::optional<std::string> WeightsOf(const FusedLayer& layer) const;
  // For a layer that has such weights: what its tensors in quant/state.h are named after.
  std::string StateNameOf(const FusedLayer& layer) const;
  Origin OriginOf(ValueId id) const { return origins_.at(id); }

  // The op whose decomposition a value lies inside, or null. Its output is not inside.
  const std::string* DecomposedOp(ValueId id) const;
  // Whether some of those compute only nearly the same function.
  bool ApproximatesOps() const;
  // What its range is named after. A layer's own name always means its output, on any target.
  std::string NameOf(const FusedLayer& layer) const;

  // Whether a float layer reads the value, whether another kind does, and whether a float one makes
  // it.
  bool IsReadInFloat(ValueId id) const { return read_in_float_.contains(id); }
  bool IsReadQuantized(ValueId id) const { return read_quantized_.contains(id); }
  bool IsMadeInFloat(ValueId id) const { return made_in_float_.contains(id); }

 private:
  void WidenCoarseLayers(const ModelGraph& model);
  void DecomposeOps(const ModelGraph& model);
  std::map<ValueId, const FusedLayer*> RoundedValues() const;
  void AssignRanges();
  void SettleRanges();

  Scheme scheme_;
  ModelGraph graph_;
  std::map<ValueId, std::string> decomposed_ops_;  // By their inner values.
  std::vector<FusedLayer> layers_;
  std::map<ValueId, QuantSpec> specs_;
  std::map<std::string, Range> ranges_;
  std::map<ValueId, Origin> origins_;
  std::map<ValueId, size_t> makers_;
  std::map<ValueId, std::string> factors_;
  Values split_gates_;  // The outputs of the ops that were split.
  std::set<ValueId> read_in_float_, read_quantized_, made_in_float_;
};

}  // namespace octavo
