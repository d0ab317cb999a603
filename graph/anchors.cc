#include "graph/anchors.h"

#include <numbers>

#include "base/text.h"
#include "graph/model.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace {

std::vector<double> ScalesOf(const pb::Model::Anchors& spec) {
  if (spec.scales().empty()) return {1, std::numbers::sqrt2};
  return {spec.scales().begin(), spec.scales().end()};
}

std::vector<double> RatiosOf(const pb::Model::Anchors& spec) {
  if (spec.ratios().empty()) return {0.5, 1, 2};
  return {spec.ratios().begin(), spec.ratios().end()};
}

// A power of two where halving, rounded up, explains the size.
double StrideOf(int64_t pixels, int64_t places) {
  int64_t stride = 1;
  while (CeilDivide(pixels, stride) > places) stride *= 2;
  return CeilDivide(pixels, stride) == places
             ? static_cast<double>(stride)
             : static_cast<double>(pixels) / static_cast<double>(places);
}

}  // namespace

int64_t AnchorsPerPlace(const pb::Model::Anchors& spec) {
  return std::ssize(ScalesOf(spec)) * std::ssize(RatiosOf(spec));
}

absl::Status CheckDetector(const Graph& model, const pb::Model::Anchors& spec, int64_t classes) {
  const Values& outputs = model.outputs();
  if (outputs.size() % 2 != 0 || InputShape(model).size() != 3)
    return BadInput(
        "model is no detector, which takes an image and gives pairs of outputs for boxes and "
        "classes. Use the zoo's ssd_mobilenet_v2, or name such layers in model.outputs.");
  if (!spec.sizes().empty() && spec.sizes_size() != std::ssize(outputs) / 2)
    return BadInput("model.anchors.sizes has %s, but the model has %s. Give one for each.",
                    Counted(spec.sizes_size(), "value"), Counted(std::ssize(outputs) / 2, "level"));
  if (!spec.sizes().empty() && std::ranges::max(spec.sizes()) <= 1)
    return BadInput("model.anchors.sizes is in pixels of the input. Multiply shares by its side.");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape shape = SampleShape(model.shape(outputs[i])),
                boxes = SampleShape(model.shape(outputs[i - i % 2]));
    const int64_t channels = AnchorsPerPlace(spec) * (i % 2 == 0 ? 4 : classes);
    if (boxes.size() == 3 && shape == Shape{boxes[0], boxes[1], channels}) continue;
    return BadInput(
        "model has the output %s of %s, but %s at each place, each with %s, need an image of %d "
        "channels, as large as the other of its pair. Change the layer, or model.anchors.",
        model.producer(outputs[i]).layer, ToString(shape), Counted(AnchorsPerPlace(spec), "anchor"),
        i % 2 == 0 ? "4 offsets" : Counted(classes, "class"), channels);
  }
  return absl::OkStatus();
}

std::vector<AnchorLevel> AnchorLevels(const Graph& model, const pb::Model::Anchors& spec) {
  constexpr double kStridesInSize = 2.5;
  const Shape image = model.shape(model.Find(kModelInput));
  const Values& outputs = model.outputs();
  std::vector<AnchorLevel> levels;
  for (int i = 0; i < std::ssize(outputs); i += 2) {
    const Shape grid = model.shape(outputs[i]);
    AnchorLevel& level = levels.emplace_back(
        AnchorLevel{grid[1], grid[2], StrideOf(image[1], grid[1]), StrideOf(image[2], grid[2])});
    const double size = spec.sizes().empty()
                            ? kStridesInSize * std::max(level.row_stride, level.column_stride)
                            : spec.sizes(i / 2);
    for (const double scale : ScalesOf(spec)) {
      for (const double ratio : RatiosOf(spec))
        level.shapes.push_back({size * scale * std::sqrt(ratio), size * scale / std::sqrt(ratio)});
    }
  }
  return levels;
}

std::string LayerThatShifts(const Graph& model, const Graph& on_crops) {
  for (const Node& node : model.nodes()) {
    if (!node.attributes.Has("same")) continue;
    const Window whole = WindowOf(model.shape(node.inputs[0]), node.attributes),
                 cropped = WindowOf(on_crops.shape(node.inputs[0]), node.attributes);
    if (whole.x.before != cropped.x.before || whole.y.before != cropped.y.before) return node.layer;
  }
  return "";
}

std::vector<Box> AllAnchors(const std::vector<AnchorLevel>& levels) {
  std::vector<Box> anchors;
  for (const AnchorLevel& level : levels) {
    for (int row = 0; row < level.rows; ++row) {
      for (int column = 0; column < level.columns; ++column) {
        for (const auto& [width, height] : level.shapes)
          anchors.push_back({(column + 0.5) * level.column_stride - width / 2,
                             (row + 0.5) * level.row_stride - height / 2, width, height});
      }
    }
  }
  return anchors;
}

}  // namespace octavo
