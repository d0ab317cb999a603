// ONNX's convolutions and pools. Those of one dimension work on images of one row.
#include <algorithm>
#include <cmath>

#include "base/layout.h"
#include "formats/onnx/import/importing.h"
#include "kernels/portable/window.h"
#include "models/rearrange.h"

namespace octavo {

namespace {

constexpr int kLargestWindow = 1 << 14;

// `groups` lists of numbers for the height and the width, of which a sequence gives the second.
template <size_t kGroups>
absl::StatusOr<std::array<int, 2 * kGroups>> WindowSizes(const Importing& n,
                                                         const std::string& name, int least,
                                                         const Shape& otherwise = {}) {
  const size_t axes = n.x().rank() == 3 ? 1 : 2;
  const Shape given =
      n.attributes.Ints(name, otherwise.empty() ? Shape(kGroups * axes, least) : otherwise);
  if (given.size() != kGroups * axes || std::ranges::min(given) < least ||
      std::ranges::max(given) > kLargestWindow)
    return BadInput("its %s must be %d numbers from %d to %d.", name, kGroups * axes, least,
                    kLargestWindow);
  std::array<int, 2 * kGroups> sizes = {};
  sizes.fill(least);
  for (size_t i = 0; i < given.size(); ++i)
    sizes[axes == 1 ? 2 * i + 1 : i] = static_cast<int>(given[i]);
  return sizes;
}

// The input's batch of images, as octavo has them.
Shape ImagesOf(const Importing& n) {
  return WithLeadingOnes(Permuted(n.x().shape, WithLast(n.x().rank(), 1)), 4);
}

absl::StatusOr<WindowAttrs> WindowFor(const Importing& n, const Shape& kernel = {}) {
  if (n.x().rank() != 3 && n.x().rank() != 4)
    return BadInput("it works on a tensor of %s, and only one and two dimensions are supported.",
                    ToString(n.x().shape));
  WindowAttrs window;
  ASSIGN_OR_RETURN(window.kernel, WindowSizes<1>(n, "kernel_shape", 1, kernel));
  ASSIGN_OR_RETURN(window.stride, WindowSizes<1>(n, "strides", 1));
  ASSIGN_OR_RETURN(window.dilation, WindowSizes<1>(n, "dilations", 1));
  ASSIGN_OR_RETURN(window.pads, WindowSizes<2>(n, "pads", 0));
  // It changes nothing for one row, and the Edge TPU takes only one dilation.
  if (window.kernel[0] == 1) window.dilation[0] = window.dilation[1];
  window.groups = static_cast<int>(std::clamp<int64_t>(n.attributes.Int("group", 1), 1, 1 << 30));
  const std::string automatic = n.attributes.Text("auto_pad", "NOTSET");
  if (automatic == "NOTSET" || automatic == "VALID") return window;
  if (automatic != "SAME_UPPER" && automatic != "SAME_LOWER")
    return BadInput("its auto_pad is none of ONNX's. Export it with pads.");
  window.pads = {};
  window.same = true;
  if (automatic == "SAME_UPPER") return window;
  // The odd pixel goes before the image.
  const Window upper = WindowOf(ImagesOf(n), window);
  window.pads = {upper.y.after, upper.x.after, upper.y.before, upper.x.before};
  window.same = false;
  return window;
}

bool IsDilated(const WindowAttrs& window) { return window.dilation != WindowAttrs().dilation; }

struct Filters {
  Tensor values;  // With a height, and with their second axis last.
  WindowAttrs window;
};

absl::StatusOr<Filters> FiltersOf(const Importing& n) {
  ASSIGN_OR_RETURN(const Constant* w, n.Weights(1, std::max<size_t>(n.x().rank(), 2)));
  ASSIGN_OR_RETURN(const WindowAttrs window, WindowFor(n, {w->shape.begin() + 2, w->shape.end()}));
  Shape shape = w->shape;
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  if (shape[2] != window.kernel[0] || shape[3] != window.kernel[1]) return Misfit();
  return Filters{
      FromChannelsFirst({{DType::kFloat32, shape}, w->Floats().data()}, Layout::kChannelsLast),
      window};
}

ValueId Convolved(Importing& n, const std::string& op, ValueId x, const Filters& filters) {
  const ValueId w = n.weights.Weight(op, filters.values, Layout::kChannelsLast);
  const ValueId y = n.b.Op(op, {x, w}, filters.window);
  if (n.constant(2) == nullptr) return y;
  return n.b.Op("bias", {y, n.weights.Bias(w, FloatVector(n.constant(2)->Floats()))});
}

absl::StatusOr<Operand> ImportConv(Importing& n) {
  ASSIGN_OR_RETURN(const Filters filters, FiltersOf(n));
  return OnImages(n, n.x(), [&](ValueId x) { return Convolved(n, "conv", x, filters); });
}

// The window with explicit pads, which also stand for output_padding and output_shape.
absl::StatusOr<WindowAttrs> WithTransposedPads(const Importing& n, const WindowAttrs& window) {
  ASSIGN_OR_RETURN(const auto extra, WindowSizes<1>(n, "output_padding", 0));
  const Shape wanted = n.attributes.Ints("output_shape"), images = ImagesOf(n);
  const bool is_wanted = wanted.size() + 2 >= n.x().rank();
  WindowAttrs ours = window;
  ours.same = false;
  for (size_t i = n.x().rank() == 3 ? 1 : 0; i < 2; ++i) {
    const double stride = window.stride[i], size = static_cast<double>(images[1 + i]);
    const double out =
        is_wanted ? static_cast<double>(wanted[wanted.size() + i - 2]) : size * stride;
    const double total =
        (size - 1) * stride + extra[i] + (window.kernel[i] - 1) * window.dilation[i] + 1 - out;
    const bool computed = is_wanted || n.attributes.Text("auto_pad", "").starts_with("SAME");
    const double before =
        !computed ? window.pads[i]
                  : std::max(0.0, window.same ? std::floor(total / 2) : std::ceil(total / 2));
    const double after = (computed ? total - before : window.pads[2 + i]) - extra[i];
    if (after <= -stride || after > kLargestWindow)
      return BadInput("its output is too far from the size that its stride gives.");
    ours.pads[i] = static_cast<int>(before);
    ours.pads[2 + i] = static_cast<int>(after);
  }
  return ours;
}

// From [inputs, H, W, outputs / groups] to [outputs, H, W, inputs / groups], turned by half a
// circle.
Tensor AsPlainFilters(const Tensor& transposed, int64_t groups) {
  const Shape& s = transposed.shape();
  const int64_t inputs = s[0] / groups, taps = s[1] * s[2];
  Tensor plain({DType::kFloat32, {groups * s[3], s[1], s[2], inputs}});
  for (int64_t at = 0; float& weight : plain.values<float>()) {
    const int64_t filter = at / inputs / taps, tap = at / inputs % taps,
                  input = filter / s[3] * inputs + at % inputs;
    weight = transposed.values<float>()[(input * taps + taps - 1 - tap) * s[3] + filter % s[3]];
    ++at;
  }
  return plain;
}

absl::StatusOr<Operand> ImportConvTranspose(Importing& n) {
  ASSIGN_OR_RETURN(Filters filters, FiltersOf(n));
  ASSIGN_OR_RETURN(filters.window, WithTransposedPads(n, filters.window));
  if (filters.window.groups == 1 && !IsDilated(filters.window))
    return OnImages(n, n.x(),
                    [&](ValueId x) { return Convolved(n, "conv_transpose", x, filters); });
  if (filters.values.shape()[0] % filters.window.groups != 0) return Misfit();
  const Tensor turned = AsPlainFilters(filters.values, filters.window.groups);
  return OnImages(n, n.x(), [&](ValueId x) {
    const PlainConvolution plain = AsPlainConvolution(n.b, x, filters.window);
    return Convolved(n, "conv", plain.x, {turned, plain.window});
  });
}

// Padding that counts towards an average is a pad op.
absl::StatusOr<Operand> ImportPool(Importing& n) {
  ASSIGN_OR_RETURN(WindowAttrs window, WindowFor(n));
  if (IsDilated(window))
    return BadInput("it has a dilation, which no integer runtime's pooling has.");
  const Window w = WindowOf(ImagesOf(n), window);
  window.ceil = n.attributes.Int("ceil_mode", 0) != 0;
  const bool pads_first = n.attributes.Int("count_include_pad", 0) != 0 && w.padded();
  if (pads_first && WindowOf(ImagesOf(n), window).output_pixels() != w.output_pixels())
    return BadInput("it has padding that counts, and ceil_mode. Leave one of them out.");
  if (pads_first) window = {.kernel = window.kernel, .stride = window.stride};
  return OnImages(n, n.x(), [&](ValueId x) {
    if (pads_first)
      x = n.b.Op("pad", {x}, PadAttrs{{w.y.before, w.x.before, w.y.after, w.x.after}});
    return n.b.Op(n.node.op_type() == "MaxPool" ? "max_pool" : "avg_pool", {x}, window);
  });
}

}  // namespace

void AddWindowImporters(Importers& importers) {
  importers["Conv"] = {ImportConv, Importer::kSettled, /*has_weights=*/true};
  importers["ConvTranspose"] = {ImportConvTranspose, Importer::kSettled, /*has_weights=*/true};
  importers["MaxPool"] = importers["AveragePool"] = {ImportPool};
}

}  // namespace octavo
