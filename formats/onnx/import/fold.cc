#include "formats/onnx/import/fold.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/functional/function_ref.h"
#include "base/layout.h"
#include "formats/onnx/import/formulas.h"

namespace octavo {

namespace {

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

// Leading axes of the index that the shape lacks, and its axes of size 1, repeat.
int64_t PlaceOf(const Shape& shape, const Shape& index) {
  int64_t at = 0;
  for (size_t i = 0, skipped = index.size() - shape.size(); i < shape.size(); ++i)
    at = at * shape[i] + (shape[i] == 1 ? 0 : index[skipped + i]);
  return at;
}

double ValueAt(const Constant& constant, const Shape& index) {
  return constant.values[PlaceOf(constant.shape, index)];
}

absl::StatusOr<Constant> Elementwise(const onnx::NodeProto& node, const Constants& in) {
  const Formula& formula = *FormulaOf(node.op_type());
  if (in.size() > formula.inputs) return Misfit();
  Shape shape;
  const Constant* largest = in[0];
  for (const Constant* input : in) {
    if (input == nullptr) continue;
    ASSIGN_OR_RETURN(shape, BroadcastTogether(shape, input->shape));
    if (input->values.size() > largest->values.size()) largest = input;
  }
  const NodeAttributes attributes(node);
  const int64_t type = attributes.Int("to", 0);
  const Constant* typical = node.op_type() == "Where" && in.back() != nullptr ? in.back() : in[0];
  const bool is_whole = node.op_type() == "Cast"
                            ? type >= onnx::TensorProto::UINT8 && type <= onnx::TensorProto::BOOL
                            : formula.gives_truth || typical->whole;
  ASSIGN_OR_RETURN(Constant result, Generated(shape, *largest, [&](const Shape& index) -> double {
                     const auto input = [&](size_t i) {
                       return i < in.size() && in[i] != nullptr ? ValueAt(*in[i], index) : NAN;
                     };
                     const double value = formula.value(attributes, input(0), input(1), input(2));
                     if (type == onnx::TensorProto::BOOL) return value != 0 ? 1 : 0;
                     return is_whole ? std::trunc(value) : static_cast<float>(value);
                   }));
  result.whole = is_whole;
  return result;
}

absl::StatusOr<Constant> Reduce(const onnx::NodeProto& node, const Constants& in) {
  const Constant& data = *in[0];
  ASSIGN_OR_RETURN(const std::set<int> axes,
                   ReducedAxes(node, data.shape.size(), in.size() > 1 ? in[1] : nullptr));
  if (data.values.empty()) return Misfit();
  AxisList order = PlainOrder(data.shape.size());
  std::stable_partition(order.begin(), order.end(), [&](int axis) { return !axes.contains(axis); });
  ASSIGN_OR_RETURN(const Constant rows, WithAxesIn(data, order));
  Constant result = {ReducedShape(node, data.shape, axes), {}, data.whole};
  const int64_t length = std::ssize(data.values) / Elements(result.shape);
  for (auto row = rows.values.begin(); row != rows.values.end(); row += length)
    result.values.push_back(ReductionOf(node.op_type())({row, row + length}));
  return result;
}

// Indices count from the end if they are negative. One that is out of range clears `fits`.
int64_t PlaceAlong(int64_t size, double index, bool& fits) {
  const double place = index < 0 ? index + static_cast<double>(size) : index;
  fits &= place >= 0 && place < static_cast<double>(size);
  return fits ? static_cast<int64_t>(place) : 0;
}

// Gather and GatherElements.
absl::StatusOr<Constant> GatherAlongAxis(const onnx::NodeProto& node, const Constant& data,
                                         const Constant& indices) {
  ASSIGN_OR_RETURN(const int axis, AxisIn(NodeAttributes(node).Int("axis", 0), data.shape.size()));
  const bool by_element = node.op_type() == "GatherElements";
  Shape shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  if (by_element) shape = indices.shape;
  bool fits = !data.values.empty() && (!by_element || shape.size() == data.shape.size());
  absl::StatusOr<Constant> result = Generated(shape, data, [&](Shape index) {
    if (!fits) return 0.0;
    const auto first = index.begin() + axis,
               end = first + (by_element ? 1 : std::ssize(indices.shape));
    const double picked = ValueAt(indices, by_element ? index : Shape(first, end));
    index.insert(index.erase(first, end), PlaceAlong(data.shape[axis], picked, fits));
    fits &= std::ranges::equal(index, data.shape, std::less());
    return fits ? ValueAt(data, index) : 0;
  });
  return fits ? std::move(result) : Misfit();
}

// For GatherND and ScatterND: the place in `data` of each value that the indices name.
absl::StatusOr<Constant> PlacesNamed(const Constant& data, const Constant& indices) {
  if (data.values.empty() || indices.shape.empty() || indices.shape.back() > std::ssize(data.shape))
    return Misfit();
  const int64_t depth = indices.shape.back(), leading = std::ssize(indices.shape) - 1;
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), data.shape.begin() + depth, data.shape.end());
  bool fits = true;
  absl::StatusOr<Constant> places = Generated(shape, data, [&](const Shape& index) {
    Shape row(index.begin(), index.begin() + leading), source;
    for (row.push_back(0); row.back() < depth; ++row.back())
      source.push_back(PlaceAlong(data.shape[row.back()], ValueAt(indices, row), fits));
    source.insert(source.end(), index.begin() + leading, index.end());
    return static_cast<double>(PlaceOf(data.shape, source));
  });
  return fits ? std::move(places) : Misfit();
}

