#include "formats/onnx/import/arithmetic.h"

#include <algorithm>

#include "base/layout.h"
#include "base/numbers.h"
#include "formats/onnx/import/fold.h"
#include "formats/onnx/import/formulas.h"
#include "models/attention.h"

namespace octavo {

namespace {

// Makes one of neighbouring axes that repeat alike in both, while a sample would have over three.
void MergeBroadcastAxes(Shape& a, Shape& b) {
  if (a.size() > 1 && a[0] == 1 && b[0] == 1) {
    a.erase(a.begin());
    b.erase(b.begin());
  }
  for (int i = 0; a.size() > 3 && i + 1 < std::ssize(a);) {
    const auto repeats = [&](int axis) { return std::pair(a[axis] < b[axis], b[axis] < a[axis]); };
    if (repeats(i) != repeats(i + 1) && a[i] * b[i] != 1 && a[i + 1] * b[i + 1] != 1) {
      ++i;
      continue;
    }
    for (Shape* sizes : {&a, &b}) {
      (*sizes)[i] *= (*sizes)[i + 1];
      sizes->erase(sizes->begin() + i + 1);
    }
  }
}

// Both have as many axes. A sum keeps the gain of the larger.
absl::StatusOr<Activation> OfTwo(Importing& n, const std::string& op, Activation x, Activation y) {
  const bool second_leads = Elements(y.shape) > Elements(x.shape) ||
                            (Elements(y.shape) == Elements(x.shape) && x.gain == 1 && y.gain != 1);
  const double gain = op == "mul" ? x.gain * y.gain : (second_leads ? y : x).gain;
  for (Activation* t : {&x, &y}) {
    t->gain = op == "mul" ? 1 : t->gain / gain;
    *t = n.arranger.WithGainApplied(*t);
  }
  Activation result = x;
  if (x.shape == y.shape && x.runs == y.runs) {
    result.id = n.b.Op(op, {x.id, n.b.Reshape(y.id, n.b.SampleOf(x.id))});
  } else {
    ASSIGN_OR_RETURN(const Shape shape, BroadcastTogether(x.shape, y.shape));
    const AxisList order = n.arranger.OrderOf(second_leads ? y : x);
    Shape first = Permuted(x.shape, order), second = Permuted(y.shape, order);
    MergeBroadcastAxes(first, second);
    const Values inputs = {n.arranger.InOrder(x, order, first),
                           n.arranger.InOrder(y, order, second)};
    result = Stored(n.b.Op(op, inputs), shape, order);
  }
  result.gain = gain;
  return result;
}

// The only axis that is longer than 1, or -1.
int SoleAxis(const Shape& shape) {
  const auto longest = std::ranges::max_element(shape);
  return *longest > 1 && *longest == Elements(shape) ? static_cast<int>(longest - shape.begin())
                                                     : -1;
}

// Whether adding `c` completes the layer with weights that has just made `x`.
bool IsBiasOf(const Importing& n, const Activation& x, const Constant& c) {
  const ModelGraph& g = n.b.graph();
  if (g.value(x.id).producer < 0 || g.value(x.id).producer + 1 != std::ssize(g.nodes()) ||
      DefOf(g.producer(x.id)).quant != QuantRule::kWeighted || x.gain != 1 ||
      g.Find(g.producer(x.id).layer + ".bias") != kNone ||
      std::ssize(c.values) != n.b.Channels(x.id))
    return false;
  const int axis = SoleAxis(c.shape);
  return c.values.size() == 1 ||
         (axis >= 0 && x.shape[axis] > 1 && n.arranger.HasAxisLast(x, axis));
}

// `c` has one value for each place of that axis.
Activation PerChannel(Importing& n, const std::string& op, const Activation& given,
                      const Constant& c, int axis) {
  const Activation x = n.arranger.WithAxisLast(given, axis);
  std::vector<float> factor = c.Floats(), shift(factor.size(), op == "mul" ? 0 : 1);
  if (op == "add") std::swap(factor, shift);
  if (!LooksLearned(n, c) || n.b.graph().Find(n.b.graph().layer() + ".weight") != kNone)
    return InPlaceOf(x, n.b.Scaled(x.id, factor, shift));
  const ValueId y = n.b.LearnedScale(x.id);
  n.weights.Provide(y, {FloatVector(factor), FloatVector(shift)});
  return InPlaceOf(x, y);
}

// Both have as many axes.
absl::StatusOr<Activation> WithConstant(Importing& n, const std::string& op, const Activation& x,
                                        Constant c) {
  if (c.values.empty()) return Misfit();
  if (!AllFinite(c.Floats())) return BadInput("its constant is not finite.");
  if (op == "add" && IsBiasOf(n, x, c)) {
    const Node weighted = n.b.graph().producer(x.id);
    n.b.Layer(weighted.layer);
    return InPlaceOf(
        x, n.b.Op("bias", {x.id, n.weights.Bias(weighted.inputs[1], FloatVector(c.Floats()))}));
  }
  c = WithoutRepeats(std::move(c));
  if (c.values.size() == 1)
    return *AsActivation(op == "mul" ? Rescaled(n, x, c.values[0])
                                     : Rescaled(n, x, 1, c.values[0]));
  for (double& value : c.values) value /= op == "add" ? x.gain : 1;
  if (const int axis = SoleAxis(c.shape); axis >= 0 && x.shape[axis] > 1)
    return PerChannel(n, op, x, c, axis);
  Activation y = Materialized(n, c, n.arranger.OrderOf(x), op == "add" && LooksLearned(n, c));
  y.gain = op == "add" ? x.gain : 1;
  return OfTwo(n, op, x, y);
}

// Axes that only repeat are left for the reader of the result.
absl::StatusOr<Operand> Combined(Importing& n, const std::string& op, Operand a, Operand b) {
  if (AsConstant(a) != nullptr) std::swap(a, b);
  if (AsConstant(a) != nullptr)
    return Compute(op == "mul" ? "Mul" : "Add", {AsConstant(a), AsConstant(b)});
  ASSIGN_OR_RETURN(const Shape shape, BroadcastTogether(FullShapeOf(a), FullShapeOf(b)));
  const size_t rank = std::max<size_t>(shape.size(), 1);
  const auto with_all_axes = [&](Activation x) {
    x.expanded.clear();
    return Reshaped(x, WithLeadingOnes(x.shape, rank));
  };
  const Activation x = with_all_axes(*AsActivation(a));
  const Constant* c = AsConstant(b);
  ASSIGN_OR_RETURN(Activation y,
                   c != nullptr
                       ? WithConstant(n, op, x, {WithLeadingOnes(c->shape, rank), c->values})
                       : OfTwo(n, op, x, with_all_axes(*AsActivation(b))));
  if (shape.empty()) y.shape.clear();
  if (y.shape != shape) y.expanded = shape;
  return y;
}

absl::StatusOr<std::vector<Operand>> TermsOf(const Importing& n, std::optional<size_t> count) {
  ASSIGN_OR_RETURN(std::vector<Operand> terms, n.Operands(count));
  for (Operand& term : terms) {
    if (AsConstant(term) != nullptr && n.ends_in_softmax())
      term = WithModestMask(n, *AsConstant(term));
  }
  return terms;
}

Importer Binary(std::function<absl::StatusOr<Operand>(Importing&, Operand, Operand)> op) {
  return {[op = std::move(op)](Importing& n) -> absl::StatusOr<Operand> {
            ASSIGN_OR_RETURN(std::vector<Operand> terms, TermsOf(n, 2));
            return op(n, std::move(terms[0]), std::move(terms[1]));
          },
          Importer::kAny};
}

absl::StatusOr<Operand> DifferenceOf(Importing& n, Operand a, Operand b) {
  if (const Constant* c = AsConstant(a);
      c != nullptr && c->values.size() == 1 && c->shape.size() <= FullShapeOf(b).size())
    return Rescaled(n, std::move(b), -1, c->values[0]);
  return SumOf(n, std::move(a), Rescaled(n, std::move(b), -1));
}

absl::StatusOr<Operand> QuotientOf(Importing& n, Operand a, const Operand& b) {
  if (const Constant* c = AsConstant(b)) {
    if (c->whole) return BadInput("it divides whole numbers, which octavo would not round.");
    ASSIGN_OR_RETURN(Constant inverse, Compute("Reciprocal", {c}));
    return ProductOf(n, std::move(a), std::move(inverse));
  }
  const Activation divisor = n.arranger.WithGainApplied(*AsActivation(b));
  return ProductOf(n, std::move(a), InPlaceOf(divisor, n.b.Power(divisor.id, -1)));
}

absl::StatusOr<Operand> PowerOf(Importing& n, Operand base, Operand exponent) {
  const bool base_is_fixed = AsConstant(base) != nullptr;
  const Constant* fixed = AsConstant(base_is_fixed ? base : exponent);
  if (fixed == nullptr || fixed->values.size() != 1 || (base_is_fixed && !(fixed->values[0] > 0)))
    return BadInput("its exponent, or else a base above 0, must be a single constant.");
  const double number = fixed->values[0];
  if (!base_is_fixed && number == 1) return base;
  if (!base_is_fixed && number == 2) return ProductOf(n, base, base);
  const Activation x = n.arranger.WithGainApplied(
      *AsActivation(base_is_fixed ? Rescaled(n, std::move(exponent), std::log(number)) : base));
  return InPlaceOf(
      x, base_is_fixed ? n.b.Op("exp", {x.id}) : n.b.Power(x.id, static_cast<float>(number)));
}

// Sum and Mean.
absl::StatusOr<Operand> ImportTotal(Importing& n) {
  ASSIGN_OR_RETURN(const std::vector<Operand> terms, TermsOf(n, std::nullopt));
  Operand total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    ASSIGN_OR_RETURN(total, SumOf(n, total, terms[i]));
  }
  return Rescaled(n, total,
                  n.node.op_type() == "Mean" ? 1.0 / static_cast<double>(terms.size()) : 1);
}

// Truths are 0 and 1. This gives whether a - b is above 0 or, with `either_side`, other than 0.
absl::StatusOr<Operand> Exceeds(Importing& n, Operand a, Operand b, bool either_side) {
  ASSIGN_OR_RETURN(const Operand difference, DifferenceOf(n, std::move(a), std::move(b)));
  const Activation x = n.arranger.WithGainApplied(*AsActivation(difference));
  return InPlaceOf(x, n.b.Op("nonzero", {either_side ? x.id : n.b.Relu(x.id)}));
}

Operand Negated(Importing& n, Operand truth) { return Rescaled(n, std::move(truth), -1, 1); }

Importer Comparison(bool swaps, bool negates, bool either_side = false) {
  return Binary([=](Importing& n, Operand a, Operand b) -> absl::StatusOr<Operand> {
    if (swaps) std::swap(a, b);
    ASSIGN_OR_RETURN(Operand truth, Exceeds(n, std::move(a), std::move(b), either_side));
    return negates ? Negated(n, std::move(truth)) : truth;
  });
}

absl::StatusOr<Operand> EitherOf(Importing& n, Operand a, Operand b) {
  ASSIGN_OR_RETURN(Operand neither,
                   ProductOf(n, Negated(n, std::move(a)), Negated(n, std::move(b))));
  return Negated(n, std::move(neither));
}

// The least that the node's output is multiplied by on its way to a softmax, up to 1. A scale that
// is yet to be computed is taken for that of a very deep head.
double LeastLaterScale(const Importing& n) {
  constexpr double kUnknown = 1.0 / 32, kLeast = 1e-3;
  std::map<std::pair<int, std::string>, double> open = {{{0, n.node.output(0)}, 1}};
  double least = 1;
  while (!open.empty()) {
    const auto next = open.extract(open.begin());
    const std::string& value = next.key().second;
    least = std::min(least, next.mapped());
    if (!n.structure.EndsInSoftmax(value)) continue;
    for (const onnx::NodeProto* reader : n.structure.ReadersOf(value)) {
      const bool divides = reader->op_type() == "Div";
      double scale = next.mapped();
      for (const std::string& other : reader->input()) {
        if (other == value || n.structure.IsComputed(other) ||
            (!divides && reader->op_type() != "Mul"))
          continue;
        const auto known = n.known_constants.find(other);
        const bool is_known = known != n.known_constants.end() && known->second.IsUniform();
        scale *=
            is_known ? std::pow(std::abs(known->second.values[0]), divides ? -1 : 1) : kUnknown;
      }
      if (reader->op_type() == "Softmax" || reader->op_type() == "Attention") continue;
      double& kept =
          open.try_emplace({n.structure.PlaceOfMaker(reader->output(0)), reader->output(0)}, scale)
              .first->second;
      kept = std::min(kept, scale);
    }
  }
  return std::max(least, kLeast);
}

// Such a value may be infinite or NaN where it is not chosen, and 0 times that is not 0.
bool MayNotBeFinite(const ModelGraph& g, ValueId id) {
  while (g.value(id).producer >= 0 && g.producer(id).op == "affine") id = g.producer(id).inputs[0];
  if (g.value(id).producer < 0) return false;
  const Node& node = g.producer(id);
  const float exponent = node.attrs<FunctionAttrs>().exponent;
  if (!HasPole(node) && (node.op != "pow" || exponent == std::trunc(exponent))) return false;
  const ValueId x = node.inputs[0];
  return g.value(x).producer < 0 || g.producer(x).op != "clamp";
}

bool IsAll(const Operand& t, double value) {
  return AsConstant(t) != nullptr && AsConstant(t)->IsUniform() &&
         AsConstant(t)->values[0] == value;
}

}  // namespace

