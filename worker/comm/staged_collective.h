#pragma once

#include <memory>

#include "kernels/collective.h"

namespace octavo {

// Sums a device's memory by way of the host, for ranks that share a GPU, which NCCL refuses.
std::unique_ptr<Collective> NewStagedCollective(Backend& device,
                                                std::unique_ptr<Collective> on_host);

}  // namespace octavo
