// Where a model rounds, and which range each rounded tensor follows.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/graph.h"
#include "proto/job.pb.h"

namespace octavo {

// Marks the layers that the job leaves in float inside the integer model.
void MarkFloatLayers(Graph& model, const pb::Quantization& quantization);
bool IsLeftInFloat(const Node& node);

// Ops that become one integer layer: a first, and the affine ops and the clamp that fold into it.
using Unit = std::vector<const Node*>;

// Every node of `model`, in an order in which they can run.
std::vector<Unit> Units(const Graph& model);

// The name of the range of each value that is rounded: the input, and the output of each unit that
// does not keep its inputs' grid. Values that must share a grid share the name. A float layer's
// output is rounded only if an integer layer reads it. An output with a prescribed grid has a range
// only if it must share one.
std::map<ValueId, std::string> RangeNames(const Graph& model);

bool IsRangeName(const std::string& tensor);

// The state that holds the least and the greatest value of a range.
ValueId RangeState(Graph& step, const std::string& name);

// Refuses a model with an op that has no integer form, or whose sums could overflow. The message
// begins with a job key.
absl::Status CheckQuantizable(const Graph& model);

}  // namespace octavo
