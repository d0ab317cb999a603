// The custom ops that this process has loaded. Load them before any other thread asks for one.
#pragma once

#include <octavo/plugin.h>

#include <map>
#include <memory>
#include <string>

#include "base/files.h"
#include "kernels/backend.h"

namespace octavo {

// The op of a plug-in is "custom:<name>" in a graph. So is its forward kernel, of the op's inputs
// and parameters. The kernel "custom_gradient:<name>" takes those, the output and its gradient.
inline constexpr char kCustomPrefix[] = "custom:", kCustomGradientPrefix[] = "custom_gradient:";

// Loading a library twice does nothing.
absl::Status LoadPlugin(const Path& path);

// By name.
const std::map<std::string, const OctavoOp*>& CustomOps();

// The loaded op that an op's or a kernel's name stands for, or null.
const OctavoOp* FindCustomOp(const std::string& name);

// What the op's shape rule makes of these inputs, after checking that it is possible.
absl::StatusOr<OctavoLayout> LayoutOf(const OctavoOp& op, const std::vector<Shape>& inputs,
                                      const Attributes& settings);

Shape ShapeOf(const OctavoShape& shape);

// Runs on host memory, on the calling thread. Null unless `spec` names a loaded op.
std::unique_ptr<Kernel> NewCustomKernel(const KernelSpec& spec);

}  // namespace octavo
