// What a model's inputs stand for, and its outputs where they are values.
#pragma once

#include <optional>
#include <vector>

#include "proto/checkpoint.pb.h"

namespace octavo {

// An output y stands for y * deviation + mean. Both repeat along a sample's outputs.
struct Units {
  double Of(int64_t place, double output) const {
    return output * deviations[place % deviations.size()] + means[place % means.size()];
  }
  bool operator==(const Units&) const = default;

  std::vector<double> means, deviations;
};

// The model's input is (x / divide_by - mean) / deviation.
struct Normalization {
  int divide_by = 1;
  Units units = {{0}, {1}};
};

Normalization NormalizationOf(const pb::Manifest& manifest);

// Of a regression or a reconstruction.
std::optional<Units> UnitsOf(const pb::Manifest& manifest);
// Whether the loss is for one of those.
inline bool PredictsValues(const pb::Loss& loss) {
  return loss.has_mse() || loss.has_reconstruction();
}

}  // namespace octavo
