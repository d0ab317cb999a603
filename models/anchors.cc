#include "models/anchors.h"

#include <numbers>

#include "base/text.h"
#include "graph/ops/op.h"
#include "kernels/portable/window.h"
#include "models/model.h"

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

using Strides = std::array<double, 2>;  // Down and across.

// The pixels of the input between two places of each image, where the layers' strides tell.
std::map<ValueId, Strides> KnownStrides(const ModelGraph& model) {
  std::map<ValueId, Strides> known = {{model.inputs()[0], {1, 1}}};
  for (const Node& node : model.nodes()) {
    const auto window = node.attrs<WindowAttrs>();
    const auto resize = node.attrs<ResizeAttrs>();
    const bool has_strides =
        window.kernel[0] > 0 || node.op == "pad" || resize.scale != ResizeAttrs().scale;
    const Shape out = model.shape(node.outputs[0]);
    const auto source = std::ranges::find_if(node.inputs, [&](ValueId id) {
      const Shape in = model.shape(id);
      return known.contains(id) && model.IsImage(id) && model.IsImage(node.outputs[0]) &&
             (has_strides || (in[1] == out[1] && in[2] == out[2]));
    });
    if (source == node.inputs.end()) continue;
    Strides& strides = known[node.outputs[0]] = known[*source];
    for (int i = 0; i < 2; ++i) {
      const double step = window.stride[i] / resize.scale[i];
      strides[i] *= node.op == "conv_transpose" ? 1 / step : step;
    }
  }
  return known;
}

}  // namespace

int64_t AnchorsPerPlace(const pb::Model::Anchors& spec) {
  return std::ssize(ScalesOf(spec)) * std::ssize(RatiosOf(spec));
}

absl::Status CheckDetector(const ModelGraph& model, const pb::Model::Anchors& spec,
                           int64_t classes) {
  const Values& outputs = model.outputs();
  if (outputs.size() % 2 != 0 || !model.IsImage(model.inputs()[0]))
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

std::vector<AnchorLevel> AnchorLevels(const ModelGraph& model, const pb::Model::Anchors& spec) {
  constexpr double kStridesInSize = 2.5;
  const Shape image = model.shape(model.inputs()[0]);
  const Values& outputs = model.outputs();
  const std::map<ValueId, Strides> known = KnownStrides(model);
  std::vector<AnchorLevel> levels;
  for (int i = 0; i < std::ssize(outputs); i += 2) {
    const Shape grid = model.shape(outputs[i]);
    const auto stride = [&](int axis) {
      return known.contains(outputs[i])
                 ? known.at(outputs[i])[axis - 1]
                 : static_cast<double>(image[axis]) / static_cast<double>(grid[axis]);
    };
    AnchorLevel& level = levels.emplace_back(AnchorLevel{grid[1], grid[2], stride(1), stride(2)});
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

std::string LayerThatShifts(const ModelGraph& model, const ModelGraph& on_crops) {
  for (const Node& node : model.nodes()) {
    if (!node.attrs<WindowAttrs>().same) continue;
    const Window whole = WindowOf(model.shape(node.inputs[0]), node.attrs<WindowAttrs>()),
                 cropped = WindowOf(on_crops.shape(node.inputs[0]), node.attrs<WindowAttrs>());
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
