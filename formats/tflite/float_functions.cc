// The functions whose integer form is a table, as LiteRT's float operators.
#include "formats/tflite/layers.h"

namespace octavo {

namespace {

class FloatFormula {
 public:
  explicit FloatFormula(const TfliteLayer& layer)
      : l_(layer), shape_(AtMostFourAxes(layer.input_shape())) {}

  void Write() { l_.tensors.Bind(l_.output(), Of(l_.tensors.Get(l_.input(), shape_))); }

 private:
  int Of(int x) {
    static const std::map<std::string, TfliteOp> kOwn = {{"abs", tflite::kAbs},
                                                         {"cos", tflite::kCos},
                                                         {"exp", tflite::kExp},
                                                         {"log", tflite::kLog},
                                                         {"sin", tflite::kSin}};
    const std::string& op = l_.op().op;
    const auto attributes = l_.op().attrs<FunctionAttrs>();
    if (kOwn.contains(op)) return Apply(kOwn.at(op), {x});
    if (op == "pow") return Apply(tflite::kPow, {x, Number(attributes.exponent)});
    if (op == "nonzero") return Apply(tflite::kAbs, {Apply(tflite::kSign, {x})});
    if (op == "softplus") return Softplus(x);
    if (op == "mish") return Times(x, Apply(tflite::kTanh, {Softplus(x)}));
    if (op == "erf") return Erf(x);
    OCTAVO_CHECK(op == "elu");
    const int below =
        Plus(Apply(tflite::kExp, {Apply(tflite::kMinimum, {x, Number(0)})}), Number(-1));
    return Plus(Apply(tflite::kRelu, {x}), Times(below, Number(attributes.alpha)));
  }

  int Softplus(int x) {
    const int small = Apply(tflite::kExp, {Times(Apply(tflite::kAbs, {x}), Number(-1))});
    return Plus(Apply(tflite::kRelu, {x}), Apply(tflite::kLog, {Plus(small, Number(1))}));
  }

  // By formula 7.1.26 of Abramowitz and Stegun.
  int Erf(int x) {
    const int t =
        Apply(tflite::kPow,
              {Plus(Times(Apply(tflite::kAbs, {x}), Number(0.3275911F)), Number(1)), Number(-1)});
    int series = Times(t, Number(-1.061405429F));
    for (const float coefficient : {1.453152027F, -1.421413741F, 0.284496736F, -0.254829592F})
      series = Times(t, Plus(series, Number(coefficient)));
    const int bell = Apply(tflite::kExp, {Times(Times(x, x), Number(-1))});
    const int size = Plus(Times(series, bell), Number(1));
    return Times(Apply(tflite::kSign, {x}), size);
  }

  int Number(float value) { return l_.tensors.Floats("number", FloatVector({value})); }
  int Plus(int a, int b) {
    return Apply(tflite::kAdd, {a, b}, tflite::CreateAddOptions(l_.file().builder()));
  }
  int Times(int a, int b) {
    return Apply(tflite::kMul, {a, b}, tflite::CreateMulOptions(l_.file().builder()));
  }

  template <class... Options>
  int Apply(TfliteOp op, const std::vector<int32_t>& inputs, Options... options) {
    const int y = l_.tensors.NewLike(l_.output(), shape_);
    l_.file().AddOperator(op, inputs, y, options...);
    return y;
  }

  const TfliteLayer& l_;
  Shape shape_;
};

}  // namespace

void WriteFloatFunction(const TfliteLayer& layer) { FloatFormula(layer).Write(); }

}  // namespace octavo
