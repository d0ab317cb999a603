#include "graph/zoo/zoo.h"

namespace octavo {
namespace {

ValueId ConvNorm(ModelBuilder& b, const std::string& conv, const std::string& norm, ValueId x,
                 int64_t filters, int kernel, int stride) {
  x = b.Layer(conv).Conv(x, {.filters = filters,
                             .window = SquareWindow(kernel, stride, kernel / 2),
                             .init = WeightInit::kHeFanOut});
  return b.Layer(norm).BatchNorm(x);
}

ValueId BasicBlock(ModelBuilder& b, const std::string& name, ValueId x, int64_t filters,
                   int stride) {
  ValueId y = b.Relu(ConvNorm(b, name + ".conv1", name + ".bn1", x, filters, 3, stride));
  y = ConvNorm(b, name + ".conv2", name + ".bn2", y, filters, 3, 1);
  if (stride != 1 || b.Channels(x) != filters) {
    x = ConvNorm(b, name + ".downsample.0", name + ".downsample.1", x, filters, 1, stride);
  }
  return b.Relu(b.Layer(name + ".add").Op("add", {y, x}));
}

}  // namespace

ValueId ResNet18(ModelBuilder& b, int64_t classes) {
  ValueId x = b.Relu(ConvNorm(b, "conv1", "bn1", b.input(), 64, 7, 2));
  x = b.Layer("maxpool").Op("max_pool", {x}, SquareWindow(3, 2, 1));
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < 2; ++block) {
      x = BasicBlock(b, absl::StrFormat("layer%d.%d", stage + 1, block), x, 64 << stage,
                     stage > 0 && block == 0 ? 2 : 1);
    }
  }
  x = b.Layer("avgpool").Op("global_avg_pool", {x});
  return b.Layer("fc").Dense(x, classes, /*bias=*/true);
}

}  // namespace octavo
