#pragma once

#include <string>
#include <vector>

namespace octavo {

// A KernelDef as it is written down. An operand is a type and a name. The type is a DTypeName,
// "Float" for F32 or BF16, several of those joined by "|", or "Same" for the type of the first
// input. A name ends in "?" if the operand may be left out, and in "..." if it may repeat.
struct Signature {
  std::string names;  // Of the kernels that have it.
  std::string inputs, outputs;
  std::string attributes;
};

std::vector<Signature> SignatureTable();

}  // namespace octavo
