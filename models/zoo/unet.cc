// Ronneberger, Fischer and Brox (2015), with padding that keeps sizes, and with batch norm.
#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

ValueId TwoConvs(ModelBuilder& b, const std::string& name, ValueId x, int64_t filters) {
  for (const char* part : {"1", "2"})
    x = b.Relu(ConvNorm{filters, 3}.Add(b, name + ".conv" + part, name + ".bn" + part, x));
  return x;
}

}  // namespace

Values UNet(ModelBuilder& b, ZooOptions options) {
  constexpr int kLevels = 4;
  const Shape input = b.graph().shape(b.input());
  if (b.graph().IsImage(b.input()) && (input[1] % 16 != 0 || input[2] % 16 != 0))
    b.Layer("down1").Fail(
        BadInput("it halves its input four times. Make the height and width of model.input "
                 "multiples of 16."));
  ValueId x = b.input();
  Values skips;
  for (int level = 0; level < kLevels; ++level) {
    const std::string name = absl::StrCat("down", level + 1);
    skips.push_back(TwoConvs(b, name, x, options.Scaled(64 << level)));
    x = b.Layer(name + ".pool").Op("max_pool", {skips.back()}, SquareWindow(2, 2, 0));
  }
  x = TwoConvs(b, "bottom", x, options.Scaled(64 << kLevels));
  for (int level = kLevels - 1; level >= 0; --level) {
    const std::string name = absl::StrCat("up", level + 1);
    const int64_t filters = options.Scaled(64 << level);
    x = b.Layer(name + ".upconv")
            .ConvTranspose(x, {.filters = filters, .window = SquareWindow(2, 2, 0), .bias = true});
    x = TwoConvs(b, name, b.Layer(name + ".concat").Op("concat", {skips[level], x}), filters);
  }
  return {b.Layer("head").Conv(
      x, {.filters = options.outputs, .window = SquareWindow(1, 1, 0), .bias = true})};
}

}  // namespace octavo
