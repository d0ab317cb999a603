// TensorBoard's event files: a first record, then any number of others.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace octavo {

using Scalars = std::map<std::string, double>;  // By tag.

// Times are in Unix seconds.
std::string FirstEventRecord(double time);
std::string ScalarsRecord(double time, int64_t step, const Scalars& scalars);

// By step, up to the first record that is damaged or cut short.
std::map<int64_t, Scalars> ReadScalars(std::string_view file);

}  // namespace octavo
