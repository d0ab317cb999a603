// ONNX's Pad, in each of its modes and along any axis.
#include <algorithm>

#include "base/layout.h"
#include "formats/onnx/import/fold.h"
#include "formats/onnx/import/importing.h"
#include "models/rearrange.h"

namespace octavo {

namespace {

// Per axis.
struct Border {
  int before = 0, after = 0;
  bool empty() const { return before == 0 && after == 0; }
};

absl::StatusOr<std::vector<Border>> BordersOf(const Importing& n) {
  constexpr int kWidest = 1 << 14;
  const AxisList all = PlainOrder(n.x().rank());
  const Shape given = n.constant(1) != nullptr ? n.constant(1)->Ints() : Shape();
  const Shape axes =
      n.constant(3) != nullptr ? n.constant(3)->Ints() : Shape(all.begin(), all.end());
  if (given.empty() || given.size() != 2 * axes.size() || std::ranges::min(given) < -kWidest ||
      std::ranges::max(given) > kWidest)
    return BadInput("its pads must be constants of up to %d, two for each axis.", kWidest);
  std::vector<Border> borders(all.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    ASSIGN_OR_RETURN(const int axis, AxisIn(axes[i], all.size()));
    borders[axis] = {static_cast<int>(given[i]), static_cast<int>(given[axes.size() + i])};
  }
  return borders;
}

absl::StatusOr<std::vector<int>> SourcesOf(const std::string& mode, int size, Border border) {
  if (mode == "reflect" && std::max(border.before, border.after) >= size) return Misfit();
  if (mode == "reflect") return MirroredPlaces(size, border.before, border.after);
  std::vector<int> places;
  for (int at = -border.before; at < size + border.after; ++at)
    places.push_back(mode == "wrap" ? (at % size + size) % size : std::clamp(at, 0, size - 1));
  return places;
}

// The pad op takes the height and the width of an image at once.
Activation WithZeros(Importing& n, Activation x, std::vector<Border> borders) {
  const AxisList order = n.arranger.OrderOf(x);
  for (int place = 0; place < std::ssize(order); ++place) {
    if (borders[order[place]].empty()) continue;
    const Shape sizes = Permuted(x.shape, order);
    Shape sample = {Elements({sizes.begin(), sizes.begin() + place}), sizes[place],
                    Elements({sizes.begin() + place + 1, sizes.end()})};
    AxisList padded = {order[place]};
    if (sizes.size() == 4 && sizes[0] == 1 && (place == 1 || place == 2)) {
      sample = SampleShape(sizes);
      padded = {order[1], order[2]};
    }
    const ValueId image = n.arranger.InOrder(x, order, sample);
    const Border down = padded.size() == 2 ? borders[padded[0]] : Border(),
                 across = borders[padded.back()];
    for (const int axis : padded) {
      const Border border = std::exchange(borders[axis], {});
      x.shape[axis] += border.before + border.after;
    }
    x = Stored(
        n.b.Op("pad", {image}, PadAttrs{{down.before, across.before, down.after, across.after}}),
        x.shape, order);
  }
  return x;
}

absl::StatusOr<Activation> WithBorderOf(Importing& n, const Activation& x, int axis, Border border,
                                        double value) {
  std::vector<Operand> parts;
  for (const int width : {border.before, border.after}) {
    Shape shape = x.shape;
    shape[axis] = width;
    ASSIGN_OR_RETURN(Constant part, BroadcastTo(Scalar(value), shape));
    parts.emplace_back(std::move(part));
  }
  parts.insert(parts.begin() + 1, x);
  return Joined(n, std::move(parts), axis);
}

absl::StatusOr<Operand> ImportPad(Importing& n) {
  ASSIGN_OR_RETURN(std::vector<Border> borders, BordersOf(n));
  const double value =
      n.constant(2) != nullptr && !n.constant(2)->values.empty() ? n.constant(2)->values[0] : 0;
  std::string mode = n.attributes.Text("mode", "constant");
  // A window of a max pool that reaches the border holds the edge too.
  const auto pools = [](const onnx::NodeProto* reader) {
    return reader != nullptr && reader->op_type() == "MaxPool";
  };
  if (mode == "constant" && value < -1e30 &&
      std::ranges::all_of(n.structure.ReadersOf(n.node.output(0)), pools))
    mode = "edge";
  Activation y = n.x();
  for (int axis = 0; axis < std::ssize(borders); ++axis) {
    Border& border = borders[axis];
    const int64_t kept = y.shape[axis] + std::min(border.before, 0) + std::min(border.after, 0);
    if (kept < 1) return Misfit();
    y = n.arranger.Sliced(y, axis, std::max(-border.before, 0), kept);
    border = {std::max(border.before, 0), std::max(border.after, 0)};
    if (border.empty() || (mode == "constant" && value == 0)) continue;
    if (mode == "constant") {
      ASSIGN_OR_RETURN(y, WithBorderOf(n, y, axis, std::exchange(border, {}), value));
    } else {
      ASSIGN_OR_RETURN(const std::vector<int> places,
                       SourcesOf(mode, static_cast<int>(kept), std::exchange(border, {})));
      y = n.arranger.Picked(y, axis, places);
    }
  }
  return WithZeros(n, y, borders);
}

}  // namespace

void AddPaddingImporters(Importers& importers) { importers["Pad"] = {ImportPad}; }

}  // namespace octavo
