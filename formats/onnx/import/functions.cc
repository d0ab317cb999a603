// ONNX's activation functions, and other functions of one value or of one axis.
#include <algorithm>
#include <cmath>

#include "formats/onnx/import/arithmetic.h"

namespace octavo {

namespace {

Importer Unary(std::function<ValueId(Importing&, ValueId)> add) {
  return {[add = std::move(add)](Importing& n) { return InPlaceOf(n.x(), add(n, n.x().id)); }};
}

Importer Named(const std::string& op) {
  return Unary([=](Importing& n, ValueId x) { return n.b.Op(op, {x}); });
}

ValueId ScaledElu(Importing& n, ValueId x, float before, float alpha, float after) {
  const auto scaled = [&](ValueId y, float factor) {
    return factor == 1 ? y : n.b.Scaled(y, {factor}, {0});
  };
  return scaled(n.b.Op("elu", {scaled(x, before)}, FunctionAttrs{.alpha = alpha}), after);
}

Activation Clamped(Importing& n, const Activation& given, const Constant* low,
                   const Constant* high) {
  const auto is_set = [](const Constant* bound) {
    return bound != nullptr && std::abs(bound->values[0]) < 1e30;
  };
  ClampAttrs bounds;
  if (is_set(low)) bounds.low = static_cast<float>(low->values[0]);
  if (is_set(high)) bounds.high = static_cast<float>(high->values[0]);
  if (!bounds.has_low() && !bounds.has_high()) return given;
  if (bounds.low > bounds.high) n.b.Fail(BadInput("its lower bound is above its upper one."));
  const Activation x = n.arranger.WithGainApplied(given);
  return InPlaceOf(x, n.b.Op("clamp", {x.id}, bounds));
}

absl::StatusOr<Operand> ImportClip(Importing& n) {
  const auto is_single = [](const Constant* bound) {
    return bound == nullptr || bound->values.size() == 1;
  };
  if (!std::ranges::all_of(n.constants, is_single))
    return BadInput("its bounds must be single constants.");
  return Clamped(n, n.x(), n.constant(1), n.constant(2));
}

// A pool over the two, one above the other, picks the larger without rounding it.
absl::StatusOr<Activation> LargerOf(Importing& n, std::vector<Operand> pair) {
  ASSIGN_OR_RETURN(const Shape shape,
                   BroadcastTogether(FullShapeOf(pair[0]), FullShapeOf(pair[1])));
  AxisList order;
  Values rows;
  for (Operand& each : pair) {
    if (AsConstant(each) != nullptr)
      each = Materialized(n, *AsConstant(each), PlainOrder(shape.size()), /*learns=*/false);
    Activation x = *AsActivation(each);
    x.shape = WithLeadingOnes(x.shape, shape.size());
    x.expanded = shape;
    x = n.arranger.Settled(x);
    if (rows.empty()) order = n.arranger.OrderOf(x);
    const int64_t channels = shape.empty() ? 1 : shape[order.back()];
    rows.push_back(n.arranger.InOrder(x, order, {1, Elements(shape) / channels, channels}));
  }
  const ValueId both = n.b.Op("concat", rows, ConcatAttrs{1});
  return Stored(n.b.Op("max_pool", {both}, WindowAttrs{.kernel = {2, 1}}), shape, order);
}

// Max and Min.
absl::StatusOr<Operand> ImportExtreme(Importing& n) {
  ASSIGN_OR_RETURN(std::vector<Operand> pair, n.Operands(2));
  if (AsConstant(pair[0]) != nullptr) std::swap(pair[0], pair[1]);
  const double sign = n.node.op_type() == "Max" ? 1 : -1;
  if (const Constant* c = AsConstant(pair[1]);
      c != nullptr && c->values.size() == 1 && c->shape.size() <= FullShapeOf(pair[0]).size())
    return Clamped(n, *AsActivation(pair[0]), sign > 0 ? c : nullptr, sign > 0 ? nullptr : c);
  if (Elements(FullShapeOf(pair[1])) == 0) return Misfit();
  for (Operand& each : pair) each = Rescaled(n, each, sign);
  ASSIGN_OR_RETURN(const Activation larger, LargerOf(n, std::move(pair)));
  return Rescaled(n, larger, sign);
}

absl::StatusOr<Operand> ImportPrelu(Importing& n) {
  const Constant* given = n.constant(1);
  if (given == nullptr || given->values.empty() || given->shape.size() > n.x().rank())
    return BadInput("its slopes must be constant.");
  const Shape shape = WithLeadingOnes(given->shape, n.x().rank());
  std::vector<float> slopes = given->Floats();
  Activation x = n.x();
  if (slopes.size() > 1) {
    const auto axis = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
    if (x.shape[axis] != std::ssize(slopes) || shape[axis] != std::ssize(slopes))
      return BadInput("its slopes of %s are not one for each channel of %s.", ToString(shape),
                      ToString(x.shape));
    x = n.arranger.WithAxisLast(x, axis);
  }
  slopes.resize(n.b.Channels(x.id), float{slopes[0]});
  return InPlaceOf(x, n.b.Op("prelu", {x.id, n.weights.Weight("slopes", FloatVector(slopes))}));
}

// Before opset 13 it is over all axes from its own on.
absl::StatusOr<Operand> ImportSoftmax(Importing& n) {
  ASSIGN_OR_RETURN(const int axis,
                   n.AxisOf(n.x(), n.attributes.Int("axis", n.opset < 13 ? 1 : -1)));
  Shape rows = n.x().shape;
  if (n.opset < 13) {
    rows[axis] = Elements({rows.begin() + axis, rows.end()});
    rows.resize(axis + 1);
  }
  Activation x = n.arranger.WithAxisLast(Reshaped(n.x(), rows), axis);
  x.id = n.b.Op("softmax", {x.id}, SoftmaxAttrs{static_cast<float>(std::exchange(x.gain, 1))});

  return Reshaped(x, n.x().shape);
}

}  // namespace

void AddFunctionImporters(Importers& importers) {
  for (const auto& [theirs, ours] : {std::pair("Abs", "abs"),
                                     {"Cos", "cos"},
                                     {"Erf", "erf"},
                                     {"Exp", "exp"},
                                     {"HardSwish", "hard_swish"},
                                     {"Log", "log"},
                                     {"Mish", "mish"},
                                     {"Sigmoid", "sigmoid"},
                                     {"Sin", "sin"},
                                     {"Softplus", "softplus"},
                                     {"Tanh", "tanh"}})
    importers[theirs] = Named(ours);
  // tf2onnx leaves this op of TensorFlow's in a GELU.
  importers["Erfc"] =
      Unary([](Importing& n, ValueId x) { return n.b.Scaled(n.b.Op("erf", {x}), {-1}, {1}); });
  importers["Softsign"] = Unary([](Importing& n, ValueId x) {
    return n.b.Op("mul", {x, n.b.Power(n.b.Scaled(n.b.Op("abs", {x}), {1}, {1}), -1)});
  });
  importers["Sqrt"] = Unary([](Importing& n, ValueId x) { return n.b.Power(x, 0.5F); });
  importers["Reciprocal"] = Unary([](Importing& n, ValueId x) { return n.b.Power(x, -1); });
  importers["Relu"] = Unary([](Importing& n, ValueId x) { return n.b.Relu(x); });
  importers["Gelu"] = Unary([](Importing& n, ValueId x) {
    return n.b.Op(n.attributes.Text("approximate", "none") == "tanh" ? "gelu_tanh" : "gelu", {x});
  });
  importers["Elu"] = Unary([](Importing& n, ValueId x) {
    return ScaledElu(n, x, 1, n.attributes.Float("alpha", 1), 1);
  });
  importers["Selu"] = Unary([](Importing& n, ValueId x) {
    return ScaledElu(n, x, 1, n.attributes.Float("alpha", 1.67326319F),
                     n.attributes.Float("gamma", 1.05070102F));
  });
  importers["Celu"] = Unary([](Importing& n, ValueId x) {
    const float alpha = n.attributes.Float("alpha", 1);
    if (!(alpha > 0)) n.b.Fail(BadInput("its alpha is not above 0."));
    return ScaledElu(n, x, 1 / alpha, 1, alpha);
  });
  importers["Swish"] = Unary([](Importing& n, ValueId x) {
    const float alpha = n.attributes.Float("alpha", 1);
    return alpha == 1 ? n.b.Silu(x)
                      : n.b.Op("mul", {x, n.b.Op("sigmoid", {n.b.Scaled(x, {alpha}, {0})})});
  });
  importers["HardSigmoid"] = Unary([](Importing& n, ValueId x) {
    return n.b.HardSigmoid(x, n.attributes.Float("alpha", 0.2F), n.attributes.Float("beta", 0.5F));
  });
  importers["LeakyRelu"] = Unary([](Importing& n, ValueId x) {
    const float slope = n.attributes.Float("alpha", 0.01F);
    if (!(slope >= 0 && slope <= 1))
      n.b.Fail(BadInput("its alpha is not from 0 to 1. Use a PReLU."));
    return slope == 0 ? n.b.Relu(x) : n.b.Op("leaky_relu", {x}, LeakyReluAttrs{slope});
  });
  importers["PRelu"] = {ImportPrelu, Importer::kSettled, /*has_weights=*/true};
  importers["Clip"] = {ImportClip};
  importers["Max"] = importers["Min"] = {ImportExtreme, Importer::kAny};
  importers["Softmax"] = {ImportSoftmax, Importer::kFilled};
}

}  // namespace octavo
