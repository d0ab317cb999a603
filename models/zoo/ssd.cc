// SSD (Liu and others, 2016) on a feature pyramid of separable convolutions, at strides 8 to 64.
#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

ValueId Separable(ModelBuilder& b, const std::string& name, ValueId x, int stride = 1) {
  const int64_t channels = b.Channels(x);
  x = b.Relu6(ConvNorm{channels, 3, stride, /*depthwise=*/true}.Add(b, name + ".depthwise", x));
  return b.Relu6(ConvNorm{channels}.Add(b, name + ".pointwise", x));
}

}  // namespace

// A scale, unlike a size, also fits the crops that a job may train on.
ValueId EnlargedLike(ModelBuilder& b, ValueId x, ValueId like) {
  if (!b.status().ok()) return x;
  const Shape from = b.graph().shape(x), to = b.graph().shape(like);
  if (to[1] == 2 * from[1] && to[2] == 2 * from[2])
    return b.Op("resize_nearest", {x}, ResizeAttrs{.scale = {2, 2}});
  return b.Op("resize_nearest", {x},
              ResizeAttrs{.size = {static_cast<int>(to[1]), static_cast<int>(to[2])}});
}

Values SsdMobileNetV2(ModelBuilder& b, ZooOptions options) {
  constexpr int kTaps[] = {6, 13, 17};  // The last features at strides 8, 16 and 32.
  const Values features = MobileNetV2Features(b, options);
  Values levels(4);
  for (int i = 2; i >= 0; --i) {
    const std::string name = absl::StrCat("pyramid.", i);
    ValueId x = ConvNorm{options.ScaledToEights(128)}.Add(b, name + ".lateral", features[kTaps[i]]);
    if (i < 2) {
      const ValueId coarse = EnlargedLike(b.Layer(name + ".resize"), levels[i + 1], x);
      x = b.Layer(name + ".add").Op("add", {x, coarse});
    }
    levels[i] = Separable(b, name, x);
  }
  levels[3] = Separable(b, "pyramid.3", levels[2], /*stride=*/2);

  Values outputs;
  for (size_t i = 0; i < levels.size(); ++i) {
    const std::string name = absl::StrCat("head.", i);
    const ValueId x = Separable(b, name, levels[i]);
    for (const auto& [part, filters] :
         {std::pair(".boxes", 4 * options.anchors), {".classes", options.outputs}})
      outputs.push_back(
          b.Layer(name + part)
              .Conv(x, {.filters = filters, .window = SquareWindow(1, 1, 0), .bias = true}));
  }
  return outputs;
}

}  // namespace octavo
