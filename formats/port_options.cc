#include "formats/port_options.h"

#include "quant/targets/checks.h"

namespace octavo {

PortOptions PortOptionsOf(const pb::Manifest& manifest, const Target* target) {
  const pb::Export& settings = manifest.job().export_();
  PortOptions options = {target != nullptr ? IoType(settings, *target) : DType::kFloat32,
                         settings.batch()};
  if (!settings.preprocess()) return options;
  options.normalization = NormalizationOf(manifest);
  if (options.normalization->divide_by == UINT8_MAX)
    options.raw = settings.has_io() ? options.io : DType::kUint8;
  options.units = UnitsOf(manifest);
  return options;
}

absl::Status CheckPortOptions(const pb::Manifest& manifest, const Target& target) {
  const PortOptions options = PortOptionsOf(manifest, &target);
  if (!target.edge_tpu || !options.normalization ||
      (options.raw != DType::kFloat32 && !options.units))
    return absl::OkStatus();
  return BadInput(
      "export.preprocess needs floats for readings and for predicted values, and the Edge TPU has "
      "none. Remove it, and scale as the export's description says.");
}

Tensor NumbersOfPort(const std::vector<double>& numbers, const ModelGraph& model,
                     const Values& ports, ValueId id) {
  int64_t first = 0;
  for (auto port = ports.begin(); *port != id; ++port) first += model.type(*port).elements();
  const TensorType type = model.type(id);
  const bool is_by_channel = type.columns() % std::ssize(numbers) == 0;
  Tensor tensor({DType::kFloat32,
                 is_by_channel ? WithRank({1, type.columns()}, type.shape.size()) : type.shape});
  for (float& number : tensor.values<float>())
    number = static_cast<float>(numbers[first++ % numbers.size()]);
  return tensor;
}

}  // namespace octavo
