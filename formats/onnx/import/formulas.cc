#include "formats/onnx/import/formulas.h"

#include <cmath>
#include <map>
#include <numeric>

namespace octavo {

namespace {

double AsNumber(bool truth) { return truth ? 1 : 0; }

double SoftplusOf(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double HardSigmoidOf(const NodeAttributes& own, double x, double /*unused*/, double /*unused*/) {
  return std::clamp(x * own.Float("alpha", 0.2F) + own.Float("beta", 0.5F), 0.0, 1.0);
}

double Total(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double Average(const std::vector<double>& values) {
  return Total(values) / static_cast<double>(values.size());
}

double SumOfSquares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

}  // namespace

const Formula* FormulaOf(const std::string& op) {
  using A = const NodeAttributes&;
  using X = double;
  static const std::map<std::string, Formula> kFormulas = {
      {"Identity", {1, [](A, X a, X, X) { return a; }}},
      {"Cast", {1, [](A, X a, X, X) { return a; }}},
      {"Neg", {1, [](A, X a, X, X) { return -a; }}},
      {"Abs", {1, [](A, X a, X, X) { return std::abs(a); }}},
      {"Sqrt", {1, [](A, X a, X, X) { return std::sqrt(a); }}},
      {"Reciprocal", {1, [](A, X a, X, X) { return 1 / a; }}},
      {"Floor", {1, [](A, X a, X, X) { return std::floor(a); }}},
      {"Ceil", {1, [](A, X a, X, X) { return std::ceil(a); }}},
      {"Round", {1, [](A, X a, X, X) { return std::nearbyint(a); }}},
      {"Exp", {1, [](A, X a, X, X) { return std::exp(a); }}},
      {"Log", {1, [](A, X a, X, X) { return std::log(a); }}},
      {"Sin", {1, [](A, X a, X, X) { return std::sin(a); }}},
      {"Cos", {1, [](A, X a, X, X) { return std::cos(a); }}},
      {"Erf", {1, [](A, X a, X, X) { return std::erf(a); }}},
      {"Erfc", {1, [](A, X a, X, X) { return std::erfc(a); }}},
      {"Tanh", {1, [](A, X a, X, X) { return std::tanh(a); }}},
      {"Sigmoid", {1, [](A, X a, X, X) { return 1 / (1 + std::exp(-a)); }}},
      {"Relu", {1, [](A, X a, X, X) { return std::max(a, 0.0); }}},
      {"Add", {2, [](A, X a, X b, X) { return a + b; }}},
      {"Sub", {2, [](A, X a, X b, X) { return a - b; }}},
      {"Mul", {2, [](A, X a, X b, X) { return a * b; }}},
      {"Div", {2, [](A, X a, X b, X) { return a / b; }}},
      {"Pow", {2, [](A, X a, X b, X) { return std::pow(a, b); }}},
      {"Mod", {2, [](A, X a, X b, X) { return a - b * std::floor(a / b); }}},
      {"Max", {2, [](A, X a, X b, X) { return std::fmax(a, b); }}},
      {"Min", {2, [](A, X a, X b, X) { return std::fmin(a, b); }}},
      {"Equal", {2, [](A, X a, X b, X) { return AsNumber(a == b); }, true}},
      {"Less", {2, [](A, X a, X b, X) { return AsNumber(a < b); }, true}},
      {"LessOrEqual", {2, [](A, X a, X b, X) { return AsNumber(a <= b); }, true}},
      {"Greater", {2, [](A, X a, X b, X) { return AsNumber(a > b); }, true}},
      {"GreaterOrEqual", {2, [](A, X a, X b, X) { return AsNumber(a >= b); }, true}},
      {"And", {2, [](A, X a, X b, X) { return AsNumber(a != 0 && b != 0); }, true}},
      {"Or", {2, [](A, X a, X b, X) { return AsNumber(a != 0 || b != 0); }, true}},
      {"Not", {1, [](A, X a, X, X) { return AsNumber(a == 0); }, true}},
      {"IsNaN", {1, [](A, X a, X, X) { return AsNumber(std::isnan(a)); }, true}},
      {"Clip", {3, [](A, X a, X b, X c) { return std::fmin(std::fmax(a, b), c); }}},
      {"Softplus", {1, [](A, X a, X, X) { return SoftplusOf(a); }}},
      {"HardSigmoid", {1, HardSigmoidOf}},
      {"Where", {3, [](A, X a, X b, X c) { return a != 0 ? b : c; }}}};
  return kFormulas.contains(op) ? &kFormulas.at(op) : nullptr;
}

Reduction ReductionOf(const std::string& op) {
  using All = const std::vector<double>&;
  static const std::map<std::string, Reduction> kReductions = {
      {"ReduceSum", Total},
      {"ReduceMean", Average},
      {"GlobalAveragePool", Average},
      {"ReduceSumSquare", SumOfSquares},
      {"ReduceL2", [](All all) { return std::sqrt(SumOfSquares(all)); }},
      {"ReduceMax", [](All all) { return std::ranges::max(all); }},
      {"ReduceMin", [](All all) { return std::ranges::min(all); }},
      {"ReduceProd",
       [](All all) { return std::accumulate(all.begin(), all.end(), 1.0, std::multiplies()); }}};
  return kReductions.contains(op) ? kReductions.at(op) : nullptr;
}

}  // namespace octavo
