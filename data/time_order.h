#pragma once

#include <map>
#include <span>
#include <vector>

namespace octavo {

// Tells from a data set's first rows whether they were recorded one after another. A row is then
// much nearer to the one before it than to those further back. In a file that is only sorted, by
// its label or by one column, it is not.
class TimeOrderTest {
 public:
  static constexpr size_t kMostColumns = 64;

  explicit TimeOrderTest(bool regression) : regression_(regression) {}

  bool WantsMore() const { return rows_ < kMostRows; }
  // All rows have as many values. NaN stands for what is no number. Rows are compared only within
  // their class.
  void Add(double label, std::span<const double> values);
  bool Passes() const;

 private:
  static constexpr int64_t kMostRows = 20'000;

  bool regression_;
  std::vector<double> targets_;  // Of a regression.
  int64_t rows_ = 0;
  size_t columns_ = 0;
  std::map<double, std::vector<double>> by_class_;  // Row after row.
};

}  // namespace octavo
