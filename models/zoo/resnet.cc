#include "models/zoo/zoo.h"

namespace octavo {
namespace {

// The convolutions on a block's long way.
using Branch = std::vector<ConvNorm> (*)(int64_t filters, int stride);

ValueId ResidualBlock(ModelBuilder& b, const std::string& name, ValueId x,
                      const std::vector<ConvNorm>& branch, int stride) {
  ValueId y = x;
  for (size_t i = 1; i <= branch.size(); ++i) {
    y = branch[i - 1].Add(b, absl::StrFormat("%s.conv%d", name, i),
                          absl::StrFormat("%s.bn%d", name, i), y);
    if (i < branch.size()) y = b.Relu(y);
  }
  if (stride != 1 || b.Channels(x) != b.Channels(y))
    x = ConvNorm{b.Channels(y), 1, stride}.Add(b, name + ".downsample", x);
  return b.Relu(b.Layer(name + ".add").Op("add", {y, x}));
}

Values ResNetStages(ModelBuilder& b, ZooOptions options, const std::vector<int>& blocks,
                    Branch branch) {
  ValueId x = b.Relu(ConvNorm{options.Scaled(64), 7, 2}.Add(b, "conv1", "bn1", b.input()));
  x = b.Layer("maxpool").Op("max_pool", {x}, SquareWindow(3, 2, 1));
  Values stages;
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < blocks[stage]; ++block) {
      const int stride = stage > 0 && block == 0 ? 2 : 1;
      x = ResidualBlock(b, absl::StrFormat("layer%d.%d", stage + 1, block), x,
                        branch(options.Scaled(64 << stage), stride), stride);
    }
    stages.push_back(x);
  }
  return stages;
}

ValueId ResNetHead(ModelBuilder& b, ZooOptions options, const Values& stages) {
  const ValueId x = b.Layer("avgpool").Op("global_avg_pool", {stages.back()});
  return b.Layer("fc").Dense(x, options.outputs, /*bias=*/true);
}

}  // namespace

Values ResNet18Features(ModelBuilder& b, ZooOptions options) {
  return ResNetStages(b, options, {2, 2, 2, 2}, [](int64_t filters, int stride) {
    return std::vector<ConvNorm>{{filters, 3, stride}, {filters, 3}};
  });
}

Values ResNet50Features(ModelBuilder& b, ZooOptions options) {
  return ResNetStages(b, options, {3, 4, 6, 3}, [](int64_t filters, int stride) {
    return std::vector<ConvNorm>{{filters}, {filters, 3, stride}, {4 * filters}};
  });
}

Values ResNet18(ModelBuilder& b, ZooOptions options) {
  return {ResNetHead(b, options, ResNet18Features(b, options))};
}

Values ResNet50(ModelBuilder& b, ZooOptions options) {
  return {ResNetHead(b, options, ResNet50Features(b, options))};
}

}  // namespace octavo