absl::StatusOr<Operand> SumOf(Importing& n, Operand a, Operand b) {
  return Combined(n, "add", std::move(a), std::move(b));
}

absl::StatusOr<Operand> ProductOf(Importing& n, Operand a, Operand b) {
  return Combined(n, "mul", std::move(a), std::move(b));
}

Operand Rescaled(Importing& n, Operand t, double factor, double shift) {
  Activation* x = std::get_if<Activation>(&t);
  if (x == nullptr || !x->table.empty()) {
    for (double& value : x == nullptr ? std::get<Constant>(t).values : x->table)
      value = value * factor + shift;
  } else if (shift == 0 && (factor == 1 || (factor > 0 && n.ends_in_softmax()))) {
    x->gain *= factor;  // A softmax takes it at no cost, and without rounding.
  } else {
    x->id = n.b.Scaled(x->id, {static_cast<float>(factor * std::exchange(x->gain, 1))},
                       {static_cast<float>(shift)});
  }
  return t;
}

Constant WithModestMask(const Importing& n, Constant c) {
  const auto is_huge = [](double value) { return value <= -1e4 || value >= 1e8; };
  if (std::ranges::none_of(c.values, is_huge)) return c;
  const double size = -kMaskedLogit / LeastLaterScale(n);
  for (double& value : c.values) value = is_huge(value) ? std::copysign(size, value) : value;
  return c;
}

