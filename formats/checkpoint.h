// Checkpoints; docs/formats.md gives the format.
#pragma once

#include "base/files.h"
#include "base/tensor.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

struct Checkpoint {
  pb::Manifest manifest;
  TensorMap tensors;  // Filters are OHWI here, and OIHW in the file.
};

// Fills in the format's version and the checksums, and leaves out where the job ran.
absl::Status WriteCheckpoint(const Path& path, Checkpoint checkpoint);

// Whether a safetensors file with this metadata is one of ours.
bool IsCheckpoint(const std::map<std::string, std::string>& metadata);

// A damaged file is a DataLoss error.
absl::StatusOr<Checkpoint> ReadCheckpoint(const Path& path);

// Reads and checks the header alone.
absl::StatusOr<pb::Manifest> ReadManifest(const Path& path);

// The loss that says what a model's outputs mean. A job without labels keeps that of its source.
inline const pb::Loss& OutputLoss(const pb::Manifest& manifest) {
  return manifest.has_original_loss() ? manifest.original_loss() : manifest.job().train().loss();
}

// In a stage with `train.ema`, each average is a tensor with this before the name of its weights.
inline constexpr std::string_view kAveragePrefix = "average/";

// Puts each average in the place of its weights, since that is the model to score and to export.
void TakeAverages(TensorMap& tensors);

}  // namespace octavo
