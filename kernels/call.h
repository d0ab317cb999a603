// What a kernel is asked to do, and on which memory.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "kernels/attribute_types.h"

namespace octavo {

// Everything about a launch that is known before the first step.
struct KernelSpec {
  std::string name;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  Attributes attributes;
};

// Device addresses of a kernel's inputs, then of its outputs. An output overlaps no input, unless
// the kernel updates it in place; then it is only an output.
using Operands = std::span<void* const>;

// One launch, as a kernel's code sees it.
struct Call {
  const KernelSpec& spec;
  Operands operands;

  const TensorType& input(size_t i) const { return spec.inputs[i]; }
  const TensorType& output(size_t i) const { return spec.outputs[i]; }
  template <TypedAttributes T>
  T attrs() const {
    return spec.attributes.As<T>();
  }
  template <class T>
  const T* In(size_t i) const {
    return static_cast<const T*>(operands[i]);
  }
  template <class T>
  T* Out(size_t i) const {
    return static_cast<T*>(operands[spec.inputs.size() + i]);
  }
};

// The items of the int64 vector that tells kernels which micro-batch they are in.
enum ContextItem { kMicroBatchIndex, kFirstPosition, kSeed, kContextSize };

}  // namespace octavo