absl::StatusOr<Constant> GatherNd(const Constant& data, const Constant& indices) {
  ASSIGN_OR_RETURN(Constant result, PlacesNamed(data, indices));
  for (double& value : result.values) value = data.values[static_cast<size_t>(value)];
  return result;
}

absl::StatusOr<Constant> ScatterNd(Constant data, const Constant& indices,
                                   const Constant& updates) {
  ASSIGN_OR_RETURN(const Constant places, PlacesNamed(data, indices));
  if (places.shape != updates.shape) return Misfit();
  for (size_t i = 0; i < updates.values.size(); ++i)
    data.values[static_cast<size_t>(places.values[i])] = updates.values[i];
  return data;
}

absl::StatusOr<Constant> Concat(const onnx::NodeProto& node, const Constants& in) {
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

absl::StatusOr<Constant> Select(const onnx::NodeProto& node, const Constants& in, int output) {
  ASSIGN_OR_RETURN(const std::vector<Selection> selections,
                   SelectionsOf(node, in[0]->shape, in, output));
  Shape shape = in[0]->shape;
  for (const Selection& along : selections) shape[along.axis] = along.count;
  return Generated(shape, *in[0], [&](Shape index) {
    for (const Selection& along : selections)
      index[along.axis] = along.first + index[along.axis] * along.step;
    return ValueAt(*in[0], index);
  });
}

Constant CastLike(Constant data, bool whole) {
  data.whole = whole;
  for (double& value : data.values) value = whole ? std::trunc(value) : value;
  return data;
}

absl::StatusOr<Constant> Tile(const Constant& data, const Shape& repeats) {
  if (repeats.size() != data.shape.size() || !IsSane(repeats)) return Misfit();
  Shape shape = data.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!IsSane({shape[axis], repeats[axis]})) return Misfit();
    shape[axis] *= repeats[axis];
  }
  return Generated(shape, data, [&](Shape index) {
    std::ranges::transform(index, data.shape, index.begin(), std::modulus());
    return ValueAt(data, index);
  });
}

absl::StatusOr<Constant> Steps(const Constants& in) {
  if (std::ranges::any_of(in, [](const Constant* c) { return c->values.size() != 1; }))
    return Misfit();
  const double first = in[0]->values[0], step = in[2]->values[0];
  const Constant count = Scalar(std::fmax(0, std::ceil((in[1]->values[0] - first) / step)));
  return Generated(count.Ints(), *in[0], [&](const Shape& index) {
    return first + static_cast<double>(index[0]) * step;
  });
}

