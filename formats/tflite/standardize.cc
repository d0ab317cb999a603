// The chain of 16-bit operators that kernels/portable/standardize.h describes.
#include "kernels/portable/standardize.h"

#include "formats/tflite/layers.h"

namespace octavo {
namespace {

// Each row is a matrix of one line, so that BATCH_MATMUL sums it in 64 bits.
class StandardizingChain {
 public:
  explicit StandardizingChain(const TfliteLayer& layer)
      : l_(layer),
        file_(layer.file()),
        n_(layer.input_shape().back()),
        rows_({Elements(layer.input_shape()) / n_, 1, n_}),
        singles_({rows_[0], 1, 1}) {}

  void Write() {
    using Scales = portable::StandardizingScales;
    const auto attrs = l_.op().attrs<LayerNormAttrs>();
    const float input = l_.QParamsOf(l_.input()).scale;
    const Scales s(input, n_, attrs);
    const auto times_constant = [&](int x, const char* part, float factor) {
      const int constant = Constant(part, factor / Scales::kConstantSteps, Scales::kConstantSteps);
      return Mul(x, constant, New(part, file_.tensor(x).scales[0] * factor, singles_));
    };
    int centred = l_.tensors.Get(l_.input(), rows_);
    if (attrs.centres) {
      const int mean = Dot(centred, Constant("shares", s.share, 1, n_), "mean", input);
      const int x = std::exchange(centred, New("centred", s.centred, rows_));
      file_.AddOperator(
          tflite::kSub, {x, mean}, centred,
          tflite::CreateSubOptions(file_.builder(), kNoActivation, /*pot_scale_int16=*/false));
    }
    const int squares = Dot(centred, centred, "squares", s.squares);
    const int rough =
        RootOfSum(squares, Constant("epsilon", s.squares, s.EpsilonSteps()), "rough", s.rough);
    const int unit = Mul(centred, rough, New("unit", s.unit, rows_));
    const int unit_squares = Dot(unit, unit, "unit_squares", s.unit_squares);
    const int half_scaled = times_constant(rough, "epsilon", s.summed_epsilon);
    const int epsilon = Mul(half_scaled, rough, New("epsilon", s.unit_squares, singles_));
    const int factor =
        times_constant(RootOfSum(unit_squares, epsilon, "fine", s.fine), "factor", s.root);
    Mul(unit, factor, l_.tensors.Define(l_.output(), rows_));
  }

 private:
  static constexpr auto kNoActivation = tflite::ActivationFunctionType::NONE;

  int New(const char* part, float scale, const Shape& shape) {
    return l_.tensors.NewQuantized({scale, 0}, shape, part, DType::kInt16);
  }

  int Constant(const char* part, float scale, int32_t steps, int64_t count = 1) {
    Tensor values({DType::kInt16, {1, 1, count}});
    std::ranges::fill(values.values<int16_t>(), static_cast<int16_t>(steps));
    return file_.AddTensor({l_.tensors.Name(part), values.type(), {scale}}, values.bytes());
  }

  int Dot(int a, int b, const char* part, float scale) {
    const int y = New(part, scale, singles_);
    file_.AddOperator(
        tflite::kBatchMatmul, {a, b}, y,
        tflite::CreateBatchMatMulOptions(file_.builder(), /*adj_x=*/false, /*adj_y=*/true));
    return y;
  }

  int Mul(int a, int b, int y) {
    file_.AddOperator(tflite::kMul, {a, b}, y, tflite::CreateMulOptions(file_.builder()));
    return y;
  }

  // rsqrt(a + b), where the two have the same scale.
  int RootOfSum(int a, int b, const char* part, float scale) {
    const int sum = New("sum", file_.tensor(a).scales[0], singles_), y = New(part, scale, singles_);
    file_.AddOperator(
        tflite::kAdd, {a, b}, sum,
        tflite::CreateAddOptions(file_.builder(), kNoActivation, /*pot_scale_int16=*/false));
    file_.AddOperator(tflite::kRsqrt, {sum}, y);
    return y;
  }

  const TfliteLayer& l_;
  TfliteFile& file_;
  int64_t n_;
  Shape rows_, singles_;  // With all the values of each row, and with one.
};

}  // namespace

void WriteStandardize(const TfliteLayer& l) { StandardizingChain(l).Write(); }

}  // namespace octavo
