// Finds out how a detector decodes, from what its decoding makes of random values. So it does not
// matter by which ops the file does that.
#pragma once

#include <optional>

#include "formats/onnx/import/decoding.h"
#include "formats/onnx/import/import.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// Channels of one of the decoding's heads.
struct HeadChannels {
  size_t head = 0;
  std::vector<int64_t> channels;
};

struct FittedDetector {
  // For each level: its boxes, its objectness if it has that, and its classes. Each is by anchor.
  // There are none if the decoding is of an unknown kind.
  std::vector<std::vector<HeadChannels>> levels;
  // Nothing if the file leaves its boxes undecoded, as YOLOX's own export does.
  std::optional<pb::BoxCoding> coding;
};

struct DetectorClues {
  std::vector<Shape> heads;  // As ONNX has them.
  int64_t input_height, input_width;
  ClassCountTest has_classes;  // That can tell objectness from a first class.
};

// Nothing unless the outputs are a row for each anchor. A known kind has a box, any objectness, and
// the classes there.
std::optional<FittedDetector> FitDetector(Decoding& decoding, const DetectorClues& clues);

}  // namespace octavo
