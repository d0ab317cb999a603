#pragma once

#include "formats/weights/pretrained.h"

namespace octavo {

struct OnnxOptions {
  Shape input;      // In place of the model's own, unless it is empty.
  std::string cut;  // Ends the model; what is unsupported after that is no error.
  // A last Softmax or LogSoftmax is always left out, since losses take logits.
  bool drop_last_sigmoid = false;
};

// A float ONNX model as a graph in NHWC. An error lists every node that is not supported.
absl::StatusOr<Pretrained> ImportOnnx(const Path& path, const OnnxOptions& options);

}  // namespace octavo
