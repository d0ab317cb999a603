// The functions of one value, in the ops of opset 14.
#include "formats/onnx/writing.h"
#include "kernels/portable/functions.h"

namespace octavo {
namespace {

std::string WithNumber(const Writing& w, const char* op, const std::string& x, float number) {
  return w.out.Node(op, {x, w.out.Scalar("number", number)}).output();
}

// x / 2 * (1 + gate), as runtimes recognize it.
std::string GatedByHalves(const Writing& w, const std::string& gate) {
  return WithNumber(w, "Mul",
                    w.out.Node("Mul", {w.inputs[0], WithNumber(w, "Add", gate, 1)}).output(), 0.5F);
}

std::string WriteGelu(const Writing& w) {
  return GatedByHalves(
      w, w.out.Node("Erf", {WithNumber(w, "Div", w.inputs[0], std::sqrt(2.0F))}).output());
}

std::string WriteGeluTanh(const Writing& w) {
  const std::string cubed =
      WithNumber(w, "Mul", WithNumber(w, "Pow", w.inputs[0], 3), portable::GeluTanh::kCubed);
  const std::string sum = w.out.Node("Add", {w.inputs[0], cubed}).output();
  return GatedByHalves(
      w, w.out.Node("Tanh", {WithNumber(w, "Mul", sum, portable::kRootOfTwoOverPi)}).output());
}

}  // namespace

void AddFunctionWriters(OpWriters& writers) {
  using W = const Writing&;
  writers.insert({{"abs", As("Abs")},
                  {"cos", As("Cos")},
                  {"erf", As("Erf")},
                  {"exp", As("Exp")},
                  {"log", As("Log")},
                  {"sin", As("Sin")},
                  {"softplus", As("Softplus")},
                  {"gelu", WriteGelu},
                  {"gelu_tanh", WriteGeluTanh}});
  writers["elu"] = [](W w) {
    return w.out.Node("Elu", w.inputs).Float("alpha", w.node.attrs<FunctionAttrs>().alpha).output();
  };
  writers["mish"] = [](W w) {
    return w.out.Node("Mul", {w.inputs[0], w.out.Node("Tanh", {As("Softplus")(w)}).output()})
        .output();
  };
  writers["nonzero"] = [](W w) { return w.out.Node("Abs", {As("Sign")(w)}).output(); };
  writers["pow"] = [](W w) {
    return WithNumber(w, "Pow", w.inputs[0], w.node.attrs<FunctionAttrs>().exponent);
  };
}

}  // namespace octavo
