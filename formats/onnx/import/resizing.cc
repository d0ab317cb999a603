// ONNX's Resize, of images and sequences.
#include <algorithm>
#include <cmath>

#include "base/layout.h"
#include "formats/onnx/import/importing.h"
#include "graph/ops/resize.h"

namespace octavo {

namespace {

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
  const AxisList all = PlainOrder(in.size());
  const Shape axes = n.attributes.Ints("axes", {all.begin(), all.end()});
  if (given == nullptr || given->values.size() != axes.size())
    return BadInput("its scales or sizes must be constants.");
  std::vector<std::pair<int64_t, double>> resized;
  for (const int64_t size : in) resized.emplace_back(size, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    ASSIGN_OR_RETURN(const int axis, AxisIn(axes[i], in.size()));
    const double size = static_cast<double>(in[axis]),
                 scale = by_size ? given->values[i] / size : given->values[i];
    if (scale != 1 && !(size * scale + 1e-6 >= 1 && size * scale <= 16384))
      return BadInput("its sizes must be from 1 to 16384.");
    resized[axis] = {std::max<int64_t>(1, static_cast<int64_t>(static_cast<float>(size * scale))),
                     scale};
  }
  return resized;
}

absl::StatusOr<ResizeAttrs> ResizeFor(const Importing& n, const Shape& sizes,
                                      const std::vector<std::pair<int64_t, double>>& resized,
                                      bool nearest) {
  for (const Alignment alignment :
       {Alignment::kFirstPixels, Alignment::kEdges, Alignment::kCorners}) {
    std::vector<double> scales;
    for (size_t i = 0; i < 2; ++i) {
      const ResizeAxis ours = {static_cast<int32_t>(sizes[i]),
                               static_cast<int32_t>(resized[i].first), alignment};
      if (ReadsAlike(n, ours, resized[i].second, nearest))
        scales.push_back(static_cast<double>(ours.out) / ours.in);
    }
    if (scales.size() == 2 && (nearest || n.attributes.Text("mode", "") == "linear") &&
        n.attributes.Int("antialias", 0) == 0 &&
        n.attributes.Text("keep_aspect_ratio_policy", "stretch") == "stretch")
      return ResizeAttrs{.scale = {scales[0], scales[1]}, .alignment = alignment};
  }
  return BadInput(
      "it resizes in a way that LiteRT cannot. Use nearest or bilinear, to a given size and "
      "without antialiasing.");
}

absl::StatusOr<Operand> ImportResize(Importing& n) {
  ASSIGN_OR_RETURN(const auto resized, ResizedAxes(n));
  const Activation& x = n.x();
  const auto is_kept = [&](int axis) { return resized[axis].first == x.shape[axis]; };
  const int last = static_cast<int>(x.rank()) - 1;
  if ((last != 2 && last != 3) || !is_kept(0) || (!is_kept(1) && !is_kept(last)))
    return BadInput("it changes more than the height and width of an image.");
  const bool channels_last = is_kept(last) && (!is_kept(1) || n.arranger.OrderOf(x).back() == last);
  const AxisList order = channels_last ? InverseOrder(WithLast(x.rank(), 1)) : PlainOrder(x.rank());
  // The rows of a sequence's image are its first axis.
  const int down = order[last == 3 ? 2 : 0], across = order[last];
  const bool nearest = n.attributes.Text("mode", "nearest") == "nearest";
  ASSIGN_OR_RETURN(
      const ResizeAttrs attributes,
      ResizeFor(n, {x.shape[down], x.shape[across]}, {resized[down], resized[across]}, nearest));
  ASSIGN_OR_RETURN(
      const Activation y, OnImages(n, n.arranger.Transposed(x, order), [&](ValueId image) {
        return n.b.Op(nearest ? "resize_nearest" : "resize_bilinear", {image}, attributes);
      }));
  return n.arranger.Transposed(y, InverseOrder(order));
}

}  // namespace

void AddResizeImporters(Importers& importers) { importers["Resize"] = {ImportResize}; }

}  // namespace octavo
