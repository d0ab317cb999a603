#include "formats/units.h"

#include "formats/checkpoint.h"
#include "formats/port_options.h"

namespace octavo {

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
