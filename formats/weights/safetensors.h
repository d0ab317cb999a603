#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/tensor.h"

namespace octavo {

using Metadata = std::map<std::string, std::string>;

// A safetensors file's header, with views of the bytes that it describes.
struct Safetensors {
  struct Entry {
    TensorType type;
    std::string_view bytes;
  };
  std::map<std::string, Entry> tensors;
  Metadata metadata;
  std::string_view header;  // Of a file that has been parsed.
};

// An error's message is a clause that says what is wrong with the file. A valid file with a type
// that octavo lacks is Unimplemented.
absl::StatusOr<Safetensors> ParseSafetensors(std::string_view file);

absl::Status WriteSafetensors(const Path& path, const Safetensors& contents);

}  // namespace octavo
