#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

ValueId InvertedResidual(ModelBuilder& b, const std::string& name, ValueId x, int expansion,
                         int64_t filters, int stride) {
  const int64_t hidden = b.Channels(x) * expansion;
  int part = 0;
  const auto next_part = [&] { return absl::StrCat(name, ".conv.", part++); };
  ValueId y = expansion == 1 ? x : b.Relu6(ConvNorm{hidden}.Add(b, next_part(), x));
  y = b.Relu6(ConvNorm{hidden, 3, stride, /*depthwise=*/true}.Add(b, next_part(), y));
  const std::string projection = next_part();
  y = ConvNorm{filters}.Add(b, projection, next_part(), y);
  return stride == 1 && b.Channels(x) == filters ? b.Layer(name + ".add").Op("add", {x, y}) : y;
}

}  // namespace

Values MobileNetV2Features(ModelBuilder& b, ZooOptions options) {
  struct Stage {
    int expansion, filters, blocks, stride;
  };
  constexpr Stage kStages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                               {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  Values features = {
      b.Relu6(ConvNorm{options.ScaledToEights(32), 3, 2}.Add(b, "features.0", b.input()))};
  for (const Stage& stage : kStages) {
    for (int block = 0; block < stage.blocks; ++block)
      features.push_back(InvertedResidual(
          b, absl::StrCat("features.", features.size()), features.back(), stage.expansion,
          options.ScaledToEights(stage.filters), block == 0 ? stage.stride : 1));
  }
  return features;
}

Values MobileNetV2(ModelBuilder& b, ZooOptions options) {
  ValueId x = MobileNetV2Features(b, options).back();
  x = b.Relu6(
      ConvNorm{std::max<int64_t>(1280, options.ScaledToEights(1280))}.Add(b, "features.18", x));
  x = b.Layer("avgpool").Op("global_avg_pool", {x});
  x = b.Layer("classifier.0").Dropout(x, 0.2);
  return {b.Layer("classifier.1").Dense(x, options.outputs, /*bias=*/true)};
}

}  // namespace octavo
