#pragma once

#include "diagnostics/debugger.h"
#include "diagnostics/pages/html.h"

namespace octavo {

// What `debug` writes.
std::string DiagnosisPage(const std::string& name, const Diagnosis& diagnosis,
                          const std::vector<Curve>& curves);

}  // namespace octavo
