// The variables of the environment that huggingface_hub reads, with its defaults.
#pragma once

#include <string>

#include "base/files.h"

namespace octavo {

struct HubSettings {
  static HubSettings FromEnvironment();

  Path cache;
  std::string endpoint, token;
  bool offline;
  double lookup_timeout_seconds, download_timeout_seconds;
};

}  // namespace octavo
