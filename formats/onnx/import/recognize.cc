#include "formats/onnx/import/recognize.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "formats/onnx/import/fold.h"
#include "formats/onnx/import/formulas.h"
#include "formats/onnx/import/norms.h"
#include "kernels/portable/functions.h"

namespace octavo {

namespace {

bool IsArithmetic(const onnx::NodeProto& node) {
  static const std::set<std::string> kOps = {"Abs", "Add", "Cast", "Div", "Identity",
                                             "Mul", "Neg", "Pow",  "Sub"};
  return kOps.contains(node.op_type());
}

// Nodes that compute one value from one activation and from constants.
struct Subgraph {
  // The output for those values of the input, unless it has another shape. A norm does only
  // arithmetic on whole rows: a few test values would not show a bound that is far out.
  std::optional<std::vector<double>> Run(const Constant& values, bool is_norm) const {
    std::map<std::string, Constant> computed = {{input, values}};
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      Constants inputs;
      for (const std::string& name : (*node)->input())
        inputs.push_back(computed.contains(name)    ? &computed[name]
                         : constants.contains(name) ? &constants.at(name)
                                                    : nullptr);
      if (inputs[0] == nullptr) return std::nullopt;
      absl::StatusOr<Constant> result =
          (*node)->op_type() == "Expand" ? *inputs[0] : Fold(**node, inputs);
      if (!result.ok() || (is_norm && result->values.size() > 1 && !IsArithmetic(**node)))
        return std::nullopt;
      computed[(*node)->output(0)] = *std::move(result);
    }
    const Constant& output = computed[nodes[0]->output(0)];
    return output.shape == values.shape ? std::optional(output.values) : std::nullopt;
  }

  std::vector<const Constant*> ConstantsRead() const {
    std::vector<const Constant*> read;
    for (const onnx::NodeProto* node : nodes) {
      if (FormulaOf(node->op_type()) == nullptr) continue;
      for (const std::string& name : node->input()) {
        if (constants.contains(name)) read.push_back(&constants.at(name));
      }
    }
    return read;
  }

