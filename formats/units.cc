#include "formats/units.h"

#include "formats/checkpoint.h"

namespace octavo {

Normalization NormalizationOf(const pb::Manifest& manifest) {
  const pb::Preprocessing& p = manifest.preprocessing();
  const auto numbers = [](const auto& given, double otherwise) {
    return given.empty() ? std::vector{otherwise} : std::vector<double>(given.begin(), given.end());
  };
  return {p.wide_pixels() ? UINT16_MAX
          : p.pixels()    ? UINT8_MAX
                          : 1,
          {numbers(p.mean(), 0), numbers(p.std(), 1)}};
}

std::optional<Units> UnitsOf(const pb::Manifest& manifest) {
  const pb::Preprocessing& p = manifest.preprocessing();
  if (p.has_label_mean()) return Units{{p.label_mean()}, {p.label_std()}};
  if (!p.target_means().empty())
    return Units{{p.target_means().begin(), p.target_means().end()},
                 {p.target_stds().begin(), p.target_stds().end()}};
  if (!OutputLoss(manifest).has_reconstruction()) return std::nullopt;
  Normalization input = NormalizationOf(manifest);
  for (std::vector<double>* numbers : {&input.units.means, &input.units.deviations}) {
    for (double& number : *numbers) number *= input.divide_by;
  }
  return input.units;
}

}  // namespace octavo
