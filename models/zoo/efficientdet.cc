// EfficientDet-Lite0 (Tan and others, 2020), at strides 8 to 128. Its backbone is named as in timm.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

constexpr int kLevels = 5, kRepeats = 3;

class EfficientDet {
 public:
  EfficientDet(ModelBuilder& b, ZooOptions options)
      : b_(b), options_(options), channels_(options.ScaledToEights(64)) {}

  Values Add() {
    constexpr int kTaps[] = {2, 4, 6};  // The last stages at strides 8, 16 and 32.
    const Values features = EfficientNetLite0Features(b_, options_);
    Values levels;
    for (const int tap : kTaps)
      levels.push_back(
          ConvNorm{channels_}.Add(b_, absl::StrCat("fpn.lateral.", levels.size()), features[tap]));
    while (levels.size() < kLevels)
      levels.push_back(Shrunk(absl::StrCat("fpn.pool.", levels.size()), levels.back()));
    for (int repeat = 0; repeat < kRepeats; ++repeat)
      levels = BothWays(absl::StrCat("fpn.cell.", repeat, "."), levels);
    Values outputs;
    for (int level = 0; level < kLevels; ++level) {
      outputs.push_back(Head("box_net", level, levels[level], 4 * options_.anchors));
      outputs.push_back(Head("class_net", level, levels[level], options_.outputs));
    }
    return outputs;
  }

 private:
  ValueId Shrunk(const std::string& name, ValueId x) {
    return b_.Layer(name).Op("max_pool", {x},
                             WindowAttrs{.kernel = {3, 3}, .stride = {2, 2}, .same = true});
  }

  ValueId Fused(const std::string& name, const Values& inputs) {
    ValueId x = inputs[0];
    for (size_t i = 1; i < inputs.size(); ++i)
      x = b_.Layer(absl::StrCat(name, ".add.", i)).Op("add", {x, inputs[i]});
    x = b_.Relu6(x);
    x = b_.Layer(name + ".conv_dw")
            .Conv(x, {.filters = channels_,
                      .window = SquareWindow(3, 1, 1),
                      .groups = static_cast<int>(channels_),
                      .init = WeightInit::kHeFanIn});
    return ConvNorm{channels_}.Add(b_, name + ".conv_pw", name + ".bn", x);
  }

  // One cell of the BiFPN.
  Values BothWays(const std::string& prefix, const Values& inputs) {
    Values levels = inputs;
    for (int i = kLevels - 2; i >= 0; --i) {
      const std::string name = absl::StrCat(prefix, "down.", i);
      levels[i] = Fused(
          name, {inputs[i], EnlargedLike(b_.Layer(name + ".resize"), levels[i + 1], inputs[i])});
    }
    for (int i = 1; i < kLevels; ++i) {
      const std::string name = absl::StrCat(prefix, "up.", i);
      Values parts = {inputs[i], Shrunk(name + ".pool", levels[i - 1])};
      if (i + 1 < kLevels) parts.push_back(levels[i]);
      levels[i] = Fused(name, parts);
    }
    return levels;
  }

  ValueId Shared(const std::string& name, const Shape& shape, Initializer first, Layout layout) {
    if (!shared_.contains(name)) shared_[name] = b_.Parameter(name, shape, first, layout);
    return shared_[name];
  }

  // Its weights are called after `name`, and its layers after the level too.
  ValueId SharedSeparable(const std::string& name, int level, ValueId x, int64_t filters) {
    const auto convolve = [&](const char* part, const Shape& shape, WindowAttrs window) {
      const auto spread =
          static_cast<float>(std::sqrt(3.0 / static_cast<double>(Elements(SampleShape(shape)))));
      b_.Layer(absl::StrCat(name, part, ".", level));
      x = b_.Op(
          "conv",
          {x, Shared(name + part + ".weight", shape, {.spread = spread}, Layout::kChannelsLast)},
          window);
    };
    WindowAttrs depthwise = SquareWindow(3, 1, 1);
    depthwise.groups = static_cast<int>(channels_);
    convolve(".conv_dw", {channels_, 3, 3, 1}, depthwise);
    convolve(".conv_pw", {filters, 1, 1, channels_}, SquareWindow(1, 1, 0));
    return x;
  }

  // The levels share its weights, but not its batch norms.
  ValueId Head(const std::string& name, int level, ValueId x, int64_t outputs) {
    for (int i = 0; i < kRepeats; ++i) {
      x = SharedSeparable(absl::StrCat(name, ".", i), level, x, channels_);
      x = b_.Relu6(b_.Layer(absl::StrCat(name, ".", i, ".bn.", level)).BatchNorm(x));
    }
    x = SharedSeparable(name + ".predict", level, x, outputs);
    return b_.Op("bias",
                 {x, Shared(name + ".predict.conv_pw.bias", {outputs}, {}, Layout::kPlain)});
  }

  ModelBuilder& b_;
  ZooOptions options_;
  int64_t channels_;
  std::map<std::string, ValueId> shared_;
};

}  // namespace

Values EfficientDetLite0(ModelBuilder& b, ZooOptions options) {
  return EfficientDet(b, options).Add();
}

}  // namespace octavo
