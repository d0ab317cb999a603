// YOLOX-Nano (Ge and others, 2021): a CSPDarknet of separable convolutions, a path aggregation
// neck, and a head without anchors, at strides 8 to 32.
#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

class Yolox {
 public:
  Yolox(ModelBuilder& b, ZooOptions options) : b_(b), options_(options) {}

  Values Add() {
    Values outputs;
    for (int level = 0; const ValueId x : Neck(Backbone()))
      std::ranges::copy(Head(absl::StrCat("head.", level++), x), std::back_inserter(outputs));
    return outputs;
  }

 private:
  // The paper counts channels at four times this width.
  int64_t Channels(int64_t full) const { return options_.ScaledToEights(full / 4); }

  ValueId Conv(const std::string& name, ValueId x, const ConvNorm& conv) {
    return b_.Silu(conv.Add(b_, name + ".conv", name + ".bn", x));
  }

  ValueId Separable(const std::string& name, ValueId x, int64_t filters, int stride = 1) {
    x = Conv(name + ".dconv", x, {b_.Channels(x), 3, stride, /*depthwise=*/true});
    return Conv(name + ".pconv", x, {filters});
  }

  ValueId Joined(const std::string& name, const Values& parts) {
    return b_.Layer(name + ".concat").Op("concat", parts);
  }

  // Half of the channels pass through the blocks, and the others around them.
  ValueId CrossStage(const std::string& name, ValueId x, int64_t filters, int blocks, bool adds) {
    const int64_t half = filters / 2;
    ValueId y = Conv(name + ".conv1", x, {half});
    for (int i = 0; i < blocks; ++i) {
      const std::string block = absl::StrCat(name, ".m.", i);
      const ValueId branch = Separable(block + ".conv2", Conv(block + ".conv1", y, {half}), half);
      y = adds ? b_.Layer(block + ".add").Op("add", {y, branch}) : branch;
    }
    return Conv(name + ".conv3", Joined(name, {y, Conv(name + ".conv2", x, {half})}), {filters});
  }

  // Three pools of 5 in a row equal those of 5, 9 and 13.
  ValueId PooledPyramid(const std::string& name, ValueId x) {
    const int64_t filters = b_.Channels(x);
    Values parts = {Conv(name + ".conv1", x, {filters / 2})};
    for (int i = 0; i < 3; ++i)
      parts.push_back(b_.Layer(absl::StrCat(name, ".m.", i))
                          .Op("max_pool", {parts.back()}, SquareWindow(5, 1, 2)));
    return Conv(name + ".conv2", Joined(name, parts), {filters});
  }

  Values Backbone() {
    // The paper's stem moves 2x2 pixels into channels before a 3x3 convolution, which equals this.
    ValueId x = b_.Layer("backbone.stem.conv")
                    .Conv(b_.input(), {.filters = Channels(64),
                                       .window = SquareWindow(6, 2, 2),
                                       .init = WeightInit::kHeFanOut});
    x = b_.Silu(b_.Layer("backbone.stem.bn").BatchNorm(x));
    Values features;
    for (int stage = 2; const int blocks : {1, 3, 3, 1}) {
      const std::string name = absl::StrCat("backbone.dark", stage);
      const int64_t filters = Channels(32 << stage);
      const bool is_last = stage++ == 5;
      x = Separable(name + ".down", x, filters, /*stride=*/2);
      if (is_last) x = PooledPyramid(name + ".spp", x);
      features.push_back(x = CrossStage(name + ".csp", x, filters, blocks, /*adds=*/!is_last));
    }
    return {features.begin() + 1, features.end()};
  }

  Values Neck(Values levels) {
    for (int i = 2; i > 0; --i) {
      const std::string name = absl::StrCat("neck.down.", i - 1);
      const int64_t filters = b_.Channels(levels[i - 1]);
      levels[i] = Conv(name + ".lateral", levels[i], {filters});
      const ValueId coarse = EnlargedLike(b_.Layer(name + ".resize"), levels[i], levels[i - 1]);
      levels[i - 1] = CrossStage(name + ".csp", Joined(name, {coarse, levels[i - 1]}), filters, 1,
                                 /*adds=*/false);
    }
    for (int i = 1; i < 3; ++i) {
      const std::string name = absl::StrCat("neck.up.", i);
      const int64_t filters = b_.Channels(levels[i]);
      const ValueId fine = Separable(name + ".down", levels[i - 1], filters, /*stride=*/2);
      levels[i] = CrossStage(name + ".csp", Joined(name, {fine, levels[i]}), 2 * filters, 1,
                             /*adds=*/false);
    }
    return levels;
  }

  Values Head(const std::string& name, ValueId x) {
    const int64_t filters = Channels(256);
    x = Conv(name + ".stem", x, {filters});
    const auto branch = [&](const std::string& part) {
      return Separable(name + part + ".1", Separable(name + part + ".0", x, filters), filters);
    };
    const auto predict = [&](const char* part, ValueId features, int64_t outputs) {
      return b_.Layer(name + part)
          .Conv(features, {.filters = outputs, .window = SquareWindow(1, 1, 0), .bias = true});
    };
    const ValueId places = branch(".box_convs");
    return {predict(".boxes", places, 4), predict(".objectness", places, 1),
            predict(".classes", branch(".class_convs"), options_.outputs)};
  }

  ModelBuilder& b_;
  ZooOptions options_;
};

}  // namespace

Values YoloxNano(ModelBuilder& b, ZooOptions options) { return Yolox(b, options).Add(); }

}  // namespace octavo
