// A model of two stages, as Mask R-CNN is. Its outputs are the offsets and logits of each level's
// anchors, and then these.
#pragma once

#include "base/status.h"
#include "graph/ops/regions.h"
#include "proto/job.pb.h"

namespace octavo {

template <class Output>
struct RegionOutputs {
  explicit RegionOutputs(const std::vector<Output>& all)
      : levels(all.begin(), all.end() - kOthers),
        proposals(all.end()[-5]),
        detections(all.end()[-4]),
        masks(all.end()[-3]),
        offsets(all.end()[-2]),
        logits(all.end()[-1]) {}

  static constexpr int kOthers = 5;
  std::vector<Output> levels;
  Output proposals, detections;
  Output masks;            // A square of logits for each detection.
  Output offsets, logits;  // Of each proposal.
};

// Refuses a model that does not have those, for so many classes. The message begins with a job key.
absl::Status CheckRegionModel(const ModelGraph& model, int64_t classes);

// The model as it matches and suppresses under those settings, which it holds as attributes.
absl::StatusOr<ModelGraph> WithSettings(ModelGraph model, const pb::Loss::Detection& loss);

// Those that an ONNX file has: of a model of two stages, only the detections and their masks.
Values AnswersOf(const ModelGraph& model);

}  // namespace octavo