// A masked logit need not be replaced, since it counts for nothing once it is lowered.
absl::StatusOr<Operand> Chosen(Importing& n, const Operand& condition, const Operand& a,
                               const Operand& b) {
  ASSIGN_OR_RETURN(Shape shape, BroadcastTogether(FullShapeOf(a), FullShapeOf(b)));
  ASSIGN_OR_RETURN(shape, BroadcastTogether(shape, FullShapeOf(condition)));
  const auto masks = [&](const Operand& t) {
    const Constant* c = AsConstant(t);
    return n.ends_in_softmax() && c != nullptr && c->IsUniform() && c->values[0] <= kMaskedLogit;
  };
  Operand result = Constant{Shape(shape.size(), 1), {0}};
  for (const bool first : {true, false}) {
    const Operand &own = first ? a : b, &other = first ? b : a;
    if (IsAll(own, 0) || IsAll(condition, first ? 0 : 1)) continue;
    Operand term = own;
    if (!IsAll(condition, first ? 1 : 0) && !(masks(other) && AsActivation(own) != nullptr)) {
      if (AsActivation(own) != nullptr && MayNotBeFinite(n.b.graph(), AsActivation(own)->id))
        return BadInput(
            "it chooses a root, a logarithm or a quotient, which may not be finite. Clamp the "
            "argument of that first.");
      ASSIGN_OR_RETURN(term, ProductOf(n, first ? condition : Negated(n, condition), own));
    }
    ASSIGN_OR_RETURN(result, SumOf(n, result, term));
  }
  if (AsConstant(result) != nullptr) return BroadcastTo(*AsConstant(result), shape);
  Activation y = *AsActivation(result);
  if (y.shape != shape) y.expanded = shape;
  return y;
}

