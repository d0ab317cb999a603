#include "quant/algorithms/observers.h"

#include <cstring>

#include "quant/quantized_model.h"

namespace octavo {
namespace {

constexpr char kChangePrefix[] = "scale/";

}  // namespace

void Observers::Watch(const std::string& range, ValueId x) {
  const int64_t columns = HandyColumns(step_.type(x).elements());
  WatchExtremes(range, step_.Emit("column_extremes", {x}, Floats(2 * columns)));
}

void Observers::WatchExtremes(const std::string& range, ValueId extremes) {
  spans_[range].push_back(step_.Gather(step_.Emit("span", {extremes}, Floats(2))));
}

void Observers::Update(const std::string& kernel, RangeAttrs attrs) {
  for (const auto& [range, spans] : spans_) {
    step_.SetLayer(range);
    TensorType joined = step_.type(spans[0]);
    joined.shape.back() *= std::ssize(spans);
    const ValueId seen = spans.size() == 1 ? spans[0] : step_.Emit("concat", spans, joined);
    const ValueId span = step_.Emit("span", {seen}, Floats(2));
    step_.EmitInto(kernel, {span}, {RangeState(step_, range)}, attrs);
  }
}

ValueId ScaleChange(StepGraph& step, const std::string& range) {
  return step.Named(Role::kParameter, kChangePrefix + range, Floats(1));
}

void UpdateLearnedRanges(StepGraph& step, const Target& target) {
  constexpr float kMostChange = 0.01F;
  for (const ValueId change : step.WithRole(Role::kParameter)) {
    const std::string name = step.value(change).name;
    if (!name.starts_with(kChangePrefix)) continue;
    const ValueId range = RangeState(step, name.substr(std::strlen(kChangePrefix)));
    step.EmitInto("stretch_range", {step.Emit(target.grid_kernel(), {range}, Floats(2))},
                  {range, change}, RangeAttrs{kMostChange});
  }
}

}  // namespace octavo
