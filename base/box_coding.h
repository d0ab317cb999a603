// How the raw outputs of an imported detector tell boxes, where that is not octavo's own way.
#pragma once

#include <array>
#include <span>

#include "base/boxes.h"

namespace octavo {

// As pb::BoxCoding::Function, whose comments say what they are.
enum class BoxFunction {
  kIdentity,
  kExp,
  kSigmoid,
  kSquaredSigmoid,
  kSoftplus,
  kRelu,
  kTanh,
  kExpectedBin,
};

inline double SigmoidOf(double logit) { return 1 / (1 + std::exp(-logit)); }

// Of one value, or for kExpectedBin of a logit for each bin.
inline double ValueOf(BoxFunction function, std::span<const float> raw) {
  const double x = raw[0];
  switch (function) {
    case BoxFunction::kIdentity:
      return x;
    case BoxFunction::kExp:
      return std::exp(x);
    case BoxFunction::kSigmoid:
      return SigmoidOf(x);
    case BoxFunction::kSquaredSigmoid:
      return SigmoidOf(x) * SigmoidOf(x);
    case BoxFunction::kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case BoxFunction::kRelu:
      return std::max(x, 0.0);
    case BoxFunction::kTanh:
      return std::tanh(x);
    case BoxFunction::kExpectedBin:
      break;
  }
  const double most = std::ranges::max(raw);
  double total = 0, weighted = 0;
  for (size_t bin = 0; bin < raw.size(); ++bin) {
    total += std::exp(raw[bin] - most);
    weighted += std::exp(raw[bin] - most) * static_cast<double>(bin);
  }
  return weighted / total;
}

// Each of a box's four numbers is a shift plus a gain times a function of its raw values.
struct CodedAnchor {
  std::array<double, 4> shifts, gains;
};

// The numbers are left, top, right and bottom, or else the centre and the size.
inline Box BoxOfNumbers(const std::array<double, 4>& numbers, bool are_corners) {
  const auto [a, b, c, d] = numbers;
  return are_corners ? Box{a, b, c - a, d - b} : Box{a - c / 2, b - d / 2, c, d};
}

}  // namespace octavo
