// ONNX's arithmetic and activation functions.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "formats/onnx/fold.h"
#include "formats/onnx/importing.h"
#include "graph/ops/op.h"

namespace octavo {
namespace {

// An op of one input, in whatever order its axes are.
Importer Unary(std::function<ValueId(Importing&, ValueId)> add) {
  return [add = std::move(add)](Importing& n) -> absl::StatusOr<Activation> {
    ASSIGN_OR_RETURN(const Activation x, n.Operand(n.x()));
    return n.Result(add(n, x.id), x);
  };
}

Importer Named(const std::string& op) {
  return Unary([op](Importing& n, ValueId x) { return n.b.Op(op, {x}); });
}

// `t` with the axis last along which `c` varies, if that is only one.
absl::StatusOr<Activation> AlongConstant(Importing& n, const Activation& t, const Constant& c) {
  const auto varying = std::ranges::find_if(c.shape, [](int64_t size) { return size != 1; });
  const int64_t axis = std::ssize(t.shape) - (c.shape.end() - varying);
  if (!AllFinite(c.Floats())) return BadInput("its constant is not finite.");
  if (c.shape.size() <= t.rank() && varying == c.shape.end()) return n.Operand(t);
  if (c.shape.size() <= t.rank() && axis > 0 && *varying == t.shape[axis] &&
      *varying == Elements(c.shape))
    return n.Operand(t,
                     t.order.back() == axis ? t.order : WithLast(t.rank(), static_cast<int>(axis)));
  return BadInput("its constant of %s is not one value for each channel of %s.", ToString(c.shape),
                  ToString(t.shape));
}

absl::StatusOr<Activation> WithConstant(Importing& n, const Activation& t, const Constant& c,
                                        bool constant_first) {
  const std::string& op = n.node.op_type();
  if (op == "Div" && constant_first)
    return BadInput("it divides by a computed value, which integer runtimes cannot.");
  ASSIGN_OR_RETURN(const Activation x, AlongConstant(n, t, c));
  std::vector<float> values = c.Floats();
  const ModelGraph& g = n.b.graph();
  const bool after_weights =
      g.value(x.id).producer >= 0 && DefOf(g.producer(x.id)).quant == QuantRule::kWeighted;
  if (op == "Add" && after_weights && std::ssize(values) == n.b.Channels(x.id) &&
      g.Find(g.producer(x.id).layer + ".bias") == kNone &&
      g.value(x.id).producer + 1 == std::ssize(g.nodes())) {
    const ValueId y = n.b.Layer(std::string(g.producer(x.id).layer)).Bias(x.id, {});
    n.Provide(y, {FloatVector(values)});
    return n.Result(y, x);
  }
  for (float& value : values)
    value = op == "Div" ? 1 / value : op == "Sub" && !constant_first ? -value : value;
  const bool scales = op == "Mul" || op == "Div";
  const std::vector<float> others(values.size(), scales                          ? 0.0F
                                                 : op == "Sub" && constant_first ? -1.0F
                                                                                 : 1.0F),
      &factor = scales ? values : others, &shift = scales ? others : values;
  // Behind a layer with weights, values that differ by channel were learned.
  if (n.tensors.empty() || std::ranges::min(values) == std::ranges::max(values))
    return n.Result(n.b.Scaled(x.id, factor, shift), x);
  const ValueId y = n.b.LearnedScale(x.id);
  n.Provide(y, {FloatVector(factor), FloatVector(shift)});
  return n.Result(y, x);
}

absl::StatusOr<Activation> AlongAxis(Importing& n, const std::string& op, const Activation& t,
                                     int64_t given) {
  ASSIGN_OR_RETURN(const int axis, AxisIn(given, t.rank()));
  ASSIGN_OR_RETURN(const Activation x,
                   n.Operand(t, t.order.back() == axis ? t.order : WithLast(t.rank(), axis)));
  return n.Result(n.b.Op(op, {x.id}), x);
}

absl::StatusOr<Activation> ImportArithmetic(Importing& n) {
  const std::string& op = n.node.op_type();
  const Activation *first = n.activation(0), *second = n.activation(1);
  if (n.activations.size() != 2) return BadInput("it must have two inputs.");
  if (op == "Div" && first != nullptr && second != nullptr && second->norm_axis != 0 &&
      second->id == first->id)
    return AlongAxis(n, "l2_normalize", *first, second->norm_axis);
  if ((first != nullptr && first->norm_axis != 0) || (second != nullptr && second->norm_axis != 0))
    return BadInput("it uses an L2 norm for other than normalizing.");
  if (first == nullptr || second == nullptr) {
    const Constant* c = n.constant(first == nullptr ? 0 : 1);
    return c == nullptr
               ? BadInput("it must have two inputs.")
               : WithConstant(n, first != nullptr ? *first : *second, *c, first == nullptr);
  }
  if (op == "Div")
    return BadInput("it divides by a computed value, which integer runtimes cannot.");
  if (first->rank() != second->rank())
    return BadInput("its inputs of %s and %s must have as many axes.", ToString(first->shape),
                    ToString(second->shape));
  const AxisList& order =
      (Elements(second->shape) > Elements(first->shape) ? second : first)->order;
  ASSIGN_OR_RETURN(const Activation a, n.Operand(*first, order));
  ASSIGN_OR_RETURN(const Activation b, n.Operand(*second, order));
  return n.Result(
      n.b.Op(op == "Mul" ? "mul" : "add", {a.id, op == "Sub" ? n.b.Scaled(b.id, {-1}, {0}) : b.id}),
      a);
}

// Clip, and Max or Min with one number.
absl::StatusOr<Activation> ImportClamp(Importing& n) {
  ClampAttrs bounds;
  for (size_t i = 1; i < n.activations.size(); ++i) {
    const Constant* c = n.constant(i);
    if (n.activation(i) != nullptr || i > (n.node.op_type() == "Clip" ? 2 : 1) ||
        (c != nullptr && c->values.size() != 1))
      return BadInput("its bounds must be single constants.");
    if (c != nullptr && std::abs(c->values[0]) < 1e30)
      (i == 2 || n.node.op_type() == "Min" ? bounds.high : bounds.low) =
          static_cast<float>(c->values[0]);
  }
  if (!bounds.has_low() && !bounds.has_high()) return n.x();
  if (n.x().norm_axis != 0) {
    if (!bounds.has_high() && bounds.low <= 1e-4) return n.x();
    return BadInput("it bounds an L2 norm by other than a tiny floor.");
  }
  if (bounds.low > bounds.high) return BadInput("its lower bound is above its upper one.");
  ASSIGN_OR_RETURN(const Activation x, n.Operand(n.x()));
  return n.Result(n.b.Op("clamp", {x.id}, bounds), x);
}

absl::StatusOr<Activation> PreluOf(Importing& n, const Constant& slopes) {
  ASSIGN_OR_RETURN(const Activation x, AlongConstant(n, n.x(), slopes));
  const ValueId y = n.b.Prelu(x.id);
  RETURN_IF_ERROR(n.b.status());
  std::vector<float> values = slopes.Floats();
  values.resize(n.b.Channels(x.id), float{values[0]});
  n.Provide(y, {FloatVector(values)});
  return n.Result(y, x);
}

absl::StatusOr<Activation> ImportSoftmax(Importing& n) {
  const int64_t axis = n.attributes.Int("axis", n.opset < 13 ? 1 : -1);
  if (n.opset < 13 && axis != -1 && axis + 1 != std::ssize(n.x().shape))
    return BadInput("it is over several axes. Export with opset 13 or later.");
  return AlongAxis(n, "softmax", n.x(), axis);
}

}  // namespace

void AddPointwiseImporters(Importers& importers) {
  for (const char* op : {"Add", "Sum", "Sub", "Mul", "Div"}) importers[op] = ImportArithmetic;
  importers["Clip"] = importers["Max"] = importers["Min"] = ImportClamp;
  importers["Sigmoid"] = Named("sigmoid");
  importers["Tanh"] = Named("tanh");
  importers["HardSwish"] = Named("hard_swish");
  importers["Relu"] = Unary([](Importing& n, ValueId x) { return n.b.Relu(x); });
  importers["Neg"] = Unary([](Importing& n, ValueId x) { return n.b.Scaled(x, {-1}, {0}); });
  importers["Swish"] = Unary([](Importing& n, ValueId x) {
    if (n.attributes.Float("alpha", 1) != 1) n.b.Fail(BadInput("its alpha is not 1."));
    return n.b.Silu(x);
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
  importers["PRelu"] = [](Importing& n) {
    return n.constant(1) != nullptr ? PreluOf(n, *n.constant(1))
                                    : BadInput("its slopes must be constant.");
  };
  importers["Softmax"] = ImportSoftmax;
  importers["LpNormalization"] = [](Importing& n) {
    return n.attributes.Int("p", 2) == 2
               ? AlongAxis(n, "l2_normalize", n.x(), n.attributes.Int("axis", -1))
               : BadInput("its p is not 2.");
  };
}

}  // namespace octavo
