// What Arm's Ethos-U55 and U65 run, by the report of supported operators of their compiler,
// Vela 5.2.
#pragma once

#include <string>
#include <vector>

#include "graph/ir/model_graph.h"

namespace octavo {

class QuantizedModel;

bool EthosResizes(const ModelGraph& model, const Node& resize);

// The layers that stay on the CPU beside it.
std::vector<std::string> LayersOffEthos(const QuantizedModel& model);

}  // namespace octavo
