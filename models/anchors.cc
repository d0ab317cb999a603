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

absl::Status CheckCells(const ModelGraph& model, const pb::Model::Anchors& spec, int64_t classes) {
  const Values& outputs = model.outputs();
  if (spec.ByteSizeLong() > 0)
    return BadInput(
        "model.anchors is set, but the model has none: it gives objectness. Remove it.");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape shape = SampleShape(model.shape(outputs[i])),
                boxes = SampleShape(model.shape(outputs[i - i % 3]));
    const int64_t channels = std::array<int64_t, 3>{4, 1, classes}[i % 3];
    if (boxes.size() == 3 && shape == Shape{boxes[0], boxes[1], channels}) continue;
    return BadInput(
        "model has the output %s of %s, but without anchors each level gives three images of one "
        "size, with 4, 1 and %d channels. Change the layer.",
        model.producer(outputs[i]).layer, ToString(shape), classes);
  }
  return absl::OkStatus();
}

}  // namespace

size_t OutputsPerLevel(const ModelGraph& model) {
  const Values& outputs = model.outputs();
  const auto is_on_first_grid = [&](ValueId id) {
    return model.IsImage(id) && model.type(id).rows() == model.type(outputs[0]).rows();
  };
  const bool has_three = std::ranges::find_if_not(outputs, is_on_first_grid) - outputs.begin() == 3;
  return has_three && outputs.size() % 3 == 0 ? 3 : 2;
}

pb::Model::Anchors AnchorsOf(const pb::Model& spec) {
  pb::Model::Anchors anchors = spec.anchors();
  if (spec.zoo().name() == "mask_rcnn") {
    for (int stride = 4; spec.anchors().sizes().empty() && stride <= 32; stride *= 2)
      anchors.add_sizes(4 * stride);
    if (anchors.scales().empty()) anchors.add_scales(1);
  }
  if (spec.zoo().name() != "efficientdet_lite0") return anchors;
  for (int stride = 8; spec.anchors().sizes().empty() && stride <= 128; stride *= 2)
    anchors.add_sizes(3 * stride);
  for (int third = 0; spec.anchors().scales().empty() && third < 3; ++third)
    anchors.add_scales(std::exp2(third / 3.0));
  return anchors;
}

int64_t AnchorsPerPlace(const pb::Model::Anchors& spec) {
  return std::ssize(ScalesOf(spec)) * std::ssize(RatiosOf(spec));
}

std::vector<std::array<double, 2>> ShapesOfAnchors(const pb::Model::Anchors& spec, double size) {
  std::vector<std::array<double, 2>> shapes;
  for (const double scale : ScalesOf(spec)) {
    for (const double ratio : RatiosOf(spec))
      shapes.push_back({size * scale * std::sqrt(ratio), size * scale / std::sqrt(ratio)});
  }
  return shapes;
}

absl::Status CheckDetector(const ModelGraph& model, const pb::Model::Anchors& spec,
                           int64_t classes) {
  const Values& outputs = model.outputs();
  if (model.IsImage(model.inputs()[0]) && HasCells(model)) return CheckCells(model, spec, classes);
  if (outputs.size() % 2 != 0 || !model.IsImage(model.inputs()[0]))
    return BadInput(
        "model is no detector, which takes an image and gives pairs of outputs for boxes and "
        "classes. Use one of the zoo, such as yolox_nano, or name such layers in model.outputs.");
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
  const auto per_level = static_cast<int>(OutputsPerLevel(model));
  for (int i = 0; i < std::ssize(outputs); i += per_level) {
    const Shape grid = model.shape(outputs[i]);
    const auto stride = [&](int axis) {
      return known.contains(outputs[i])
                 ? known.at(outputs[i])[axis - 1]
                 : static_cast<double>(image[axis]) / static_cast<double>(grid[axis]);
    };
    AnchorLevel& level = levels.emplace_back(AnchorLevel{grid[1], grid[2], stride(1), stride(2)});
    if (per_level == 3) {
      level.shapes = {{level.column_stride, level.row_stride}};
      level.centre = 0;
      continue;
    }
    const double size = spec.sizes().empty()
                            ? kStridesInSize * std::max(level.row_stride, level.column_stride)
                            : spec.sizes(i / 2);
    level.shapes = ShapesOfAnchors(spec, size);
  }
  return levels;
}

absl::Status CheckBoxesStayInPlace(const ModelGraph& model, const ModelGraph& on_crops) {
  for (const Node& node : model.nodes()) {
    if (!node.attrs<WindowAttrs>().same) continue;
    const Window whole = WindowOf(model.shape(node.inputs[0]), node.attrs<WindowAttrs>()),
                 cropped = WindowOf(on_crops.shape(node.inputs[0]), node.attrs<WindowAttrs>());
    if (whole.x.before == cropped.x.before && whole.y.before == cropped.y.before) continue;
    return BadInput(
        "data.augment gives samples of %s, which layer %s pads otherwise than those of %s, so "
        "boxes would be learned out of place. Give its padding in pixels, or make both sizes "
        "multiples of the model's largest stride.",
        ToString(InputShape(on_crops)), node.layer, ToString(InputShape(model)));
  }
  return absl::OkStatus();
}

}  // namespace octavo
