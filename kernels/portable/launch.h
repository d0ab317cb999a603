// Portable kernels are written once, as function templates over a launcher, which each backend
// supplies. A launcher runs OCTAVO_PORTABLE lambdas under these patterns, one after another:
//
//   Once(f)                   f().
//   Map(rows, columns, f)     f(r, c) for each element, in any order.
//   ReduceColumns(rows, columns, Reducer(), value, finish)
//                             finish(c, total of value(r, c) over r). The eight rows from each
//                             multiple of eight are visited in order, by one thread.
//   ReduceRows(rows, columns, Reducer(), value, finish)
//                             finish(r, total of value(r, c) over c).
//   ReduceWindows(window, channels, Reducer(), value, finish)
//                             finish(output pixel, c, total of value(input pixel, c, tap) under
//                             it).
//   ReduceWindowsOver(window, channels, Reducer(), value, finish)
//                             finish(input pixel, c, total of value(output pixel, c, tap) over it).
//   Accumulate(count, x, limit, shift, sums, faults)
//                             Adds ToFixedPoint(x[i] * GainOfShift(shift)) to sums[i], which other
//                             streams add to as well. An x[i] not below `limit` in size raises
//                             *faults instead.
//
// A launcher takes totals in an order that depends on the sizes alone.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "base/status.h"
#include "kernels/call.h"
#include "kernels/portable/numbers.h"
#include "kernels/signature.h"

namespace octavo {

// What a reduction carries. Reducers that need one number leave the second at zero.
template <class T>
struct Pair {
  T first;
  T second = T{};
};

template <class T>
struct Sum {
  using Number = T;
  OCTAVO_PORTABLE static Pair<T> Identity() { return {}; }
  OCTAVO_PORTABLE static Pair<T> Merge(Pair<T> a, Pair<T> b) { return {a.first + b.first}; }
};

struct TwoSums {
  using Number = float;
  OCTAVO_PORTABLE static Pair<float> Identity() { return {}; }
  OCTAVO_PORTABLE static Pair<float> Merge(Pair<float> a, Pair<float> b) {
    return {a.first + b.first, a.second + b.second};
  }
};

// The least of the first numbers and the greatest of the second.
template <class T>
struct MinMax {
  using Number = T;
  OCTAVO_PORTABLE static Pair<T> Identity() {
    if constexpr (std::is_same_v<T, float>) {
      return {kInfinity, -kInfinity};
    } else {
      return {INT32_MAX, INT32_MIN};
    }
  }
  OCTAVO_PORTABLE static Pair<T> Merge(Pair<T> a, Pair<T> b) {
    return {Min(a.first, b.first), Max(a.second, b.second)};
  }
};

// The earliest greatest first number, with the second that came with it.
struct ArgMax {
  using Number = float;
  OCTAVO_PORTABLE static Pair<float> Identity() { return {-kInfinity}; }
  OCTAVO_PORTABLE static Pair<float> Merge(Pair<float> a, Pair<float> b) {
    return {Max(a.first, b.first), b.first > a.first ? b.second : a.second};
  }
};

// Only the types below have one.
template <class T>
inline constexpr DType kDTypeOf = T::kDType;
template <>
inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <>
inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::kUint8;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;

// Kernels by name and by the type of their first input.
template <class Launcher>
class KernelTable {
 public:
  using Function = void (*)(Launcher&, const Call&);

  template <class FirstInput>
  void Add(const std::string& name, Function function) {
    OCTAVO_CHECK(functions_.emplace(std::pair(name, kDTypeOf<FirstInput>), function).second);
  }
  // Null if there is none.
  Function Find(const KernelSpec& spec) const {
    const auto entry = functions_.find({spec.name, spec.inputs.front().dtype});
    return entry == functions_.end() ? nullptr : entry->second;
  }

 private:
  std::map<std::pair<std::string, DType>, Function> functions_;
};

}  // namespace octavo
