// Finds images with boxes in YOLO's text files or in Pascal VOC's XML files.
#pragma once

#include <optional>

#include "orchestrator/init/recognize.h"

namespace octavo {

// `path` is a folder, or Ultralytics' YAML file. Nothing if it holds neither format.
absl::StatusOr<std::optional<Recognized>> FromBoxFiles(const Path& path);

}  // namespace octavo
