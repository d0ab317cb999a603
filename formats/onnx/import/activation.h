// An ONNX tensor that depends on the input. Reshapes and transposes move nothing until an op needs
// the values in some order, so a chain of them costs one transpose at most.
#pragma once

#include <map>
#include <optional>

#include "formats/onnx/import/shapes.h"
#include "models/builder.h"

namespace octavo {

// So many values that lie a stride apart.
struct Run {
  int64_t size, stride;
  auto operator<=>(const Run&) const = default;
};

// As few runs as visit the same places.
std::vector<Run> Merged(const std::vector<Run>& runs);

struct Activation {
  ValueId id = kNone;
  Shape shape;  // As ONNX sees it for a batch of one, all of which is one sample of `id`.
  // The nested loops, from the outermost, that visit the values of `id` in ONNX's order.
  std::vector<Run> runs;
  // Whether its values are known to be whole numbers, and whether it is of the type bool.
  bool whole = false, truth = false;

  // These three are work that has been put off, since the next op may take it over.
  Shape expanded;   // Unless it is empty, axes of size 1 repeat to this shape.
  double gain = 1;  // Multiplies the values.
  // Unless it is empty, `id` is an input of indices, and each stands for its entry here.
  std::vector<double> table;

  size_t rank() const { return shape.size(); }
  const Shape& full_shape() const { return expanded.empty() ? shape : expanded; }
};

// Axis i in the memory of `id` is ONNX's axis order[i].
Activation Stored(ValueId id, const Shape& shape, const AxisList& order);
// The same values in another shape. `x` is not expanded.
Activation Reshaped(Activation x, Shape shape);
// The result of an op that has left every value of `x` in its place.
Activation InPlaceOf(Activation x, ValueId id);
// The sample for a tensor of these sizes, with at most three axes and the same last one.
Shape AsSample(Shape sizes);

// The sample for a tensor of these sizes, and where its axes from `first` to `last` are in the
// model.
struct AxesInSample {
  Shape sample;
  int first, last;
};
AxesInSample SampleAround(Shape sizes, int first, int last);

// Adds the ops that move the values of activations. Errors stick to the builder.
class Arranger {
 public:
  explicit Arranger(ModelBuilder& builder) : b_(builder) {}

  // With no table, with no gain either, and with nothing at all put off.
  Activation LookedUp(Activation x);
  Activation WithGainApplied(Activation x);
  Activation Settled(const Activation& x) { return Filled(WithGainApplied(x)); }
  // No longer expanded.
  Activation Filled(Activation x);

  // The rest take activations that are not expanded.
  Activation Transposed(Activation x, const AxisList& order);
  // The order of axes that takes the least moving.
  AxisList OrderOf(const Activation& x) const;
  // The values with their axes in that order, as a sample of that shape.
  ValueId InOrder(const Activation& x, const AxisList& order, const Shape& sample);

  // Whether `axis` is the channels of `x.id`, and `x` so that it is.
  bool HasAxisLast(const Activation& x, int axis) const;
  Activation WithAxisLast(const Activation& x, int axis);
  // The result of an op that has given such an activation other channels.
  Activation WithChannels(Activation x, int axis, ValueId id) const;

  // Those places along an axis.
  Activation Picked(const Activation& x, int axis, const std::vector<int>& places);
  Activation Sliced(const Activation& x, int axis, int64_t first, int64_t count);

 private:
  ValueId InPlainOrder(const Activation& x);
  Activation Along(const Activation& x, int axis, int64_t count,
                   const std::function<ValueId(ValueId, int)>& op);

  ModelBuilder& b_;
  // Several nodes often need the same.
  std::map<std::pair<ValueId, std::vector<Run>>, ValueId> moved_;
  std::map<std::pair<ValueId, std::vector<double>>, ValueId> looked_up_;
};

}  // namespace octavo
