// The one description of a model's integer form, which training, the exporters and the debugger
// all read: its fused layers, and how each of their tensors is quantized.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "quant/fused_layers.h"

namespace octavo {

// How an activation is quantized. Its scale and zero point follow from the state of its range.
struct QuantSpec {
  DType storage = DType::kUint8;
  int32_t min = 0, max = kQuantMax;
  // Tensors that must have the same scale and zero point share a range. It is empty where the
  // runtime prescribes them: see OpDef::fixed_qparams.
  std::string range;
  // Whether its layer only moves values, which so keep the scale and zero point of its inputs.
  bool inherited = false;
};

// The state that holds the least and the greatest real value of some tensors.
struct Range {
  Values values;  // That are rounded to it.
  pb::Quantization::Settings settings;
};

class QuantizedModel {
 public:
  QuantizedModel() = default;
  QuantizedModel(const ModelGraph& model, Scheme scheme);

  // The float model, in which the ops that the target lacks are decomposed. It computes the same
  // function from the same tensors. All value ids here are this graph's.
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

  // The op whose decomposition a value lies inside, or null. Its output is not inside.
  const std::string* DecomposedOp(ValueId id) const;
  // What its range is named after. A layer's own name always means its output, on any target.
  std::string NameOf(const FusedLayer& layer) const;

  // Whether a float layer reads the value, whether another kind does, and whether a float one makes
  // it.
  bool IsReadInFloat(ValueId id) const { return read_in_float_.contains(id); }
  bool IsReadQuantized(ValueId id) const { return read_quantized_.contains(id); }
  bool IsMadeInFloat(ValueId id) const { return made_in_float_.contains(id); }

 private:
  void DecomposeOps(const ModelGraph& model);
  std::map<ValueId, const FusedLayer*> RoundedValues() const;
  void AssignRanges();

  Scheme scheme_;
  ModelGraph graph_;
  std::map<ValueId, std::string> decomposed_ops_;  // By their inner values.
  std::vector<FusedLayer> layers_;
  std::map<ValueId, QuantSpec> specs_;
  std::map<std::string, Range> ranges_;
  std::set<ValueId> read_in_float_, read_quantized_, made_in_float_;
};

bool IsRangeName(const std::string& tensor);

// The range of that name, in a step.
ValueId RangeState(StepGraph& step, const std::string& name);

}  // namespace octavo
