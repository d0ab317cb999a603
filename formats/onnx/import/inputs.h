// What an ONNX model takes. Errors are sentences about "it".
#pragma once

#include "formats/onnx/import/import.h"
#include "formats/onnx/import/shapes.h"
#include "formats/onnx/import/structure.h"

namespace octavo {

struct OnnxInput {
  // Of its axes in a sample.
  AxisList order() const {
    return channels_first ? WithLast(shape.size(), 1) : PlainOrder(shape.size());
  }

  std::string name;
  Shape shape;  // As ONNX sees one sample.
  bool channels_first = false;
  Shape sample;
  int64_t batch = 0;                  // As the file fixes it, or 0.
  bool resized = false;               // Whether the job has replaced sizes that the file fixes.
  bool whole = false, truth = false;  // Whether it is of an integer type, and of the type bool.
  // If not 0, its values are indices, such as token ids or the 0 and 1 of a mask.
  int64_t entries = 0;
};

// Those that the outputs need. `constants` has the weights.
absl::StatusOr<std::vector<OnnxInput>> ReadInputs(const onnx::GraphProto& graph,
                                                  const Structure& structure,
                                                  const std::map<std::string, Constant>& constants,
                                                  const OnnxOptions& options);

}  // namespace octavo
