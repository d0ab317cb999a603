#pragma once

#include <functional>

#include "formats/weights/pretrained.h"

namespace octavo {

// Whether a model is said to have so many classes or, if `asks_data`, its data has.
using ClassCountTest = std::function<bool(int64_t count, bool asks_data)>;

struct OnnxOptions {
  Shape input;      // In place of the only input's own sizes, unless it is empty.
  std::string cut;  // Ends the model; what is unsupported after that is no error.
  // Of the only output, for a loss that takes logits. A LogSoftmax counts as a softmax.
  bool drop_last_softmax = false, drop_last_sigmoid = false;
  // These two tell a grey image, and a map of one value a pixel, from a sequence.
  bool data_holds_images = false, has_labels = false;
  // Whether the decoding of a detector is cut off.
  bool may_detect = false;
  ClassCountTest has_classes;
  // For sizes that the file leaves open: the shape of a sample in the data's array for the input of
  // that name, or for the only input. It is empty if there is no such array.
  std::function<Shape(const std::optional<std::string>&)> sample_in_data;
};

// A float ONNX model as a graph whose images and sequences have their channels last. An error lists
// every op that is not supported.
absl::StatusOr<Pretrained> ImportOnnx(const Path& path, const OnnxOptions& options);

}  // namespace octavo
