// EfficientNet-B0, and its Lite form with ReLU6 and no squeeze and excitation, named as in timm.
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

struct EfficientStage {
  int blocks, expansion, kernel, stride, filters;
};

class EfficientNet {
 public:
  EfficientNet(ModelBuilder& b, ZooOptions options, bool is_lite)
      : b_(b), options_(options), is_lite_(is_lite) {}

  // The output of each stage.
  Values Features() {
    constexpr EfficientStage kStages[] = {{1, 1, 3, 1, 16}, {2, 6, 3, 2, 24},  {2, 6, 5, 2, 40},
                                          {3, 6, 3, 2, 80}, {3, 6, 5, 1, 112}, {4, 6, 5, 2, 192},
                                          {1, 6, 3, 1, 320}};
    ValueId x = Activate(ConvNorm{OuterChannels(32), 3, 2}.Add(b_, "conv_stem", "bn1", b_.input()));
    Values features;
    for (int index = 0; EfficientStage stage : kStages) {
      for (int block = 0; block < stage.blocks; ++block, stage.stride = 1)
        x = Block(absl::StrCat("blocks.", index, ".", block, "."), x, stage);
      ++index;
      features.push_back(x);
    }
    return features;
  }

  Values Add() {
    ValueId x =
        Activate(ConvNorm{OuterChannels(1280)}.Add(b_, "conv_head", "bn2", Features().back()));
    x = b_.Layer("global_pool").Op("global_avg_pool", {x});
    return {b_.Layer("classifier").Dense(x, options_.outputs, /*bias=*/true)};
  }

 private:
  // The Lite form keeps its stem and its head at every width.
  int64_t OuterChannels(int64_t channels) const {
    return is_lite_ ? channels : options_.ScaledToEights(channels);
  }

  ValueId Activate(ValueId x) { return is_lite_ ? b_.Relu6(x) : b_.Silu(x); }

  ValueId Excite(const std::string& prefix, ValueId x, int64_t squeezed) {
    const auto mix = [&](const char* layer, ValueId input, int64_t filters) {
      return b_.Layer(prefix + layer)
          .Conv(input, {.filters = filters,
                        .window = SquareWindow(1, 1, 0),
                        .bias = true,
                        .init = WeightInit::kHeFanOut});
    };
    ValueId gate = b_.Layer(prefix + "se.mean").Op("mean", {x}, MeanAttrs{{1, 2}});
    gate = Activate(mix("se.conv_reduce", gate, squeezed));
    gate = b_.Op("sigmoid", {mix("se.conv_expand", gate, b_.Channels(x))});
    return b_.Layer(prefix + "se.mul").Op("mul", {x, gate});
  }

  ValueId Block(const std::string& prefix, ValueId x, EfficientStage stage) {
    const int64_t inputs = b_.Channels(x), hidden = inputs * stage.expansion,
                  filters = options_.ScaledToEights(stage.filters);
    int norms = 0;
    const auto add = [&](const ConvNorm& conv, const char* name, ValueId y) {
      return conv.Add(b_, prefix + name, absl::StrCat(prefix, "bn", ++norms), y);
    };
    const bool expands = stage.expansion > 1;
    ValueId y = expands ? Activate(add({hidden}, "conv_pw", x)) : x;
    y = Activate(add({hidden, stage.kernel, stage.stride, /*depthwise=*/true}, "conv_dw", y));
    if (!is_lite_) y = Excite(prefix, y, inputs / 4);
    y = add({filters}, expands ? "conv_pwl" : "conv_pw", y);
    return stage.stride == 1 && inputs == filters ? b_.Layer(prefix + "add").Op("add", {x, y}) : y;
  }

  ModelBuilder& b_;
  ZooOptions options_;
  bool is_lite_;
};

}  // namespace

Values EfficientNetB0(ModelBuilder& b, ZooOptions options) {
  return EfficientNet(b, options, /*is_lite=*/false).Add();
}

Values EfficientNetLite0Features(ModelBuilder& b, ZooOptions options) {
  return EfficientNet(b, options, /*is_lite=*/true).Features();
}

Values EfficientNetLite0(ModelBuilder& b, ZooOptions options) {
  return EfficientNet(b, options, /*is_lite=*/true).Add();
}

}  // namespace octavo
