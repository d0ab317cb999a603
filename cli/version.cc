#include "cli/version.h"

#include <string_view>

#include "commit.h"

namespace octavo {

std::string VersionText() {
  const bool has_cuda = !std::string_view(OCTAVO_CUDA_VERSION).empty();
  return std::string("octavo " OCTAVO_VERSION "\ncommit " OCTAVO_COMMIT "\nbackends: cpu") +
         (has_cuda ? ", cuda " OCTAVO_CUDA_VERSION : "");
}

}  // namespace octavo
