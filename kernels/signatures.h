// What each kernel takes and gives. A step's nodes are checked against this as they are emitted.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/call.h"

namespace octavo {

struct OperandDef {
  std::string name;
  std::vector<DType> dtypes;  // If there are none, it has the type of the kernel's first input.
  std::string size;           // As a Signature writes it between brackets; empty for any.
  bool optional = false, repeated = false;  // Only a last input or output is either.
};

struct KernelDef {
  std::vector<OperandDef> inputs, outputs;
  std::vector<std::string> attributes;
};

bool HasSignature(const std::string& kernel);

// The definition for that name and that type of the first input, or null.
const KernelDef* FindKernelDef(const KernelSpec& spec);

// Says how a call differs from its kernel's definition. A plug-in checks its own kernels.
absl::Status CheckSignature(const KernelSpec& spec);

// "clamp(F32[4, 8]) -> F32[4, 8] {low: 0}". Specs that differ give different texts.
std::string ToString(const KernelSpec& spec);

}  // namespace octavo
