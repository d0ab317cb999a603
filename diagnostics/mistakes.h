// One sample that a model gets wrong, as a person would want to see it.
#pragma once

#include <optional>

#include "data/images/picture.h"
#include "training/training_job.h"

namespace octavo {

struct Mistake {
  std::string name, truth, answer;
  // The model's input, if that is an image. It is shrunk, and its wrong pixels are tinted.
  std::string png;
  Size size;  // Of that input, in whose pixels the boxes are.
  std::vector<Box> true_boxes, found_boxes;
};

// For a sample of the validation data. Nothing if the model has given it the right class.
absl::StatusOr<std::optional<Mistake>> DescribeMistake(const TrainingJob& job, int64_t index,
                                                       const SampleOutputs& outputs);

}  // namespace octavo
