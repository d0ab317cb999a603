// How an export takes its inputs and gives its outputs.
#pragma once

#include <optional>
#include <vector>

#include "formats/units.h"
#include "graph/ir/model_graph.h"
#include "quant/targets/target.h"

namespace octavo {

struct PortOptions {
  // int8, uint8 or float32. That of a float layer is float32 in any case.
  DType io = DType::kInt8;
  int64_t batch = 1;  // 0 for any size.

  // Under export.preprocess, the inputs are samples as they are stored, of the type `raw`. If that
  // is int8, they are pixels less 128.
  std::optional<Normalization> normalization;
  DType raw = DType::kFloat32;
  // Under the same, the outputs of a model that predicts values are float32 in these units.
  std::optional<Units> units;
};

// Of the float model if `target` is null.
PortOptions PortOptionsOf(const pb::Manifest& manifest, const Target* target);
// An error's message begins with the job key.
absl::Status CheckPortOptions(const pb::Manifest& manifest, const Target& target);

// `numbers` repeat along a sample, in which `ports` lie side by side. This has those of the port
// `id`, as a tensor of its rank that can be broadcast to it.
Tensor NumbersOfPort(const std::vector<double>& numbers, const ModelGraph& model,
                     const Values& ports, ValueId id);

}  // namespace octavo
