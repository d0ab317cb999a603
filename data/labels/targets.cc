#include "data/labels/targets.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "data/tables/cells.h"

namespace octavo {

bool IsTarget(double number, const DataContext& context) {
  return context.binary ? number >= 0 && number <= 1 : std::abs(number) < 1e30;
}

const char* TargetKind(const DataContext& context) {
  return context.binary ? "not a number from 0 to 1" : "not a number";
}

std::optional<double> TargetIn(std::string_view cell, const DataContext& context) {
  std::optional<double> number = NumberIn(cell);
  if (!number) number = TruthValueIn(cell);
  return number && IsTarget(*number, context) ? number : std::nullopt;
}

std::vector<std::string> InModelsOrder(std::vector<std::string> columns,
                                       const DataContext& context) {
  const auto& known = context.known.target_columns();
  if (std::ranges::is_permutation(columns, known)) columns.assign(known.begin(), known.end());
  return columns;
}

void AddTargets(std::span<const double> targets, pb::Index& index) {
  index.mutable_targets()->Add(targets.begin(), targets.end());
  index.set_fingerprint(Hash({reinterpret_cast<const char*>(targets.data()), targets.size_bytes()},
                             index.fingerprint()));
}

}  // namespace octavo
