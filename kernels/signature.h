#pragma once

#include <string>
#include <vector>

namespace octavo {

// A KernelDef as it is written down, beside its kernels. An operand is a type and a name.
//
// The type is a DTypeName, "Float" for F32 or BF16, several of those joined by "|", or "Same" for
// the type of the first input.
//
// A name ends in "?" if the operand may be left out, and in "..." if it may repeat. Its number of
// elements may follow it: "[2]" for a constant, and by the first input "[=]" for as many, "[C]"
// for the size of its last axis, and "[N]" for that of its first.
struct Signature {
  std::string names;  // Of the kernels that have it.
  std::string inputs, outputs;
  std::vector<std::string> attributes;
};

using Signatures = std::vector<Signature>;

}  // namespace octavo
