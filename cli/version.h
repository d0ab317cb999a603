#pragma once

#include <string>

namespace octavo {

// The version, the commit and the backends of this build, a line each.
std::string VersionText();

}  // namespace octavo
