#pragma once

#include <map>
#include <memory>
#include <string>

#include "kernels/backend.h"

namespace octavo {

// Picks the fastest convolution that is right on this CPU, and checks it once for each problem.
class FastConvolutions {
 public:
  // Null if `spec` is no convolution or, with a warning, if no fast kernel will do.
  std::unique_ptr<Kernel> NewKernel(Backend& backend, const KernelSpec& spec);

 private:
  std::map<std::string, int> choices_;  // By DescribeConv.
};

}  // namespace octavo
