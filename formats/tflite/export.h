#pragma once

#include "formats/exported.h"
#include "formats/port_options.h"
#include "quant/frozen_model.h"

namespace octavo {

absl::StatusOr<Exported> ExportTflite(const FrozenModel& frozen, const PortOptions& options,
                                      const Describer& describe);

}  // namespace octavo
