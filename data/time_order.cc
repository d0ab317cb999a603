#include "data/time_order.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

// How one column changes from row to row, and over a longer distance.
struct ColumnSteps {
  void Add(double near_step, double far_step) {
    if (std::isnan(near_step + far_step)) return;
    ++count;
    rises += near_step > 0 ? 1 : 0;
    falls += near_step < 0 ? 1 : 0;
    near += std::abs(near_step);
    far += std::abs(far_step);
  }
  // A counter, a constant or the key of a sort says nothing about the other columns.
  bool Fluctuates() const {
    constexpr int64_t kEnough = 60;
    return count >= kEnough && 20 * std::min(rises, falls) > std::max(rises, falls);
  }
  // The ratio is 1 for independent rows, and this one where neighbours correlate by about a third.
  bool IsSmooth() const { return near < 0.8 * far; }

  int64_t count = 0, rises = 0, falls = 0;
  double near = 0, far = 0;
};

}  // namespace

void TimeOrderTest::Add(double label, std::span<const double> values) {
  if (!WantsMore() || std::isnan(label)) return;
  ++rows_;
  columns_ = std::min(values.size(), kMostColumns);
  if (regression_) targets_.push_back(label);
  std::vector<double>& rows = by_class_[regression_ ? 0 : label];
  for (size_t i = 0; i < columns_; ++i) rows.push_back(values[i * values.size() / columns_]);
}

bool TimeOrderTest::Passes() const {
  // Sorting by the target makes each feature smooth that predicts it well.
  if (regression_ &&
      (std::ranges::is_sorted(targets_) || std::ranges::is_sorted(targets_, std::greater())))
    return false;
  std::vector<ColumnSteps> steps(columns_);
  for (const auto& [label, values] : by_class_) {
    const size_t distance = std::max<size_t>(8, values.size() / columns_ / 16) * columns_;
    for (size_t i = distance; i < values.size(); ++i)
      steps[i % columns_].Add(values[i] - values[i - columns_], values[i] - values[i - distance]);
  }
  std::erase_if(steps, [](const ColumnSteps& column) { return !column.Fluctuates(); });
  const int64_t smooth = std::ranges::count_if(steps, &ColumnSteps::IsSmooth);
  return smooth > 0 && 4 * smooth >= std::ssize(steps);
}

}  // namespace octavo
