#pragma once

#include <memory>
#include <string>

#include "kernels/collective.h"

namespace octavo {

int NcclVersion();

absl::StatusOr<std::string> NewNcclId();

absl::StatusOr<std::unique_ptr<Collective>> NewNcclCollective(const std::string& id, int rank,
                                                              int ranks, double timeout_seconds);

}  // namespace octavo
