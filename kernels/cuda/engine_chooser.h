#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/cuda/engine.h"

namespace octavo {

// Gives each convolution the first library engine that builds and agrees with the portable
// definition. Equal convolutions share an engine.
class EngineChooser {
 public:
  // Builds an engine for each of these convolutions, in parallel. NewKernel checks it.
  void Precompile(std::span<const KernelSpec> convolutions);

  // Null, after a warning, if no engine is usable.
  absl::StatusOr<std::unique_ptr<Kernel>> NewKernel(Backend& backend, const KernelSpec& spec);

 private:
  struct Choice {
    Engine engine;
    std::string name;
  };

  absl::StatusOr<Choice> Choose(Backend& backend, const KernelSpec& spec);

  // Both are keyed by DescribeConv.
  std::map<std::string, std::vector<EngineOffer>> precompiled_;
  std::map<std::string, Choice> choices_;
};

}  // namespace octavo
