// ONNX's ops that reshape, transpose, pick, repeat or join.
#include <algorithm>
#include <numeric>

#include "formats/onnx/import/fold.h"
#include "formats/onnx/import/importing.h"

namespace octavo {

namespace {

constexpr int64_t kMostPlaces = 1 << 22;

absl::Status CheckPlaces(int64_t count) {
  if (count >= 1 && count <= kMostPlaces) return absl::OkStatus();
  return BadInput("it takes %d places of an axis, and must take from 1 to 2^22.", count);
}

// A file for a larger batch has that in its shapes.
absl::StatusOr<Operand> ImportReshape(Importing& n) {
  const int64_t batch = std::max<int64_t>(n.batch, 1);
  Shape whole = n.x().shape;
  if (!whole.empty()) whole[0] *= batch;
  ASSIGN_OR_RETURN(Shape shape, NewShape(n.node, whole, n.constant(1)));
  if (batch > 1 && (shape.empty() || shape[0] % batch != 0))
    return BadInput("it does not keep the batch first.");
  if (batch > 1) shape[0] /= batch;
  return Reshaped(n.x(), shape);
}

absl::StatusOr<Operand> ImportTranspose(Importing& n) {
  ASSIGN_OR_RETURN(const AxisList order, Permutation(n.node, n.x().rank()));
  if (n.batch > 1 && !order.empty() && order[0] != 0)
    return BadInput("it does not keep the batch first.");
  return n.arranger.Transposed(n.x(), order);
}

// Identity and Dropout count as casts to float.
absl::StatusOr<Operand> ImportCast(Importing& n) {
  using Type = onnx::TensorProto;
  const int64_t type = n.attributes.Int("to", Type::FLOAT);
  if (n.activation(0) == nullptr) return Misfit();
  if (type == Type::BOOL && !n.x().truth) {
    const Activation x = n.arranger.WithGainApplied(n.x());
    return InPlaceOf(x, n.b.Op("nonzero", {x.id}));
  }
  if (n.x().whole ||
      std::set<int64_t>{Type::FLOAT, Type::FLOAT16, Type::BFLOAT16, Type::DOUBLE}.contains(type))
    return n.x();
  return BadInput("it turns computed values into integers.");
}

// Slice and Split.
absl::StatusOr<Operand> ImportSelection(Importing& n) {
  ASSIGN_OR_RETURN(const std::vector<Selection> selections,
                   SelectionsOf(n.node, n.x().shape, n.constants, n.output));
  Activation y = n.x();
  Shape shape = y.shape;
  for (const Selection& along : selections) {
    shape[along.axis] = along.count;
    if (n.batch > 1) RETURN_IF_ERROR(n.CheckWithinSample(y, {along.axis}));
  }
  if (Elements(shape) == 0) return Constant{shape};
  for (const auto [axis, first, step, count] : selections) {
    if (step == 1) {
      y = n.arranger.Sliced(y, axis, first, count);
      continue;
    }
    RETURN_IF_ERROR(CheckPlaces(count));
    std::vector<int> places(count);
    for (int64_t i = 0; i < count; ++i) places[i] = static_cast<int>(first + i * step);
    y = n.arranger.Picked(y, axis, places);
  }
  return y;
}

// The input's values are the rows to take of a table.
absl::StatusOr<Operand> Embedded(Importing& n, const Constant& table, Activation indices) {
  const Shape full = indices.full_shape();
  for (size_t i = 0; i < indices.table.size(); ++i) {
    if (indices.table[i] != static_cast<double>(i)) indices.table.clear();
  }
  if (indices.table.empty() || n.attributes.Int("axis", 0) != 0 || table.shape.empty() ||
      table.values.empty())
    return BadInput("its indices must be a whole input of the model, and pick rows.");
  const Shape entry(table.shape.begin() + 1, table.shape.end());
  const int64_t width = Elements(entry);
  const ValueId rows = n.weights.Weight(
      "matrix", {{DType::kFloat32, {table.shape[0], width}}, table.Floats().data()});
  Activation y = {n.b.Embedding(indices.id, rows), indices.shape, indices.runs};
  for (Run& run : y.runs) run.stride *= width;
  y.runs.push_back({width, 1});
  y.runs = Merged(y.runs);
  y.shape.insert(y.shape.end(), entry.begin(), entry.end());
  y.expanded = full;
  y.expanded.insert(y.expanded.end(), entry.begin(), entry.end());
  return n.arranger.Filled(y);
}

absl::StatusOr<Operand> ImportGather(Importing& n) {
  if (n.constant(0) != nullptr && n.activation(1) != nullptr)
    return Embedded(n, *n.constant(0), *n.activation(1));
  if (n.activation(0) == nullptr || n.constant(1) == nullptr)
    return BadInput("it picks computed values by computed indices, which integer models cannot.");
  const Activation x = n.arranger.Filled(n.x());
  const Constant& indices = *n.constant(1);
  ASSIGN_OR_RETURN(const int axis, AxisIn(n.attributes.Int("axis", 0), x.rank()));
  if (n.batch > 1) RETURN_IF_ERROR(n.CheckWithinSample(x, {axis}));
  RETURN_IF_ERROR(CheckPlaces(std::ssize(indices.values)));
  std::vector<int> places;
  for (const int64_t index : indices.Ints()) {
    if (index < -x.shape[axis] || index >= x.shape[axis]) return Misfit();
    places.push_back(static_cast<int>(index < 0 ? index + x.shape[axis] : index));
  }
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return Reshaped(n.arranger.Picked(x, axis, places), shape);
}

Constant OwnPlaces(const Shape& shape, int64_t first) {
  Constant places = {shape, std::vector<double>(Elements(shape)), true};
  std::iota(places.values.begin(), places.values.end(), first);
  return places;
}

// GatherND and GatherElements, by what they do to a tensor that holds its own places.
absl::StatusOr<Operand> ImportByPlaces(Importing& n) {
  const int64_t count = Elements(n.x().shape);
  RETURN_IF_ERROR(CheckPlaces(count));
  const Constant own = OwnPlaces(n.x().shape, 0);
  ASSIGN_OR_RETURN(const Constant taken, Fold(n.node, {&own, n.constant(1)}));
  RETURN_IF_ERROR(CheckPlaces(std::ssize(taken.values)));
  const Shape places = taken.Ints();
  return Reshaped(n.arranger.Picked(Reshaped(n.x(), {count}), 0, {places.begin(), places.end()}),
                  taken.shape);
}

// An assignment to a part of a tensor picks each value from the old ones or from the new.
absl::StatusOr<Operand> ImportScatter(Importing& n) {
  ASSIGN_OR_RETURN(const std::vector<Operand> inputs, n.Operands(3));
  if (n.constant(1) == nullptr) return BadInput("its indices must be constant.");
  const Shape shape = FullShapeOf(inputs[0]), part = FullShapeOf(inputs[2]);
  RETURN_IF_ERROR(CheckPlaces(Elements(shape) + Elements(part)));
  const Constant old_places = OwnPlaces(shape, 0), new_places = OwnPlaces(part, Elements(shape));
  ASSIGN_OR_RETURN(const Constant taken, Fold(n.node, {&old_places, n.constant(1), &new_places}));
  std::vector<Operand> rows;
  for (const Operand& t : {inputs[0], inputs[2]}) {
    const Shape row = {Elements(FullShapeOf(t))};
    rows.push_back(AsConstant(t) != nullptr ? Operand(Constant{row, AsConstant(t)->values})
                                            : Reshaped(n.arranger.Filled(*AsActivation(t)), row));
  }
  ASSIGN_OR_RETURN(const Activation both, Joined(n, std::move(rows), 0));
  const Shape places = taken.Ints();
  return Reshaped(n.arranger.Picked(both, 0, {places.begin(), places.end()}), shape);
}

absl::StatusOr<Operand> ImportExpand(Importing& n) {
  if (n.constant(1) == nullptr) return Misfit();
  ASSIGN_OR_RETURN(const Shape shape, BroadcastTogether(n.x().shape, n.constant(1)->Ints()));
  if (!IsSane(shape) || Elements(shape) == 0) return Misfit();
  for (const int64_t size : shape) RETURN_IF_ERROR(CheckPlaces(size));
  Activation y = Reshaped(n.x(), WithLeadingOnes(n.x().shape, shape.size()));
  if (y.shape != shape) y.expanded = shape;
  return y;
}

absl::StatusOr<Operand> ImportTile(Importing& n) {
  const Shape repeats = n.constant(1) != nullptr ? n.constant(1)->Ints() : Shape();
  if (repeats.size() != n.x().rank()) return Misfit();
  Activation y = n.x();
  for (int axis = 0; axis < std::ssize(repeats); ++axis) {
    RETURN_IF_ERROR(CheckPlaces(repeats[axis]));
    if (repeats[axis] == 1) continue;
    RETURN_IF_ERROR(CheckPlaces(repeats[axis] * y.shape[axis]));
    std::vector<int> places(repeats[axis] * y.shape[axis]);
    for (size_t i = 0; i < places.size(); ++i) places[i] = static_cast<int>(i % y.shape[axis]);
    y = n.arranger.Picked(y, axis, places);
  }
  return y;
}

// DepthToSpace, which is a pixel shuffle, and SpaceToDepth.
absl::StatusOr<Operand> ImportBlocks(Importing& n) {
  const int64_t side = n.attributes.Int("blocksize", 0);
  if (n.x().rank() != 4 || side < 1 || side > 1 << 10) return Misfit();
  const int64_t images = n.x().shape[0], channels = n.x().shape[1], height = n.x().shape[2],
                width = n.x().shape[3];
  const int64_t fewer = channels / side / side;
  Shape parts = {images, side, side, fewer, height, width},
        shape = {images, fewer, height * side, width * side};
  AxisList order = {0, 3, 4, 1, 5, 2};
  if (n.node.op_type() == "SpaceToDepth") {
    parts = {images, channels, height / side, side, width / side, side};
    shape = {images, channels * side * side, height / side, width / side};
    order = {0, 3, 5, 1, 2, 4};
  } else if (n.attributes.Text("mode", "DCR") == "CRD") {
    parts = {images, fewer, side, side, height, width};
    order = {0, 1, 4, 2, 5, 3};
  }
  if (Elements(parts) != Elements(n.x().shape)) return Misfit();
  return Reshaped(n.arranger.Transposed(Reshaped(n.x(), parts), order), shape);
}

absl::StatusOr<Operand> ImportConcat(Importing& n) {
  ASSIGN_OR_RETURN(std::vector<Operand> parts, n.Operands());
  const auto computed = std::ranges::find_if(
      parts, [](const Operand& part) { return AsActivation(part) != nullptr; });
  ASSIGN_OR_RETURN(const int axis,
                   AxisIn(n.attributes.Int("axis", 1), FullShapeOf(*computed).size()));
  return Joined(n, std::move(parts), axis);
}

}  // namespace

void AddMovingImporters(Importers& importers) {
  for (const char* op : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
    importers[op] = {ImportReshape, Importer::kFilled};
  for (const char* op : {"Identity", "Dropout", "Cast", "CastLike"})
    importers[op] = {ImportCast, Importer::kAny};
  importers["Transpose"] = {ImportTranspose, Importer::kFilled};
  importers["Slice"] = importers["Split"] = {ImportSelection, Importer::kFilled};
  importers["Gather"] = {ImportGather, Importer::kAny, /*has_weights=*/true};
  importers["GatherND"] = importers["GatherElements"] = {ImportByPlaces, Importer::kFilled};
  importers["ScatterND"] = {ImportScatter, Importer::kAny};
  importers["Expand"] = {ImportExpand, Importer::kFilled};
  importers["Tile"] = {ImportTile, Importer::kFilled};
  importers["DepthToSpace"] = importers["SpaceToDepth"] = {ImportBlocks};
  importers["Concat"] = {ImportConcat, Importer::kAny};
}

}  // namespace octavo
