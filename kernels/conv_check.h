// Checks a backend's fast convolution against the portable definition.
#pragma once

#include <optional>
#include <string>

#include "kernels/backend.h"
#include "kernels/portable/convolution.h"

namespace octavo {

// Which pass of a convolution a kernel's name stands for, if any.
std::optional<ConvPass> ConvPassOf(const KernelSpec& spec);

// Names a convolution's pass, types and sizes. Equal descriptions mean equal problems.
std::string DescribeConv(const KernelSpec& spec);

// Runs `kernel` once on made-up values, extreme ones among them, and compares a few hundred of its
// outputs with the definition. Any difference is a DataLoss error. Where the filters are long
// enough, some integer accumulators are odd and above 2^24, which float32 cannot hold.
absl::Status CheckConv(Backend& backend, const KernelSpec& spec, Kernel& kernel);

}  // namespace octavo
