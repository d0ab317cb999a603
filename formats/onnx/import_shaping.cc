// ONNX's ops that move, join, resize or reduce.
#include <algorithm>
#include <set>

#include "formats/onnx/fold.h"
#include "formats/onnx/importing.h"
#include "graph/ops/resize.h"

namespace octavo {
namespace {

absl::StatusOr<Activation> WithShape(Importing& n, const Shape& shape) {
  const Activation& x = n.x();
  const int64_t batch = x.shape[0];
  if (shape.size() < 2 && (batch == 1 || Elements(shape) == batch)) {
    ASSIGN_OR_RETURN(Activation row, WithShape(n, {batch, Elements(shape) / batch}));
    row.squeezed = shape;
    return row;
  }
  if (shape.size() < 2 || shape[0] != x.shape[0] || shape.size() > 6)
    return BadInput(
        "it reshapes %s to %s, which does not keep the batch first, with one to five axes after "
        "it.",
        ToString(x.shape), ToString(shape));
  const ValueId plain = n.InOrder(x, PlainOrder(x.rank())).id;
  // Only axes of size 1 can be in any order at no cost, and [N, C, 1, 1] is best channels last.
  const bool one_pixel = shape.size() == 4 && shape[2] * shape[3] == 1;
  return Activation{plain, shape, one_pixel ? WithLast(4, 1) : PlainOrder(shape.size())};
}

absl::StatusOr<Activation> ImportReshape(Importing& n) {
  ASSIGN_OR_RETURN(const Shape shape,
                   NewShape(n.node, n.x().squeezed.value_or(n.x().shape), n.constant(1)));
  return WithShape(n, shape);
}

// Only x[:, 0] and the like, which drop an axis of size 1.
absl::StatusOr<Activation> ImportGather(Importing& n) {
  Shape shape = n.x().squeezed.value_or(n.x().shape);
  ASSIGN_OR_RETURN(const int axis, AxisIn(n.attributes.Int("axis", 0), shape.size()));
  if (shape[axis] != 1 || n.constant(1) == nullptr || !n.constant(1)->shape.empty() ||
      (axis == 0 && !n.x().squeezed))
    return BadInput("it picks a part of a computed tensor, which octavo cannot import.");
  shape.erase(shape.begin() + axis);
  return WithShape(n, shape);
}

absl::StatusOr<Activation> ImportTranspose(Importing& n) {
  ASSIGN_OR_RETURN(const AxisList from, Permutation(n.node, n.x().rank()));
  if (from[0] != 0) return BadInput("it moves the batch's axis.");
  Activation y = n.x();
  for (size_t i = 0; i < from.size(); ++i) {
    y.shape[i] = n.x().shape[from[i]];
    y.order[i] = static_cast<int>(std::ranges::find(from, n.x().order[i]) - from.begin());
  }
  return y;
}

absl::StatusOr<Activation> ImportConcat(Importing& n) {
  ASSIGN_OR_RETURN(const int axis, AxisIn(n.attributes.Int("axis", 1), n.x().rank()));
  const AxisList order = n.x().order.back() == axis ? n.x().order : WithLast(n.x().rank(), axis);
  Values inputs;
  Activation last;
  for (const Activation* input : n.activations) {
    if (input == nullptr || input->rank() != order.size())
      return BadInput("it joins a constant, or tensors with different numbers of axes.");
    ASSIGN_OR_RETURN(last, n.Operand(*input, order));
    inputs.push_back(last.id);
  }
  return n.Result(n.b.Op("concat", inputs), last);
}

// An image with the axis last that an op leaves alone.
absl::StatusOr<Activation> WithChannelsAt(Importing& n,
                                          const std::function<bool(int axis)>& untouched) {
  const Activation& x = n.x();
  if (x.rank() == 4 && untouched(0)) {
    if (untouched(x.order[3])) return n.Operand(x);
    for (const int axis : {1, 3}) {
      if (untouched(axis)) return n.Operand(x, WithLast(4, axis));
    }
  }
  return BadInput("it changes more than the height and width of an image.");
}

absl::StatusOr<Activation> ImportPad(Importing& n) {
  const size_t rank = n.x().rank();
  const AxisList all = PlainOrder(rank);
  const Shape given = n.constant(1) != nullptr ? n.constant(1)->Ints() : Shape();
  const Shape axes =
      n.constant(3) != nullptr ? n.constant(3)->Ints() : Shape(all.begin(), all.end());
  const bool zeros =
      n.constant(2) == nullptr ||
      std::ranges::all_of(n.constant(2)->values, [](double value) { return value == 0; });
  if (n.attributes.Text("mode", "constant") != "constant" || !zeros)
    return BadInput("it pads with other than zeros. Use zero padding.");
  if (given.empty() || given.size() != 2 * axes.size() || std::ranges::min(given) < 0 ||
      std::ranges::max(given) > 1000)
    return BadInput("its pads must be constants from 0 to 1000, two for each axis.");
  if (std::ranges::max(given) == 0) return n.x();
  std::vector<int> before(rank), after(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    ASSIGN_OR_RETURN(const int axis, AxisIn(axes[i], rank));
    before[axis] = static_cast<int>(given[i]);
    after[axis] = static_cast<int>(given[axes.size() + i]);
  }
  ASSIGN_OR_RETURN(const Activation x,
                   WithChannelsAt(n, [&](int axis) { return before[axis] + after[axis] == 0; }));
  return n.Result(n.b.Op("pad", {x.id},
                         PadAttrs{{before[x.order[1]], before[x.order[2]], after[x.order[1]],
                                   after[x.order[2]]}}),
                  x);
}

// Whether our resize along an axis reads the places that the node does.
bool ReadsAlike(const Importing& n, const ResizeAxis& ours, double scale, bool nearest) {
  const std::string how = n.attributes.Text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = n.attributes.Text("nearest_mode", "round_prefer_floor");
  for (int32_t i = 0; i < ours.out; ++i) {
    const double at = how == "asymmetric"             ? i / scale
                      : how == "tf_half_pixel_for_nn" ? (i + 0.5) / scale
                      : how == "align_corners" ? i * (ours.in - 1.0) / std::max(ours.out - 1, 1)
                      : how == "pytorch_half_pixel" && ours.out == 1 ? 0
                      : how.find("half_pixel") != std::string::npos  ? (i + 0.5) / scale - 0.5
                                                                     : -1e9;
    constexpr double kSlack = 1e-6;
    const double whole =
        rounding == "floor" ? std::floor(at + kSlack)
        : rounding == "ceil"
            ? std::ceil(at - kSlack)
            : std::floor(at + 0.5 + (rounding == "round_prefer_ceil" ? kSlack : -kSlack));
    const double theirs = std::clamp<double>(nearest ? whole : at, 0, ours.in - 1);
    const double place =
        nearest ? ours.Nearest(i) : ours.Linear(i).low + double{ours.Linear(i).share};
    if (at == -1e9 || std::abs(theirs - place) > 5e-3) return false;
  }
  return true;
}

// Per axis: the size of the output, and the scale that the node computes places with.
absl::StatusOr<std::vector<std::pair<int64_t, double>>> ResizedAxes(const Importing& n) {
  const Shape& in = n.x().shape;
  const bool by_size = n.constant(3) != nullptr && !n.constant(3)->values.empty();
  const Constant* given = n.constant(by_size ? 3 : 2);
  const Shape axes = n.attributes.Ints("axes", {0, 1, 2, 3});
  if (given == nullptr || given->values.size() != axes.size() || in.size() != 4)
    return BadInput("its scales or sizes must be constants, for an image.");
  std::vector<std::pair<int64_t, double>> resized;
  for (const int64_t size : in) resized.emplace_back(size, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    ASSIGN_OR_RETURN(const int axis, AxisIn(axes[i], 4));
    const double size = static_cast<double>(in[axis]),
                 scale = by_size ? given->values[i] / size : given->values[i];
    if (scale != 1 && !(size * scale + 1e-6 >= 1 && size * scale <= 16384))
      return BadInput("its sizes must be from 1 to 16384.");
    resized[axis] = {std::max<int64_t>(1, static_cast<int64_t>(static_cast<float>(size * scale))),
                     scale};
  }
  return resized;
}

absl::StatusOr<Activation> ImportResize(Importing& n) {
  ASSIGN_OR_RETURN(const auto resized, ResizedAxes(n));
  ASSIGN_OR_RETURN(const Activation x, WithChannelsAt(n, [&](int axis) {
                     return resized[axis].first == n.x().shape[axis];
                   }));
  const std::string mode = n.attributes.Text("mode", "nearest");
  const bool plain = (mode == "nearest" || mode == "linear") &&
                     n.attributes.Int("antialias", 0) == 0 &&
                     n.attributes.Text("keep_aspect_ratio_policy", "stretch") == "stretch";
  for (const Alignment alignment :
       {Alignment::kFirstPixels, Alignment::kEdges, Alignment::kCorners}) {
    std::vector<double> scales;
    for (const int axis : {x.order[1], x.order[2]}) {
      const ResizeAxis ours = {static_cast<int32_t>(x.shape[axis]),
                               static_cast<int32_t>(resized[axis].first), alignment};
      if (plain && ReadsAlike(n, ours, resized[axis].second, mode == "nearest"))
        scales.push_back(static_cast<double>(ours.out) / ours.in);
    }
    if (scales.size() < 2) continue;
    return n.Result(n.b.Op(mode == "nearest" ? "resize_nearest" : "resize_bilinear", {x.id},
                           ResizeAttrs{.scale = {scales[0], scales[1]}, .alignment = alignment}),
                    x);
  }
  return BadInput(
      "it resizes in a way that LiteRT cannot. Use nearest or bilinear, to a given size and "
      "without antialiasing.");
}

absl::StatusOr<std::set<int>> ReducedAxes(const Importing& n) {
  std::set<int> axes;
  for (const int64_t axis :
       n.constant(1) != nullptr ? n.constant(1)->Ints() : n.attributes.Ints("axes")) {
    ASSIGN_OR_RETURN(const int place, AxisIn(axis, n.x().rank()));
    axes.insert(place);
  }
  if (axes.empty() || axes.contains(0)) return BadInput("it works across the samples of a batch.");
  return axes;
}

// Over axes that lie side by side in memory; for a maximum, two of three.
absl::StatusOr<Activation> ImportReduction(Importing& n) {
  ASSIGN_OR_RETURN(const std::set<int> axes, ReducedAxes(n));
  const auto reduced = [&](int axis) { return axes.contains(axis); };
  const bool mean = n.node.op_type() == "ReduceMean",
             pixels = n.x().rank() == 4 && axes.size() == 2;
  if (!mean && !pixels) return BadInput("it takes a maximum over other than height and width.");
  AxisList order = n.x().order;
  if (pixels) std::stable_partition(order.begin() + 1, order.end(), reduced);
  ASSIGN_OR_RETURN(const Activation x, n.Operand(n.x(), order));
  const auto first = static_cast<int>(std::ranges::find_if(order, reduced) - order.begin() +
                                      (x.rank() == 3 ? 1 : 0));
  Activation y = {pixels ? n.b.Op(mean ? "global_avg_pool" : "global_max_pool", {x.id})
                         : n.b.Op("mean", {x.id},
                                  MeanAttrs{{first, first + static_cast<int>(axes.size()) - 1}}),
                  x.shape, order};
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    y.shape[*axis] = 1;
    if (n.attributes.Int("keepdims", 1) != 0) continue;
    y.shape.erase(y.shape.begin() + *axis);
    std::erase(y.order, *axis);
    for (int& other : y.order) other -= other > *axis ? 1 : 0;
  }
  return y.rank() >= 2 ? y : Activation{y.id, {y.shape[0], 1}, PlainOrder(2), 0, y.shape};
}

absl::StatusOr<Activation> ImportNorm(Importing& n) {
  ASSIGN_OR_RETURN(const std::set<int> axes, ReducedAxes(n));
  if (axes.size() != 1 || n.attributes.Int("keepdims", 1) == 0)
    return BadInput("it is supported only as part of an L2 normalization along one axis.");
  Activation norm = n.x();
  norm.norm_axis = *axes.begin();
  return norm;
}

// Ops of two inputs repeat axes of size 1 by themselves, so nothing else may read the result.
absl::StatusOr<Activation> ImportExpand(Importing& n) {
  if (n.x().norm_axis != 0) return n.x();
  return BadInput(
      "it is supported only as part of an L2 normalization. Let Add and Mul broadcast.");
}

absl::StatusOr<Activation> ImportCast(Importing& n) {
  using Type = onnx::TensorProto;
  if (std::set<int64_t>{Type::FLOAT, Type::FLOAT16, Type::BFLOAT16, Type::DOUBLE}.contains(
          n.attributes.Int("to", Type::FLOAT)))
    return n.x();
  return BadInput("it turns computed values into integers.");
}

}  // namespace

void AddShapingImporters(Importers& importers) {
  for (const char* op : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
    importers[op] = ImportReshape;
  importers["Gather"] = ImportGather;
  importers["Transpose"] = ImportTranspose;
  importers["Concat"] = ImportConcat;
  importers["Pad"] = ImportPad;
  importers["Resize"] = ImportResize;
  importers["ReduceMean"] = importers["ReduceMax"] = ImportReduction;
  importers["ReduceL2"] = ImportNorm;
  importers["Expand"] = ImportExpand;
  importers["Identity"] = importers["Dropout"] = importers["Cast"] = ImportCast;
}

}  // namespace octavo
