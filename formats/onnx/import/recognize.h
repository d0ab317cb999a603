// Recognizes the functions and norms that exporters spell out in several nodes. Each exporter
// spells them in its own way, so the nodes are judged by what they compute.
#pragma once

#include "formats/onnx/import/importing.h"

namespace octavo {

struct Recognized {
  std::string input;  // The one activation that the nodes depend on.
  Importer importer;
};

// The values of the nodes so far.
struct KnownValues {
  std::map<std::string, Activation> activations;
  std::map<std::string, Constant> constants;
};

// What `last` and the nodes before it compute, if that is an op of octavo's.
std::optional<Recognized> Recognize(const onnx::NodeProto& last, const Structure& structure,
                                    const KnownValues& known);

}  // namespace octavo
