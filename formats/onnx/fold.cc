#include "formats/onnx/fold.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "absl/functional/function_ref.h"

namespace octavo {
namespace {

using Inputs = std::vector<const Constant*>;

absl::Status Misfit() {
  return BadInput("its inputs do not fit each other. Export the model again.");
}

// The constant whose value at each index is given. It is at most a little larger than `like`.
absl::StatusOr<Constant> Generated(const Shape& shape, const Constant& like,
                                   absl::FunctionRef<double(const Shape&)> at) {
  constexpr int64_t kMostNew = 1 << 22;
  if (shape.size() > 8 || !IsSane(shape) ||
      Elements(shape) > std::max(kMostNew, std::ssize(like.values)))
    return BadInput("it would make a constant past the limit of 8 axes and 2^22 values.");
  Constant result = {shape, std::vector<double>(Elements(shape)), like.whole};
  Shape index(shape.size());
  for (double& value : result.values) {
    value = at(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
  return result;
}

// Leading axes of the index that the constant lacks, and its axes of size 1, repeat.
double ValueAt(const Constant& constant, const Shape& index) {
  int64_t at = 0;
  for (size_t i = 0, skipped = index.size() - constant.shape.size(); i < constant.shape.size(); ++i)
    at = at * constant.shape[i] + (constant.shape[i] == 1 ? 0 : index[skipped + i]);
  return constant.values[at];
}

absl::StatusOr<Shape> Together(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (auto x = a.rbegin(), y = b.rbegin(); y != b.rend(); ++x, ++y) {
    if (*x != *y && *x != 1 && *y != 1) return Misfit();
    if (*x == 1) *x = *y;
  }
  return a;
}

using Formula = double (*)(double, double, double);

// With how many inputs each takes.
const std::map<std::string, std::pair<size_t, Formula>>& Formulas() {
  using X = double;
  static const std::map<std::string, std::pair<size_t, Formula>> kFormulas = {
      {"Identity", {1, [](X a, X, X) { return a; }}},
      {"Cast", {1, [](X a, X, X) { return a; }}},
      {"Neg", {1, [](X a, X, X) { return -a; }}},
      {"Sqrt", {1, [](X a, X, X) { return std::sqrt(a); }}},
      {"Reciprocal", {1, [](X a, X, X) { return 1 / a; }}},
      {"Floor", {1, [](X a, X, X) { return std::floor(a); }}},
      {"Ceil", {1, [](X a, X, X) { return std::ceil(a); }}},
      {"Add", {2, [](X a, X b, X) { return a + b; }}},
      {"Sub", {2, [](X a, X b, X) { return a - b; }}},
      {"Mul", {2, [](X a, X b, X) { return a * b; }}},
      {"Div", {2, [](X a, X b, X) { return a / b; }}},
      {"Pow", {2, [](X a, X b, X) { return std::pow(a, b); }}},
      {"Mod", {2, [](X a, X b, X) { return a - b * std::floor(a / b); }}},
      {"Max", {2, [](X a, X b, X) { return std::max(a, b); }}},
      {"Min", {2, [](X a, X b, X) { return std::min(a, b); }}},
      {"Equal", {2, [](X a, X b, X) { return a == b ? 1.0 : 0.0; }}},
      {"Where", {3, [](X a, X b, X c) { return a != 0 ? b : c; }}}};
  return kFormulas;
}

absl::StatusOr<Constant> Elementwise(const onnx::NodeProto& node, const Inputs& in) {
  const auto [count, formula] = Formulas().at(node.op_type());
  if (in.size() != count) return Misfit();
  Shape shape;
  for (const Constant* input : in) {
    ASSIGN_OR_RETURN(shape, Together(shape, input->shape));
  }
  const Constant& largest =
      **std::ranges::max_element(in, {}, [](const Constant* c) { return c->values.size(); });
  const int64_t type = NodeAttributes(node).Int("to", 0);
  const bool whole = node.op_type() == "Cast"
                         ? type >= onnx::TensorProto::UINT8 && type <= onnx::TensorProto::BOOL
                         : in[count / 3]->whole;
  ASSIGN_OR_RETURN(
      Constant result, Generated(shape, largest, [&, formula = formula](const Shape& index) {
        const auto input = [&](size_t i) { return i < in.size() ? ValueAt(*in[i], index) : 0; };
        const double value = formula(input(0), input(1), input(2));
        return whole ? std::trunc(value) : static_cast<float>(value);
      }));
  result.whole = whole;
  return result;
}

absl::StatusOr<Constant> Gather(const onnx::NodeProto& node, const Constant& data,
                                const Constant& indices) {
  ASSIGN_OR_RETURN(const int axis, AxisIn(NodeAttributes(node).Int("axis", 0), data.shape.size()));
  const int64_t size = data.shape[axis];
  const auto within = [&](double index) {
    return index >= static_cast<double>(-size) && index < static_cast<double>(size);
  };
  if (!std::ranges::all_of(indices.values, within)) return Misfit();
  Shape shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return Generated(shape, data, [&](Shape index) {
    const auto first = index.begin() + axis, end = first + std::ssize(indices.shape);
    const auto picked = static_cast<int64_t>(ValueAt(indices, {first, end}));
    index.insert(index.erase(first, end), (picked + size) % size);
    return ValueAt(data, index);
  });
}

absl::StatusOr<Constant> Concat(const onnx::NodeProto& node, const Inputs& in) {
  ASSIGN_OR_RETURN(const int axis,
                   AxisIn(NodeAttributes(node).Int("axis", 0), in[0]->shape.size()));
  Shape shape = in[0]->shape, starts;
  shape[axis] = 0;
  for (const Constant* input : in) {
    if (input->shape.size() != shape.size()) return Misfit();
    Shape other = input->shape;
    other[axis] = shape[axis];
    if (other != shape) return Misfit();
    starts.push_back(shape[axis]);
    shape[axis] += input->shape[axis];
  }
  return Generated(shape, *in[0], [&](Shape index) {
    const auto input = std::ranges::upper_bound(starts, index[axis]) - starts.begin() - 1;
    index[axis] -= starts[input];
    return ValueAt(*in[input], index);
  });
}

absl::StatusOr<Constant> Slice(const Inputs& in) {
  const Shape starts = in[1]->Ints(), ends = in[2]->Ints();
  Shape axes(starts.size()), steps(starts.size(), 1), shape = in[0]->shape, first(shape.size()),
                                                      stride(shape.size(), 1);
  std::iota(axes.begin(), axes.end(), 0);
  if (in.size() > 3 && in[3] != nullptr) axes = in[3]->Ints();
  if (in.size() > 4 && in[4] != nullptr) steps = in[4]->Ints();
  if (std::set{starts.size(), ends.size(), axes.size(), steps.size()}.size() > 1 ||
      std::ranges::count(steps, 0) > 0)
    return Misfit();
  for (size_t i = 0; i < starts.size(); ++i) {
    ASSIGN_OR_RETURN(const int axis, AxisIn(axes[i], shape.size()));
    const int64_t size = in[0]->shape[axis], back = steps[i] < 0 ? 1 : 0;
    const auto place = [&](int64_t at) {
      return std::clamp(at < 0 ? at + size : at, -back, size - back);
    };
    first[axis] = place(starts[i]);
    stride[axis] = steps[i];
    shape[axis] = CeilDivide(std::max<int64_t>(0, (place(ends[i]) - first[axis]) * (1 - 2 * back)),
                             std::abs(steps[i]));
  }
  return Generated(shape, *in[0], [&](Shape index) {
    for (size_t axis = 0; axis < index.size(); ++axis)
      index[axis] = first[axis] + index[axis] * stride[axis];
    return ValueAt(*in[0], index);
  });
}

absl::StatusOr<Constant> Transpose(const onnx::NodeProto& node, const Constant& data) {
  ASSIGN_OR_RETURN(const std::vector<int> order, Permutation(node, data.shape.size()));
  Shape shape, source(order.size());
  for (const int axis : order) shape.push_back(data.shape[axis]);
  return Generated(shape, data, [&](const Shape& index) {
    for (size_t i = 0; i < order.size(); ++i) source[order[i]] = index[i];
    return ValueAt(data, source);
  });
}

absl::StatusOr<Constant> FromAttribute(const onnx::NodeProto& node, const Path& folder) {
  const NodeAttributes a(node);
  if (const auto* value = a.Find("value")) return ReadConstant(value->t(), folder);
  if (const auto* floats = a.Find("value_floats"))
    return Constant{{floats->floats_size()}, {floats->floats().begin(), floats->floats().end()}};
  if (a.Find("value_ints") != nullptr) return IntConstant(a.Ints("value_ints"));
  if (a.Find("value_int") != nullptr)
    return Constant{{}, {static_cast<double>(a.Int("value_int", 0))}, true};
  return Constant{{}, {a.Float("value_float", 0)}};
}

absl::StatusOr<Constant> Expand(const Constant& data, const Constant& sizes) {
  ASSIGN_OR_RETURN(const Shape shape, Together(data.shape, sizes.Ints()));
  return Generated(shape, data, [&](const Shape& index) { return ValueAt(data, index); });
}

absl::StatusOr<Shape> Reshaped(const Shape& shape, Shape sizes, bool zero_copies) {
  for (size_t i = 0; zero_copies && i < std::min(sizes.size(), shape.size()); ++i) {
    if (sizes[i] == 0) sizes[i] = shape[i];
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    if (IsSane(sizes) && Elements(sizes) > 0) *open = Elements(shape) / Elements(sizes);
  }
  if (sizes.size() <= 8 && IsSane(sizes) && Elements(sizes) == Elements(shape)) return sizes;
  return BadInput("it cannot reshape %s to %s.", ToString(shape),
                  sizes.size() > 8 ? "over 8 axes" : ToString(sizes));
}

}  // namespace

absl::StatusOr<int> AxisIn(int64_t axis, size_t rank) {
  const int64_t place = axis < 0 ? axis + static_cast<int64_t>(rank) : axis;
  if (place >= 0 && place < static_cast<int64_t>(rank)) return static_cast<int>(place);
  return BadInput("it names the axis %d of a tensor with %d.", axis, rank);
}

absl::StatusOr<std::vector<int>> Permutation(const onnx::NodeProto& node, size_t rank) {
  Shape reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Shape order = NodeAttributes(node).Ints("perm", reversed);
  if (order.size() != rank || !std::ranges::is_permutation(order, reversed)) return Misfit();
  return std::vector<int>(order.begin(), order.end());
}

bool CanFold(const std::string& op) {
  return Formulas().contains(op) ||
         std::set<std::string>{
             "CastLike", "ConstantOfShape", "Gather", "ReduceProd", "Shape", "Size", "Slice"}
             .contains(op);
}

bool OnlyReshapes(const std::string& op) {
  return op == "Reshape" || op == "Flatten" || op == "Squeeze" || op == "Unsqueeze";
}

absl::StatusOr<Shape> NewShape(const onnx::NodeProto& node, const Shape& shape,
                               const Constant* argument) {
  const NodeAttributes a(node);
  const Shape given = argument != nullptr ? argument->Ints() : a.Ints("axes");
  if (node.op_type() == "Reshape") return Reshaped(shape, given, a.Int("allowzero", 0) == 0);
  if (node.op_type() == "Flatten") {
    ASSIGN_OR_RETURN(const int axis, a.Int("axis", 1) == std::ssize(shape)
                                         ? static_cast<int>(shape.size())
                                         : AxisIn(a.Int("axis", 1), shape.size()));
    return Shape{Elements({shape.begin(), shape.begin() + axis}),
                 Elements({shape.begin() + axis, shape.end()})};
  }
  const bool adds = node.op_type() == "Unsqueeze";
  const size_t rank = shape.size() + (adds ? given.size() : 0);
  std::set<size_t> axes;
  for (const int64_t axis : given) {
    ASSIGN_OR_RETURN(const int place, AxisIn(axis, rank));
    if (!axes.insert(place).second) return Misfit();
  }
  Shape sizes;
  for (size_t i = 0, next = 0; i < rank; ++i) {
    if (adds) sizes.push_back(axes.contains(i) ? 1 : shape[next++]);
    if (!adds && (given.empty() ? shape[i] != 1 : !axes.contains(i))) sizes.push_back(shape[i]);
  }
  return Reshaped(shape, sizes, /*zero_copies=*/false);
}

absl::StatusOr<Constant> Fold(const onnx::NodeProto& node, const Inputs& in, const Path& folder) {
  const std::string& op = node.op_type();
  if (op == "Constant") return FromAttribute(node, folder);
  const auto given = static_cast<size_t>(std::ranges::find(in, nullptr) - in.begin());
  if (given == 0) return absl::UnimplementedError(op);
  if (op == "Slice" && given >= 3) return Slice(in);
  if (OnlyReshapes(op)) {
    ASSIGN_OR_RETURN(Shape shape, NewShape(node, in[0]->shape, given > 1 ? in[1] : nullptr));
    return Constant{std::move(shape), in[0]->values, in[0]->whole};
  }
  if (given < in.size()) return absl::UnimplementedError(op);
  if (Formulas().contains(op)) return Elementwise(node, in);
  if (op == "CastLike") return *in[0];
  if (op == "Concat") return Concat(node, in);
  if (op == "Transpose") return Transpose(node, *in[0]);
  if (op == "Gather" && given == 2) return Gather(node, *in[0], *in[1]);
  if (op == "Expand" && given == 2) return Expand(*in[0], *in[1]);
  if (op == "ReduceProd" && in[0]->shape.size() == 1) {
    return Constant{
        Shape(NodeAttributes(node).Int("keepdims", 1) != 0 ? 1 : 0, 1),
        {std::accumulate(in[0]->values.begin(), in[0]->values.end(), 1.0, std::multiplies())},
        in[0]->whole};
  }
  if (op != "ConstantOfShape") return absl::UnimplementedError(op);
  ASSIGN_OR_RETURN(const Constant value, FromAttribute(node, folder));
  return Generated(in[0]->Ints(), value,
                   [&](const Shape&) { return value.values.empty() ? 0 : value.values[0]; });
}

}  // namespace octavo
