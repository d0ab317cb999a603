#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

struct V3Block {
  int kernel, hidden, filters, stride;
  bool excites, swish;
};

ConvNorm V3Conv(int64_t filters, int kernel = 1, int stride = 1, bool depthwise = false) {
  return {filters, kernel, stride, depthwise, /*epsilon=*/1e-3, /*momentum=*/0.01};
}

ValueId SqueezeAndExcite(ModelBuilder& b, const std::string& name, ValueId x) {
  const auto mix = [&](const std::string& layer, ValueId input, int64_t filters) {
    return b.Layer(name + layer)
        .Conv(input, {.filters = filters,
                      .window = SquareWindow(1, 1, 0),
                      .bias = true,
                      .init = WeightInit::kHeFanOut});
  };
  const int64_t quarter = b.Channels(x) / 4;
  ValueId gate = b.Layer(name + ".avgpool").Op("mean", {x}, MeanAttrs{{1, 2}});
  gate = b.Relu(mix(".fc1", gate, ZooOptions::ToEights(static_cast<double>(quarter))));
  gate = b.HardSigmoid(mix(".fc2", gate, b.Channels(x)));
  return b.Layer(name + ".mul").Op("mul", {x, gate});
}

ValueId AddV3Block(ModelBuilder& b, const std::string& name, ValueId x, V3Block block,
                   ZooOptions options) {
  int part = 0;
  const auto next_part = [&] { return absl::StrCat(name, ".block.", part++); };
  const auto activate = [&](ValueId y) {
    return block.swish ? b.Op("hard_swish", {y}) : b.Relu(y);
  };
  const int64_t hidden = options.ScaledToEights(block.hidden),
                filters = options.ScaledToEights(block.filters);
  ValueId y = hidden == b.Channels(x) ? x : activate(V3Conv(hidden).Add(b, next_part(), x));
  y = activate(
      V3Conv(hidden, block.kernel, block.stride, /*depthwise=*/true).Add(b, next_part(), y));
  if (block.excites) y = SqueezeAndExcite(b, next_part(), y);
  y = V3Conv(filters).Add(b, next_part(), y);
  return block.stride == 1 && b.Channels(x) == filters ? b.Layer(name + ".add").Op("add", {x, y})
                                                       : y;
}

}  // namespace

Values MobileNetV3Small(ModelBuilder& b, ZooOptions options) {
  constexpr V3Block kBlocks[] = {
      {3, 16, 16, 2, true, false}, {3, 72, 24, 2, false, false}, {3, 88, 24, 1, false, false},
      {5, 96, 40, 2, true, true},  {5, 240, 40, 1, true, true},  {5, 240, 40, 1, true, true},
      {5, 120, 48, 1, true, true}, {5, 144, 48, 1, true, true},  {5, 288, 96, 2, true, true},
      {5, 576, 96, 1, true, true}, {5, 576, 96, 1, true, true}};
  int feature = 0;
  const auto next_feature = [&] { return absl::StrCat("features.", feature++); };
  ValueId x = b.Op("hard_swish",
                   {V3Conv(options.ScaledToEights(16), 3, 2).Add(b, next_feature(), b.input())});
  for (const V3Block& block : kBlocks) x = AddV3Block(b, next_feature(), x, block, options);
  x = b.Op("hard_swish", {V3Conv(6 * b.Channels(x)).Add(b, next_feature(), x)});
  x = b.Layer("avgpool").Op("global_avg_pool", {x});
  x = b.Op("hard_swish",
           {b.Layer("classifier.0").Dense(x, options.ScaledToEights(1024), /*bias=*/true)});
  x = b.Layer("classifier.2").Dropout(x, 0.2);
  return {b.Layer("classifier.3").Dense(x, options.outputs, /*bias=*/true)};
}

}  // namespace octavo
