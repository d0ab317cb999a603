#pragma once

#include "kernels/collective.h"

namespace octavo {

// Runs each pass of a convolution, or of a matrix product, against its definition. Each must be
// the work of `provider`: see Kernel.
absl::Status TestConvolutions(Backend& backend, bool as_matrix_product, DType floats,
                              const std::string& provider);

// Has the GPU check the three passes of a tuned convolution against their definitions.
absl::Status TestTunedKernels(Backend& gpu);

// Sums `bytes` of known values over the ranks a few times, checks the result, and returns the
// seconds of the fastest.
absl::StatusOr<double> TimeSum(Backend& backend, Collective& collective, int ranks, int64_t bytes);

}  // namespace octavo
