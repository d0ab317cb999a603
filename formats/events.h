// TensorBoard's event files: a first record, then any number of others.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace octavo {

// Times are in Unix seconds.
std::string FirstEventRecord(double time);
std::string ScalarsRecord(double time, int64_t step, const std::map<std::string, double>& scalars);

}  // namespace octavo