std::optional<Activation> AsTable(const Importing& n) {
  const auto found =
      std::ranges::find_if(n.activations, [](const Activation& x) { return x.id != kNone; });
  if (FormulaOf(n.node.op_type()) == nullptr || found->table.empty()) return std::nullopt;
  Activation y = *found;
  Shape shape = y.full_shape();
  std::vector<Constant> values(n.constants.size());
  Constants inputs(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Activation* x = n.activation(i);
    const Constant* c = n.constant(i);
    if (x == nullptr && c == nullptr) continue;
    const absl::StatusOr<Shape> both =
        BroadcastTogether(shape, x != nullptr ? x->full_shape() : c->shape);
    if (!both.ok() || (x != nullptr ? x->id != y.id || x->shape != y.shape || x->runs != y.runs
                                    : !c->IsUniform()))
      return std::nullopt;
    shape = *both;
    values[i] = x != nullptr ? Constant{{std::ssize(x->table)}, x->table} : Scalar(c->values[0]);
    if (c != nullptr && n.ends_in_softmax()) values[i] = WithModestMask(n, values[i]);
    if (c != nullptr && c->whole && n.node.op_type() == "Div") return std::nullopt;
    inputs[i] = &values[i];
  }
  const absl::StatusOr<Constant> table = Fold(n.node, inputs);
  if (!table.ok()) return std::nullopt;
  y.table = table->values;
  y.shape = WithLeadingOnes(y.shape, shape.size());
  y.expanded = y.shape != shape ? shape : Shape();
  return y;
}

