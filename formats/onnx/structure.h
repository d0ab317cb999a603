// What must hold of an ONNX model before its nodes are looked at. Errors are sentences about "it".
#pragma once

#include <optional>

#include "base/status.h"
#include "base/tensor.h"
#include "onnx.pb.h"

namespace octavo {

absl::StatusOr<int64_t> OpsetOf(const onnx::ModelProto& model);

// The nodes that the one output depends on, in an order in which they can run.
absl::StatusOr<std::vector<const onnx::NodeProto*>> NeededNodes(const onnx::GraphProto& graph);

struct OnnxInput {
  std::string name;
  Shape shape;  // A batch of any size counts as 1.
  bool channels_first = false;
  bool resized = false;  // Whether the job has replaced sizes that the file fixes.

  std::optional<Shape> squeezed;  // Its own shape, if that has only one axis.

  // An input of three axes is a batch of grey images.
  Shape sample() const {
    if (shape.size() == 3) return {shape[1], shape[2], 1};
    return channels_first ? Shape{shape[2], shape[3], shape[1]} : SampleShape(shape);
  }
};

// The one input. `sample` replaces its sizes unless it is empty.
absl::StatusOr<OnnxInput> InputOf(const onnx::GraphProto& graph,
                                  const std::vector<const onnx::NodeProto*>& nodes, Shape sample);

}  // namespace octavo