  const std::map<std::string, Constant>& constants;
  Structure::Nodes nodes;  // The last comes first.
  std::string input;
};

struct KnownFunction {
  double (*value)(double);
  ValueId (*add)(ModelBuilder&, ValueId);
};

template <MathFunction kFunction>
double MathValue(double x) {
  return portable::ValueOf({.function = kFunction}, static_cast<float>(x));
}

double HardGate(double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }

const std::vector<KnownFunction>& KnownFunctions() {
  using B = ModelBuilder&;
  static const std::vector<KnownFunction> kFunctions = {
      {MathValue<MathFunction::kGelu>, [](B b, ValueId x) { return b.Op("gelu", {x}); }},
      {MathValue<MathFunction::kGeluTanh>, [](B b, ValueId x) { return b.Op("gelu_tanh", {x}); }},
      {MathValue<MathFunction::kMish>, [](B b, ValueId x) { return b.Op("mish", {x}); }},
      {MathValue<MathFunction::kSoftplus>, [](B b, ValueId x) { return b.Op("softplus", {x}); }},
      {[](double x) { return 1 / (1 + std::exp(-x)); },
       [](B b, ValueId x) { return b.Op("sigmoid", {x}); }},
      {[](double x) { return x / (1 + std::exp(-x)); }, [](B b, ValueId x) { return b.Silu(x); }},
      {HardGate, [](B b, ValueId x) { return b.HardSigmoid(x); }},
      {[](double x) { return x * HardGate(x); },
       [](B b, ValueId x) { return b.Op("hard_swish", {x}); }}};
  return kFunctions;
}

std::optional<Importer> AsFunction(const Subgraph& subgraph, size_t rank) {
  if (rank == 0) return std::nullopt;
  Constant probe;
  for (const double x : {0.0, 0.3, 0.8, 1.3, 1.9, 2.7, 3.4, 5.0, 9.0, 30.0, 80.0, 1e4})
    probe.values.insert(probe.values.end(), {x, -x});
  probe.shape = WithLeadingOnes({std::ssize(probe.values)}, rank);
  const auto is_single = [](const Constant* c) { return c->values.size() == 1; };
  const auto theirs = std::ranges::all_of(subgraph.ConstantsRead(), is_single)
                          ? subgraph.Run(probe, /*is_norm=*/false)
                          : std::nullopt;
  if (!theirs) return std::nullopt;
  for (const KnownFunction& function : KnownFunctions()) {
    // The two GELUs are 5e-4 apart. A formula may overflow far out, where its function does not.
    const auto agrees = [&](double x, double y) {
      return (std::abs(x) > 80 && !std::isfinite(y)) ||
             std::abs(function.value(x) - y) <= 5e-5 * (1 + std::abs(y));
    };
    if (std::ranges::equal(probe.values, *theirs, agrees))
      return Importer{[&](Importing& n) { return InPlaceOf(n.x(), function.add(n.b, n.x().id)); }};
  }
  return std::nullopt;
}

// Values of that shape, whose mean is not 0. Those of draw 0 are all far from their mean.
Constant UnevenRow(const Shape& shape, double scale, uint64_t draw) {
  const Random random(draw, RandomUse::kSynthetic);
  Constant row = {shape};
  for (int64_t i = 0; i < Elements(shape); ++i) {
    const double noise = random.Uniform(i);
    row.values.push_back(scale *
                         (draw == 0 ? (i % 2 == 0 ? 1.5 : -0.7) + 0.3 * noise : 4 * noise - 2.5));
  }
  return row;
}

std::vector<double> StandardizedRow(std::vector<double> row, LayerNormAttrs attributes) {
  const double mean = attributes.centres ? ReductionOf("ReduceMean")(row) : 0;
  for (double& value : row) value -= mean;
  const double variance = ReductionOf("ReduceSumSquare")(row) / static_cast<double>(row.size());
  for (double& value : row) value /= std::sqrt(variance + attributes.epsilon);
  return row;
}

struct NormFit {
  LayerNormAttrs attributes;
  NormWeights weights;
  double error = 0;  // The largest, over the largest factor.
};

// A norm's weights show in its outputs for a large row and for that row's negative. Other rows
// then tell whether it is one, and with which epsilon.
std::optional<NormFit> FitNorm(const Subgraph& subgraph, const Shape& shape) {
  const double small = 0.03 / std::sqrt(static_cast<double>(Elements(shape)));
  std::vector<std::vector<double>> rows, outputs;
  for (const auto& [scale, draw] : {std::pair(1e4, 0), {-1e4, 0}, {20, 1}, {-1, 2}, {small, 3}}) {
    const Constant row = UnevenRow(shape, scale, draw);
    const auto output = subgraph.Run(row, /*is_norm=*/true);
    if (!output) return std::nullopt;
    rows.push_back(row.values);
    outputs.push_back(*output);
  }
  std::set<double> epsilons = {1e-12};
  for (const Constant* c : subgraph.ConstantsRead()) {
    if (c->values.size() == 1 && c->values[0] > 1e-15 && c->values[0] < 0.5)
      epsilons.insert({c->values[0], c->values[0] * c->values[0]});
  }
  std::optional<NormFit> best;
  for (const bool centres : {true, false}) {
    for (const double epsilon : epsilons) {
      NormFit fit = {{epsilon, centres}};
      const std::vector<double> large = StandardizedRow(rows[0], fit.attributes);
      for (size_t i = 0; i < large.size(); ++i) {
        fit.weights.factor.push_back(
            static_cast<float>((outputs[0][i] - outputs[1][i]) / 2 / large[i]));
        fit.weights.shift.push_back(static_cast<float>((outputs[0][i] + outputs[1][i]) / 2));
      }
      const float largest = std::abs(
          std::ranges::max(fit.weights.factor, {}, [](float factor) { return std::abs(factor); }));
      for (size_t probe = 2; probe < rows.size(); ++probe) {
        const std::vector<double> ours = StandardizedRow(rows[probe], fit.attributes);
        for (size_t i = 0; i < ours.size(); ++i) {
          const double error =
              std::abs(ours[i] * fit.weights.factor[i] + fit.weights.shift[i] - outputs[probe][i]) /
              largest;
          fit.error = std::isnan(error) ? 1 : std::max(fit.error, error);
        }
      }
      if (fit.error < (best ? best->error : 2e-3)) best = std::move(fit);
    }
  }
  return best;
}

// The source's own weights, where those that were measured are only their rounding away.
void TakeExactWeights(const Subgraph& subgraph, std::vector<float>& measured) {
  const auto is_near = [](float ours, double theirs) {
    return std::abs(ours - theirs) <= 1e-5 * (1 + std::abs(theirs));
  };
  for (const Constant* c : subgraph.ConstantsRead()) {
    if (std::ranges::equal(measured, c->values, is_near)) measured = c->Floats();
  }
}

// The axes of its reductions, if they all have the same.
std::optional<std::set<int>> AxesOfReductions(const Subgraph& subgraph, size_t rank) {
  std::set<std::set<int>> all;
  for (const onnx::NodeProto* node : subgraph.nodes) {
    if (ReductionOf(node->op_type()) == nullptr) continue;
    const auto argument = subgraph.constants.find(node->input_size() > 1 ? node->input(1) : "");
    const auto axes = ReducedAxes(
        *node, rank, argument != subgraph.constants.end() ? &argument->second : nullptr);
    all.insert(axes.value_or(std::set<int>()));
  }
  return all.size() == 1 ? std::optional(*all.begin()) : std::nullopt;
}

std::optional<Importer> AsNorm(const Subgraph& subgraph, const Shape& whole,
                               const std::set<int>& axes) {
  constexpr int64_t kLongestRow = 1 << 17;
  Shape shape(whole.size(), 1);
  for (const int axis : axes) shape[axis] = whole[axis];
  if (Elements(shape) < 2 || Elements(shape) > kLongestRow) return std::nullopt;
  const std::optional<NormFit> found = FitNorm(subgraph, shape);
  if (!found) return std::nullopt;
  NormFit fit = *found;
  TakeExactWeights(subgraph, fit.weights.factor);
  TakeExactWeights(subgraph, fit.weights.shift);
  if (std::ranges::any_of(subgraph.ConstantsRead(),
                          [](const Constant* c) { return c->values.size() > 1; }))
    return Importer{
        [=](Importing& n) { return Standardized(n, n.x(), axes, fit.attributes, fit.weights); },
        Importer::kSettled, true};
  // Values at unit length are those of an RMS norm over the root of their number.
  const bool is_length = !fit.attributes.centres && fit.attributes.epsilon < 1e-7;
  const float factor = fit.weights.factor[0] *
                       (is_length ? std::sqrt(static_cast<float>(Elements(shape))) : 1),
              shift = fit.weights.shift[0];
  return Importer{[=](Importing& n) -> absl::StatusOr<Operand> {
    ASSIGN_OR_RETURN(const Activation y, is_length ? AtUnitLength(n, n.x(), axes)
                                                   : Standardized(n, n.x(), axes, fit.attributes));
    return std::abs(factor - 1) + std::abs(shift) < 1e-5
               ? y
               : InPlaceOf(y, n.b.Scaled(y.id, {factor}, {shift}));
  }};
}

std::optional<Importer> ImporterFor(const Subgraph& subgraph, const Activation& input) {
  if (subgraph.nodes.size() < 2 || !input.table.empty() || !input.expanded.empty())
    return std::nullopt;
  const auto outgrows_input = [&](const onnx::NodeProto* node) {
    if (node->op_type() != "Expand") return false;
    const auto sizes = subgraph.constants.find(node->input_size() > 1 ? node->input(1) : "");
    if (sizes == subgraph.constants.end()) return true;
    // The first axis may be that of a larger batch.
    const Shape both = BroadcastTogether(input.shape, sizes->second.Ints()).value_or(Shape());
    return both.empty() || both.size() != input.rank() ||
           SampleShape(both) != SampleShape(input.shape);
  };
  if (std::ranges::any_of(subgraph.nodes, outgrows_input)) return std::nullopt;
  const auto reduces = [](const onnx::NodeProto* node) {
    return ReductionOf(node->op_type()) != nullptr;
  };
  if (std::ranges::none_of(subgraph.nodes, reduces)) return AsFunction(subgraph, input.rank());
  const std::optional<std::set<int>> axes = AxesOfReductions(subgraph, input.rank());
  return axes ? AsNorm(subgraph, input.shape, *axes) : std::nullopt;
}

}  // namespace

