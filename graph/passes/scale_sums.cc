#include "graph/passes/scale_sums.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "graph/passes/rewriting.h"

namespace octavo {

void ScaleSums(StepGraph& step, const std::string& prefix) {
  constexpr int64_t kFewestValues = 1024, kMostParts = 256;
  std::map<ValueId, ValueId> shifts;  // By their sums.
  Rewriting old(step);
  old.Run([&](const Node& node) {
    const ValueId x = node.inputs[0], y = node.outputs[0];
    if (node.op == "accumulate" && step.shape(x).size() > 1 &&
        step.type(x).elements() >= kFewestValues) {
      auto attrs = node.attrs<AccumulateAttrs>();
      attrs.scaled = true;
      const std::string name = absl::StrCat(prefix, shifts.size());
      shifts[y] = step.Named(Role::kState, name, Floats(1));
      step.EmitInto(node.op, {x, shifts[y]}, node.outputs, attrs);
      return true;
    }
    if (node.op != "collect" || !shifts.contains(x)) return false;
    const int64_t count = step.type(x).elements();
    const ValueId peaks = step.AddValue(
        {.type = Floats(std::gcd(
             count, std::min(kMostParts, static_cast<int64_t>(
                                             std::bit_floor<uint64_t>(count / kFewestValues)))))});
    step.EmitInto("collect_scaled", {x, shifts[x]}, {y, peaks});
    step.EmitInto("move_shift", {peaks}, {shifts[x]});
    return true;
  });
}

}  // namespace octavo
