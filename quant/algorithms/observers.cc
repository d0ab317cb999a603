#include "quant/algorithms/observers.h"

#include <cstring>

#include "graph/ops/op.h"
#include "quant/quantized_model.h"

namespace octavo {
namespace {

constexpr char kChangePrefix[] = "scale/";

}  // namespace

void Observers::Watch(const std::string& range, ValueId x) {
  x = WithUnpickedValues(step_, x);
  const int64_t columns = HandyColumns(step_.type(x).elements());
  WatchMinMax(range, step_.Emit("column_min_max", {x}, Floats(2 * columns)));
}

void Observers::WatchMinMax(const std::string& range, ValueId min_max) {
  observed_[range].push_back(step_.Gather(step_.Emit("min_max", {min_max}, Floats(2))));
}

void Observers::MoveRanges(MoveRangeAttrs motion) {
  for (const auto& [range, observed] : observed_) {
    step_.SetLayer(range);
    TensorType joined = step_.type(observed[0]);
    joined.shape.back() *= std::ssize(observed);
    const ValueId seen =
        observed.size() == 1 ? observed[0] : step_.Emit("concat", observed, joined);
    const ValueId overall = step_.Emit("min_max", {seen}, Floats(2));
    step_.EmitInto("move_range", {overall}, {RangeState(step_, range)}, motion);
  }
}

ValueId ScaleChange(StepGraph& step, const std::string& range) {
  return step.Named(Role::kParameter, kChangePrefix + range, Floats(1));
}

void UpdateLearnedRanges(StepGraph& step, const QuantizedModel& model) {
  constexpr float kMostChange = 0.01F;
  for (const ValueId change : step.WithRole(Role::kParameter)) {
    const std::string name = step.value(change).name;
    if (!name.starts_with(kChangePrefix)) continue;
    const std::string range_name = name.substr(std::strlen(kChangePrefix));
    const ValueId range = RangeState(step, range_name);
    const Range& kind = model.ranges().at(range_name);
    step.EmitInto(
        "stretch_range",
        {step.Emit(kind.only_int16 ? "int16_qparams" : kind.qparams_kernel(), {range}, Floats(2))},
        {range, change}, RangeAttrs{kMostChange});
  }
}

}  // namespace octavo