// It walks back, the latest node first, and looks whenever only one activation is left to explain.
// The longest match counts, since the end of a layer norm is an RMS norm.
std::optional<Recognized> Recognize(const onnx::NodeProto& last, const Structure& structure,
                                    const KnownValues& known) {
  constexpr size_t kMostNodes = 20;
  static const std::set<std::string> kEndings = {"Add", "Clip",       "Div", "Log",
                                                 "Mul", "Reciprocal", "Sub", "Where"};
  if (!kEndings.contains(last.op_type())) return std::nullopt;
  std::optional<Recognized> found;
  Subgraph subgraph = {known.constants};
  std::set<std::pair<int, std::string>> open;
  for (const onnx::NodeProto* node = &last; subgraph.nodes.size() < kMostNodes;) {
    const std::string& op = node->op_type();
    if (node->input().empty() ||
        (FormulaOf(op) == nullptr && ReductionOf(op) == nullptr && op != "Expand"))
      break;
    subgraph.nodes.push_back(node);
    for (const std::string& name : node->input()) {
      if (structure.IsComputed(name)) open.emplace(structure.PlaceOfMaker(name), name);
    }
    if (open.empty()) break;
    const auto [place, latest] = open.extract(--open.end()).value();
    if (open.empty() && known.activations.contains(latest)) {
      subgraph.input = latest;
      if (auto importer = ImporterFor(subgraph, known.activations.at(latest)))
        found = Recognized{latest, *std::move(importer)};
    }
    if (place < 0) break;
    node = structure.nodes()[place];
  }
  return found;
}

}  // namespace octavo
