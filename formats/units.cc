#include "formats/units.h"

#include "formats/checkpoint.h"

namespace octavo {

std::optional<Units> UnitsOf(const pb::Manifest& manifest) {
  const pb::Preprocessing& p = manifest.preprocessing();
  if (p.has_label_mean()) return Units{{p.label_mean()}, {p.label_std()}};
  if (!p.target_means().empty())
    return Units{{p.target_means().begin(), p.target_means().end()},
                 {p.target_stds().begin(), p.target_stds().end()}};
  if (!OutputLoss(manifest).has_reconstruction()) return std::nullopt;
  const double white = p.wide_pixels() ? UINT16_MAX : p.pixels() ? UINT8_MAX : 1;
  const auto in_stored_units = [&](const auto& given, double otherwise) {
    std::vector<double> numbers(std::max(given.size(), 1), otherwise * white);
    for (int i = 0; i < given.size(); ++i) numbers[i] = given[i] * white;
    return numbers;
  };
  return Units{in_stored_units(p.mean(), 0), in_stored_units(p.std(), 1)};
}

}  // namespace octavo
