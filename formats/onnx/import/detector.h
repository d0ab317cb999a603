// Ends an imported detector before its decoding, where boxes and scores do not yet share a scale.
#pragma once

#include "formats/onnx/import/box_fitting.h"
#include "formats/onnx/import/recognize.h"
#include "formats/onnx/import/weights.h"

namespace octavo {

struct CutDetector {
  Values outputs;  // As models/anchors.h has them.
  std::optional<pb::BoxCoding> coding;
  std::string notice;
  // If the decoding is of an unknown kind, it stays, and there are these layers in place of
  // outputs.
  std::vector<std::string> decoding_layers;
};

// For a model whose layers are in `b`, up to the heads at least. `batch` is as the file fixes it,
// or 0. Nothing if it is no detector.
std::optional<CutDetector> CutOffDecoding(Decoding& decoding, const KnownValues& known,
                                          int64_t batch, const ClassCountTest& has_classes,
                                          ModelBuilder& b, ImportedWeights& weights);

// The names in a model's metadata, as Ultralytics writes them: {0: 'person', 1: 'bicycle'}.
std::vector<std::string> ClassesInMetadata(const onnx::ModelProto& model);

}  // namespace octavo
