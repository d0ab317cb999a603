// Where a model rounds, and which range each rounded tensor follows.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/ir/graph.h"
#include "proto/job.pb.h"
#include "quant/scheme.h"

namespace octavo {

// Marks the layers that the job leaves in float inside the integer model.
void MarkFloatLayers(Graph& model, const pb::Quantization& quantization);
bool IsLeftInFloat(const Node& node);

// Whether such a layer reads the model's input, which is then not rounded for it.
bool ReadsRealInput(const Graph& model);

// Ops that become one integer layer: a first, and the affine ops and the clamp that fold into it.
using Unit = std::vector<const Node*>;

// Every node of `model`, in an order in which they can run.
std::vector<Unit> Units(const Graph& model);

// Whether the target computes a layer that is not left in float on real values, between two
// roundings.
bool RunsBetweenRoundings(const Node& node, const Target& target);

// The name of the range of each value that is rounded: the input, and the output of each unit that
// does not keep its inputs' grid. Values that must share a grid share the name. A float layer's
// output is rounded only if an integer layer reads it. An output with a prescribed grid has a range
// only if it must share one.
std::map<ValueId, std::string> RangeNames(const Graph& model, const Target& target);

// By the name of the range, from all the layers that share it.
std::map<std::string, pb::Quantization::Settings> RangeSettings(const Graph& model,
                                                                const Scheme& scheme);

bool IsRangeName(const std::string& tensor);

// The state that holds the least and the greatest value of a range.
ValueId RangeState(Graph& step, const std::string& name);

// Refuses a model with an op that has no integer form, or whose sums could overflow. The message
// begins with a job key.
absl::Status CheckQuantizable(const Graph& model, const Target& target);

}  // namespace octavo
