// Chen, Liu, Gao and Han (2018): bottlenecks with PReLU, and a depthwise filter over the whole
// last image in place of pooling.
#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

ValueId FaceConv(ModelBuilder& b, const std::string& name, ValueId x, ConvNorm conv,
                 bool linear = false) {
  x = conv.Add(b, name + ".conv", name + ".bn", x);
  return linear ? x : b.Layer(name + ".prelu").Prelu(x);
}

}  // namespace

Values MobileFaceNet(ModelBuilder& b, ZooOptions options) {
  struct Stage {
    int expansion, filters, blocks, stride;
  };
  constexpr Stage kStages[] = {
      {2, 64, 5, 2}, {4, 128, 1, 2}, {2, 128, 6, 1}, {4, 128, 1, 2}, {2, 128, 2, 1}};
  ValueId x = FaceConv(b, "stem", b.input(), {options.ScaledToEights(64), 3, 2});
  x = FaceConv(b, "stem_depthwise", x, {b.Channels(x), 3, 1, /*depthwise=*/true});
  int count = 0;
  for (const Stage& stage : kStages) {
    for (int block = 0; block < stage.blocks; ++block) {
      const std::string name = absl::StrCat("blocks.", count++);
      const int stride = block == 0 ? stage.stride : 1;
      ValueId y = FaceConv(b, name + ".expand", x, {b.Channels(x) * stage.expansion});
      y = FaceConv(b, name + ".depthwise", y, {b.Channels(y), 3, stride, /*depthwise=*/true});
      y = FaceConv(b, name + ".project", y, {options.ScaledToEights(stage.filters)},
                   /*linear=*/true);
      x = stride == 1 ? b.Layer(name + ".add").Op("add", {x, y}) : y;
    }
  }
  x = FaceConv(b, "widen", x, {options.ScaledToEights(512)});
  if (!b.status().ok()) return {x};
  const Shape last = b.graph().shape(x);
  x = b.Layer("global.conv")
          .Conv(x, {.filters = last[3],
                    .window = {.kernel = {static_cast<int>(last[1]), static_cast<int>(last[2])}},
                    .groups = static_cast<int>(last[3])});
  x = FaceConv(b, "embedding", b.Layer("global.bn").BatchNorm(x), {options.outputs},
               /*linear=*/true);
  return {b.Layer("flatten").Op("flatten", {x})};
}

}  // namespace octavo
