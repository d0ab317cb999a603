// What a kernel is asked to do, and on which memory.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace octavo {

// An op's settings: lists of numbers, by name.
class Attributes {
 public:
  using Map = std::map<std::string, std::vector<double>, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  Attributes& Set(const std::string& name, std::vector<double> values) {
    entries_[name] = std::move(values);
    return *this;
  }
  bool Has(std::string_view name) const { return entries_.contains(name); }
  // Item `index` of a list, or `otherwise` if there is none.
  double Get(std::string_view name, double otherwise = 0, size_t index = 0) const {
    const auto entry = entries_.find(name);
    return entry != entries_.end() && index < entry->second.size() ? entry->second[index]
                                                                   : otherwise;
  }
  float Float(std::string_view name, float otherwise = 0) const {
    return static_cast<float>(Get(name, otherwise));
  }
  int Int(std::string_view name, int otherwise = 0, size_t index = 0) const {
    return static_cast<int>(Get(name, otherwise, index));
  }
  const Map& entries() const { return entries_; }

 private:
  Map entries_;
};

// Marks the ops of a layer that stays in float in a quantized model. Their kernels ignore it.
inline constexpr char kFloatMark[] = "left in float";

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
  const Attributes& attributes() const { return spec.attributes; }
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

// Whether a clamp to the attributes `low` and `high` is one that runtimes have by name.
inline bool IsReluOrRelu6(const Attributes& clamp) {
  return clamp.Get("low", -1) == 0 && clamp.Get("high", 6) == 6;
}

}  // namespace octavo
