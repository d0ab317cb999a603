#include "quant/observers.h"

#include <numeric>

#include "quant/units.h"

namespace octavo {

void Observers::Watch(const std::string& range, ValueId x) {
  constexpr int64_t kStrands = 256;  // Any row length will do; a long one vectorizes.
  const int64_t columns = std::gcd(step_.type(x).elements(), kStrands * 3 * 5 * 7);
  WatchExtremes(range, step_.Emit("column_extremes", {x}, Floats(2 * columns)));
}

void Observers::WatchExtremes(const std::string& range, ValueId extremes) {
  spans_[range].push_back(step_.Gather(step_.Emit("span", {extremes}, Floats(2))));
}

void Observers::Update(const std::string& kernel, const Attributes& attributes) {
  for (const auto& [range, spans] : spans_) {
    step_.SetLayer(range);
    TensorType joined = step_.type(spans[0]);
    joined.shape.back() *= std::ssize(spans);
    const ValueId seen = spans.size() == 1 ? spans[0] : step_.Emit("concat", spans, joined);
    const ValueId span = step_.Emit("span", {seen}, Floats(2));
    step_.EmitInto(kernel, {span}, {RangeState(step_, range)}, attributes);
  }
}

void Calibrate(const Graph& model, Graph& step, ValueId input) {
  // Each tensor is watched as soon as it is made, so that its memory can be used again.
  const std::map<ValueId, std::string> ranges = RangeNames(model);
  Observers observers(step);
  observers.Watch(ranges.at(model.Find(kModelInput)), input);
  LowerFloat(model, {step}, input, DType::kFloat32, [&](ValueId in_model, ValueId in_step) {
    if (ranges.contains(in_model)) observers.Watch(ranges.at(in_model), in_step);
  });
  observers.WidenRanges();
}

}  // namespace octavo
