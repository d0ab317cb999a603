#pragma once

#include "data/images/mask.h"
#include "data/pipeline.h"

namespace octavo {

// Gives samples their labels as a task takes them: an int32 class, a standardized float32 value,
// an array of such values or of probabilities, an int32 class for each pixel, where -1 is ignored,
// or a BoxLabel.
class Labeller {
 public:
  // `sample` is the shape of the samples.
  static absl::StatusOr<std::unique_ptr<Labeller>> Create(DatasetPtr dataset,
                                                          const Pipeline& pipeline,
                                                          const Shape& sample);

  const TensorType& type() const { return type_; }
  // `view` is where a sample that was framed lies in its image.
  absl::Status Write(int64_t index, const View& view, char* label) const;

 private:
  Labeller(DatasetPtr dataset, const Pipeline& pipeline, std::vector<double> places);
  absl::Status WriteMask(int64_t index, const View& view, int32_t* labels) const;

  absl::Status WriteBoxes(int64_t index, const View& view, char* label) const;
  void WriteTarget(int64_t index, float* label) const;

  DatasetPtr dataset_;
  std::vector<double> places_;         // The label for each of the data set's classes.
  std::vector<int32_t> pixel_labels_;  // The same, if the samples have masks.
  TensorType type_;
  bool labelled_, object_masks_;
  std::optional<Size> boxed_;  // The size of samples, if their labels are boxes.
  double mean_, deviation_;
  std::vector<double> target_means_, target_deviations_;  // Along the last axis, or none.
  Cache<Mask> masks_;
};

}  // namespace octavo