void AddArithmeticImporters(Importers& importers) {
  importers["Add"] = Binary(SumOf);
  importers["Sub"] = Binary(DifferenceOf);
  importers["Mul"] = importers["And"] = Binary(ProductOf);
  importers["Div"] = Binary(QuotientOf);
  importers["Pow"] = Binary(PowerOf);
  importers["Or"] = Binary(EitherOf);
  importers["Sum"] = importers["Mean"] = {ImportTotal, Importer::kAny};
  importers["Greater"] = Comparison(/*swaps=*/false, /*negates=*/false);
  importers["Less"] = Comparison(/*swaps=*/true, /*negates=*/false);
  importers["GreaterOrEqual"] = Comparison(/*swaps=*/true, /*negates=*/true);
  importers["LessOrEqual"] = Comparison(/*swaps=*/false, /*negates=*/true);
  importers["Equal"] = Comparison(/*swaps=*/false, /*negates=*/true, /*either_side=*/true);
  importers["Not"] = {[](Importing& n) { return Negated(n, n.x()); }};
  importers["Neg"] = {[](Importing& n) { return Rescaled(n, n.x(), -1); }};
  // An integer model has no such values.
  importers["IsNaN"] = importers["IsInf"] = {
      [](Importing& n) { return BroadcastTo(Scalar(0), Shape(n.x().rank(), 1)); }};
  importers["Where"] = {[](Importing& n) -> absl::StatusOr<Operand> {
                          ASSIGN_OR_RETURN(const std::vector<Operand> terms, TermsOf(n, 3));
                          return Chosen(n, terms[0], terms[1], terms[2]);
                        },
                        Importer::kAny};
}

}  // namespace octavo
