// The files in a tar archive, as GNU tar, BSD tar and Python write it.
#pragma once

#include "absl/functional/function_ref.h"
#include "base/files.h"

namespace octavo {

struct TarMember {
  std::string name;
  int64_t offset, bytes;  // Of its content.
  bool is_link;
};

// Visits its regular files and links, in order, also past the end of one archive that another
// follows. Errors name the archive.
absl::Status ForEachMember(const InputFile& archive,
                           absl::FunctionRef<absl::Status(const TarMember&)> visit);

}  // namespace octavo
