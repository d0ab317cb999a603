#include "formats/onnx/import/activation.h"

#include <algorithm>
#include <numeric>

#include "base/layout.h"
#include "base/numbers.h"
#include "models/rearrange.h"

namespace octavo {

namespace {

using Runs = std::vector<Run>;

// The runs of each axis, unless the end of an axis cuts a run unevenly.
std::optional<std::vector<Runs>> RunsByAxis(const Activation& x) {
  Runs left = Merged(x.runs);
  auto next = left.begin();
  std::vector<Runs> axes;
  for (int64_t size : x.shape) {
    axes.emplace_back();
    while (size > 1) {
      if (next == left.end() || (next->size % size != 0 && size % next->size != 0))
        return std::nullopt;
      const int64_t taken = std::min(size, next->size);
      next->size /= taken;
      size /= taken;
      axes.back().push_back({taken, next->stride * next->size});
      if (next->size == 1) ++next;
    }
  }
  return axes;
}

}  // namespace

Runs Merged(const Runs& runs) {
  Runs merged;
  for (const Run& run : runs) {
    if (run.size == 1) continue;
    if (!merged.empty() && merged.back().stride == run.size * run.stride) {
      merged.back() = {merged.back().size * run.size, run.stride};
    } else {
      merged.push_back(run);
    }
  }
  return merged;
}

Activation Stored(ValueId id, const Shape& shape, const AxisList& order) {
  Runs runs(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= shape[*axis++])
    runs[*axis] = {shape[*axis], stride};
  return {id, shape, Merged(runs)};
}

Activation Reshaped(Activation x, Shape shape) {
  x.shape = std::move(shape);
  return x;
}

Activation InPlaceOf(Activation x, ValueId id) {
  x.id = id;
  return x;
}

Shape AsSample(Shape sizes) {
  if (sizes.size() > 1 && sizes[0] == 1) sizes.erase(sizes.begin());
  if (sizes.size() <= 3) return WithLeadingOnes(sizes, 1);
  return {Elements({sizes.begin(), sizes.end() - 2}), sizes.end()[-2], sizes.back()};
}

AxesInSample SampleAround(Shape sizes, int first, int last) {
  if (first > 0 && sizes[0] == 1 && sizes.size() <= 4) return {SampleShape(sizes), first, last};
  if (sizes.size() <= 3) return {sizes, first + 1, last + 1};
  const auto begin = sizes.begin() + first, end = sizes.begin() + last + 1;
  Shape sample = {Elements({sizes.begin(), begin}), Elements({begin, end})};
  if (end != sizes.end()) sample.push_back(Elements({end, sizes.end()}));
  return {sample, 2, 2};
}

Activation Arranger::LookedUp(Activation x) {
  if (x.table.empty()) return x;
  const std::pair key(x.id, std::exchange(x.table, {}));
  if (looked_up_.contains(key)) return InPlaceOf(x, looked_up_[key]);
  const Constant entries = {{std::ssize(key.second), 1}, key.second};
  if (!AllFinite(entries.Floats())) b_.Fail(BadInput("its values are not finite."));
  x.id = b_.Embedding(x.id, b_.Constant(entries.AsTensor()));
  if (b_.status().ok()) looked_up_[key] = x.id;
  return x;
}

Activation Arranger::WithGainApplied(Activation x) {
  const double gain = std::exchange(x.gain, 1);
  for (double& entry : x.table) entry *= gain;
  if (gain != 1 && x.table.empty()) x.id = b_.Scaled(x.id, {static_cast<float>(gain)}, {0});
  return LookedUp(std::move(x));
}

Activation Arranger::Filled(Activation x) {
  const Shape full = std::exchange(x.expanded, {});
  for (int axis = 0; axis < std::ssize(full); ++axis) {
    if (full[axis] != x.shape[axis]) x = Picked(x, axis, std::vector<int>(full[axis], 0));
  }
  return x;
}

ValueId Arranger::InPlainOrder(const Activation& x) {
  const ValueId id = LookedUp(x).id;
  const Runs runs = Merged(x.runs);
  const std::pair key(id, runs);
  if (moved_.contains(key)) return moved_[key];
  AxisList by_stride = PlainOrder(runs.size());
  std::ranges::sort(by_stride, std::greater(), [&](int run) { return runs[run].stride; });
  Shape sizes;
  for (const int run : by_stride) sizes.push_back(runs[run].size);
  const ValueId moved = Permute(b_, id, sizes, InverseOrder(by_stride));
  if (b_.status().ok()) moved_[key] = moved;
  return moved;
}

Activation Arranger::Transposed(Activation x, const AxisList& order) {
  if (std::ranges::is_sorted(order)) return x;
  const std::optional<std::vector<Runs>> axes = RunsByAxis(x);
  if (!axes) {
    Activation plain = Stored(InPlainOrder(x), x.shape, PlainOrder(x.rank()));
    plain.gain = x.gain;
    return Transposed(std::move(plain), order);
  }
  x.runs.clear();
  for (const int axis : order)
    x.runs.insert(x.runs.end(), (*axes)[axis].begin(), (*axes)[axis].end());
  x.runs = Merged(x.runs);
  x.shape = Permuted(x.shape, order);
  return x;
}

// Axes of size 1 could be anywhere. They come first, unless they are the channels of an image.
AxisList Arranger::OrderOf(const Activation& x) const {
  if (x.rank() == 4) {
    for (const AxisList& order : {WithLast(4, 1), PlainOrder(4)}) {
      if (b_.graph().shape(x.id) == Permuted(x.shape, order) &&
          x.runs == Stored(x.id, x.shape, order).runs)
        return order;
    }
  }
  AxisList order = PlainOrder(x.rank());
  if (const auto axes = RunsByAxis(x)) {
    std::ranges::stable_sort(order, std::greater(), [&](int axis) {
      const Runs& runs = (*axes)[axis];
      return runs.empty() ? kMaxElements : std::ranges::min(runs, {}, &Run::stride).stride;
    });
  }
  return order;
}

ValueId Arranger::InOrder(const Activation& x, const AxisList& order, const Shape& sample) {
  return b_.Reshape(InPlainOrder(Transposed(x, order)), sample);
}

bool Arranger::HasAxisLast(const Activation& x, int axis) const {
  const auto axes = RunsByAxis(x);
  return x.table.empty() && axes && b_.Channels(x.id) == x.shape[axis] &&
         (x.shape[axis] == 1 || (*axes)[axis] == Runs{{x.shape[axis], 1}});
}

Activation Arranger::WithAxisLast(const Activation& x, int axis) {
  if (HasAxisLast(x, axis)) return x;
  AxisList order = OrderOf(x);
  std::erase(order, axis);
  order.push_back(axis);
  Activation moved = Stored(InOrder(x, order, AsSample(Permuted(x.shape, order))), x.shape, order);
  moved.gain = x.gain;
  return moved;
}

Activation Arranger::WithChannels(Activation x, int axis, ValueId id) const {
  const int64_t before = x.shape[axis], after = b_.Channels(id);
  std::vector<Runs> axes = RunsByAxis(x).value_or(std::vector<Runs>(x.rank()));
  x.runs.clear();
  for (int i = 0; i < std::ssize(axes); ++i) {
    for (Run& run : axes[i]) run.stride = run.stride / before * after;
    if (i == axis) axes[i] = {{after, 1}};
    x.runs.insert(x.runs.end(), axes[i].begin(), axes[i].end());
  }
  x.runs = Merged(x.runs);
  x.shape[axis] = after;
  return InPlaceOf(std::move(x), id);
}

// `op` is given the values and their axis in the model, and leaves `count` places of it.
Activation Arranger::Along(const Activation& x, int axis, int64_t count,
                           const std::function<ValueId(ValueId, int)>& op) {
  const AxisList order = OrderOf(x);
  const int place = InverseOrder(order)[axis];
  const AxesInSample around = SampleAround(Permuted(x.shape, order), place, place);
  Shape shape = x.shape;
  shape[axis] = count;
  const ValueId id = op(InOrder(x, order, around.sample), around.first);
  if (!b_.status().ok()) return x;
  Activation result = Stored(id, shape, order);
  result.gain = x.gain;
  return result;
}

Activation Arranger::Sliced(const Activation& x, int axis, int64_t first, int64_t count) {
  if (count == x.shape[axis]) return x;
  return Along(x, axis, count, [&](ValueId id, int own) {
    return b_.Op("slice", {id}, SliceAttrs{own, static_cast<int>(first), static_cast<int>(count)});
  });
}

Activation Arranger::Picked(const Activation& x, int axis, const std::vector<int>& places) {
  const auto is_gap = [](int place, int next) { return next != place + 1; };
  if (!places.empty() && std::ranges::adjacent_find(places, is_gap) == places.end())
    return Sliced(x, axis, places[0], std::ssize(places));
  return Along(x, axis, std::ssize(places), [&](ValueId id, int own) {
    return b_.Op("gather", {id}, GatherAttrs{own, places});
  });
}

}  // namespace octavo
