// All that a first job for a data set follows from.
#pragma once

#include "data/dataset.h"
#include "orchestrator/init/recognize.h"

namespace octavo {

// The job's model. If it names none, a small one is made to suit the data.
struct StartingModel {
  bool is_pretrained() const { return !weights.empty() || !onnx.empty(); }

  std::optional<pb::Model::Zoo> zoo;
  std::string weights, onnx;
  std::string normalize = "standardize";  // As YAML; empty for inputs that go in as they are.
  int resize = 0;                         // The shorter side, if that is not the input's.
  bool states_input = true;
  int64_t new_classes = 0;  // For the head of an ONNX file that has another number.
  // Patterns of the layers that come trained, if others do not.
  std::vector<std::string> backbone;
  std::vector<std::string> backbone_batch_norms;
};

struct Draft {
  void Skip(const absl::Status& example) {
    skip = true;
    first_broken = std::string(example.message());
    data.notes.push_back(absl::StrCat("Broken samples are skipped. ", example.message()));
  }
  bool masks() const { return !facts.mask_values.empty(); }
  bool boxes() const { return !facts.category_ids.empty(); }
  bool has_one_class_each() const {
    return !data.regression && !data.multi_label && !masks() && !boxes();
  }
  bool is_scored() const { return holdout || data.validation; }

  Recognized data;
  Dataset::Facts facts;  // Of the training data.
  Shape input;
  StartingModel model;
  std::optional<pb::Data::Holdout> holdout;
  bool skip = false, has_rare_class = false;
  std::string first_broken;  // Why the first sample that is skipped cannot be read.
  // Of image files.
  int typical_side = 0;      // The shorter one.
  bool photographs = false;  // Whether they are larger than a small network's input.
  bool has_wide_pixels = false;
  double small_object = 0;  // The side of one, as a share of its image's longer side.
};

}  // namespace octavo
