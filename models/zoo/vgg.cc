#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

// An adaptive average pool to 7x7, where that is a whole number of pixels either way.
ValueId ToSevenBySeven(ModelBuilder& b, ValueId x) {
  const Shape in = b.graph().shape(x);
  if (!b.status().ok()) return x;
  std::array<int, 2> window = {};
  std::array<double, 2> scale = {};
  for (int i = 0; i < 2; ++i) {
    const int64_t size = in[1 + i];
    if (size > 1 && size % 7 != 0) {
      b.Fail(BadInput(
          "it pools %dx%d pixels to 7x7, which no integer runtime can. Make model.input's sides 32 "
          "or multiples of 224, or set 'cut: features' and add your own 'layers'.",
          in[1], in[2]));
    }
    window[i] = static_cast<int>(CeilDivide(size, 7));
    scale[i] = size == 1 ? 7 : 1;
  }
  if (window != std::array{1, 1}) x = b.Op("avg_pool", {x}, WindowAttrs{window, window});
  return scale == std::array{1.0, 1.0} ? x : b.Op("resize_nearest", {x}, ResizeAttrs{scale});
}

}  // namespace

Values Vgg16(ModelBuilder& b, ZooOptions options) {
  int feature = 0;
  const auto next = [&]() -> ModelBuilder& {
    return b.Layer(absl::StrCat("features.", feature++));
  };
  ValueId x = b.input();
  for (const auto& [filters, convs] : {std::pair(64, 2), {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
    for (int i = 0; i < convs; ++i) {
      x = next().Conv(x, {.filters = options.Scaled(filters),
                          .window = SquareWindow(3, 1, 1),
                          .bias = true,
                          .init = WeightInit::kHeFanIn});
      x = next().Relu(x);
    }
    x = next().Op("max_pool", {x}, SquareWindow(2, 2, 0));
  }
  x = ToSevenBySeven(b.Layer("avgpool"), x);
  // PyTorch flattens channel by channel.
  x = b.Op("flatten", {b.Layer("flatten").Op("transpose", {x}, TransposeAttrs{{3, 1, 2}})});
  for (const int first : {0, 3}) {
    x = b.Layer(absl::StrCat("classifier.", first))
            .Dense(x, options.Scaled(4096), /*bias=*/true, WeightInit::kHeFanIn);
    x = b.Layer(absl::StrCat("classifier.", first + 1)).Relu(x);
    x = b.Layer(absl::StrCat("classifier.", first + 2)).Dropout(x, 0.5);
  }
  return {b.Layer("classifier.6").Dense(x, options.outputs, /*bias=*/true)};
}

}  // namespace octavo
