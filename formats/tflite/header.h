// A .tflite model as a C header, for a program without files.
#pragma once

#include "base/files.h"
#include "formats/exported.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

inline bool NamesHeader(const Path& path) { return path.extension() == ".h"; }

// Its identifiers begin with `name`, as far as C allows that.
std::string HeaderText(const std::string& name, const pb::Manifest& manifest,
                       const Exported& model);

}  // namespace octavo
