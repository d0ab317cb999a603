#include "graph/zoo/zoo.h"

namespace octavo {
namespace {

// Layers "<name>.<first>" and the next.
ValueId ConvNorm(ModelBuilder& b, const std::string& name, int first, ValueId x, int64_t filters,
                 int kernel = 1, int stride = 1, int groups = 1) {
  x = b.Layer(absl::StrCat(name, ".", first))
          .Conv(x, {.filters = filters,
                    .window = SquareWindow(kernel, stride, kernel / 2),
                    .groups = groups,
                    .init = WeightInit::kHeFanOut});
  return b.Layer(absl::StrCat(name, ".", first + 1)).BatchNorm(x);
}

ValueId InvertedResidual(ModelBuilder& b, const std::string& name, ValueId x, int expansion,
                         int64_t filters, int stride) {
  const int64_t hidden = b.Channels(x) * expansion;
  int part = 0;
  const auto next_part = [&] { return absl::StrCat(name, ".conv.", part++); };
  ValueId y = expansion == 1 ? x : b.Relu6(ConvNorm(b, next_part(), 0, x, hidden));
  y = b.Relu6(ConvNorm(b, next_part(), 0, y, hidden, 3, stride, static_cast<int>(hidden)));
  y = ConvNorm(b, name + ".conv", part, y, filters);
  return stride == 1 && b.Channels(x) == filters ? b.Layer(name + ".add").Op("add", {x, y}) : y;
}

}  // namespace

ValueId MobileNetV2(ModelBuilder& b, int64_t classes) {
  struct Stage {
    int expansion, filters, blocks, stride;
  };
  constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                               {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  int feature = 0;
  const auto next_feature = [&] { return absl::StrCat("features.", feature++); };
  ValueId x = b.Relu6(ConvNorm(b, next_feature(), 0, b.input(), 32, 3, 2));
  for (const Stage& stage : kStages) {
    for (int block = 0; block < stage.blocks; ++block) {
      x = InvertedResidual(b, next_feature(), x, stage.expansion, stage.filters,
                           block == 0 ? stage.stride : 1);
    }
  }
  x = b.Relu6(ConvNorm(b, next_feature(), 0, x, 1280));
  x = b.Layer("avgpool").Op("global_avg_pool", {x});
  x = b.Layer("classifier.0").Dropout(x, 0.2);
  return b.Layer("classifier.1").Dense(x, classes, /*bias=*/true);
}

}  // namespace octavo