absl::StatusOr<Constant> Triangle(const onnx::NodeProto& node, const Constant& data,
                                  const Shape& shift) {
  if (data.shape.size() < 2 || shift.size() != 1) return Misfit();
  const int64_t side = NodeAttributes(node).Int("upper", 1) != 0 ? 1 : -1;
  return Generated(data.shape, data, [&](const Shape& index) {
    return (index.back() - index.end()[-2] - shift[0]) * side >= 0 ? ValueAt(data, index) : 0;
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

}  // namespace

absl::StatusOr<Constant> Fold(const onnx::NodeProto& node, const Constants& in, int output) {
  const std::string& op = node.op_type();
  const NodeAttributes a(node);
  const auto given = static_cast<size_t>(std::ranges::find(in, nullptr) - in.begin());
  if (given == 0) return absl::UnimplementedError(op);
  if (FormulaOf(op) != nullptr) return Elementwise(node, in);
  if (ReductionOf(op) != nullptr) return Reduce(node, in);
  if (op == "Slice" || op == "Split") return Select(node, in, output);
  if (OnlyReshapes(op)) {
    ASSIGN_OR_RETURN(Shape shape, NewShape(node, in[0]->shape, given > 1 ? in[1] : nullptr));
    return Constant{std::move(shape), in[0]->values, in[0]->whole};
  }
  if (op == "Transpose") {
    ASSIGN_OR_RETURN(const AxisList order, Permutation(node, in[0]->shape.size()));
    return WithAxesIn(*in[0], order);
  }
  if (op == "Dropout") return *in[0];
  if (op == "CastLike") return CastLike(*in[0], given > 1 && in[1]->whole);
  if (op == "Trilu") return Triangle(node, *in[0], given > 1 ? in[1]->Ints() : Shape{0});
  if (op == "Concat" && given == in.size()) return Concat(node, in);
  if ((op == "Gather" || op == "GatherElements") && given == 2)
    return GatherAlongAxis(node, *in[0], *in[1]);
  if (op == "GatherND" && given == 2 && a.Int("batch_dims", 0) == 0)
    return GatherNd(*in[0], *in[1]);
  if (op == "ScatterND" && given == 3 && a.Text("reduction", "none") == "none")
    return ScatterNd(*in[0], *in[1], *in[2]);
  if (op == "Expand" && given == 2) return BroadcastTo(*in[0], in[1]->Ints());
  if (op == "Tile" && given == 2) return Tile(*in[0], in[1]->Ints());
  if (op == "Range" && given == 3 && in.size() == 3) return Steps(in);
  return absl::UnimplementedError(op);
}

bool CanFold(const std::string& op) {
  static const std::set<std::string> kOthers = {
      "CastLike", "ConstantOfShape", "Range", "ScatterND", "Shape", "Size", "Trilu"};
  return FormulaOf(op) != nullptr || ReductionOf(op) != nullptr || kOthers.contains(op);
}

Constant ShapeAsked(const onnx::NodeProto& node, const Shape& shape) {
  if (node.op_type() == "Size") return {{}, {static_cast<double>(Elements(shape))}, true};
  const auto place = [&](int64_t at) {
    return shape.begin() +
           std::clamp(at < 0 ? at + std::ssize(shape) : at, int64_t{0}, std::ssize(shape));
  };
  const NodeAttributes attributes(node);
  const auto first = place(attributes.Int("start", 0));
  return IntConstant({first, std::max(first, place(attributes.Int("end", INT32_MAX)))});
}

absl::StatusOr<Constant> StatedConstant(const onnx::NodeProto& node, const Constants& inputs,
                                        const Path& folder) {
  if (node.op_type() == "Constant") return FromAttribute(node, folder);
  ASSIGN_OR_RETURN(const Constant value, FromAttribute(node, folder));
  if (inputs.empty() || inputs[0] == nullptr || value.values.empty()) return Misfit();
  return Generated(inputs[0]->Ints(), value, [&](const Shape&) { return value.values[0]; });
}

absl::StatusOr<Constant> Compute(const std::string& op, const Constants& inputs) {
  onnx::NodeProto node;
  node.set_op_type(op);
  return Fold(node, inputs);
}

absl::StatusOr<Constant> WithAxesIn(const Constant& data, const AxisList& order) {
  Shape source(order.size());
  return Generated(Permuted(data.shape, order), data, [&](const Shape& index) {
    for (size_t i = 0; i < order.size(); ++i) source[order[i]] = index[i];
    return ValueAt(data, source);
  });
}

absl::StatusOr<Constant> BroadcastTo(const Constant& data, const Shape& shape) {
  ASSIGN_OR_RETURN(const Shape both, BroadcastTogether(data.shape, shape));
  return Generated(both, data, [&](const Shape& index) { return ValueAt(data, index); });
}

Constant WithoutRepeats(Constant data) {
  for (size_t axis = 0; axis < data.shape.size() && !data.values.empty(); ++axis) {
    const int64_t block = Elements({data.shape.begin() + axis, data.shape.end()}),
                  line = block / data.shape[axis];
    std::vector<double> firsts;
    bool repeats = true;
    for (auto at = data.values.begin(); repeats && at != data.values.end(); at += block) {
      repeats = std::equal(at + line, at + block, at);
      firsts.insert(firsts.end(), at, at + line);
    }
    if (!repeats) continue;
    data.values = std::move(firsts);
    data.shape[axis] = 1;
  }
  return data;
}

}  // namespace octavo
