#include "formats/onnx/import/problems.h"

#include <algorithm>

#include "base/text.h"

namespace octavo {

void Problems::Add(const onnx::NodeProto& node, const absl::Status& cause) {
  constexpr size_t kMostShown = 50;
  const Kind kind = {
      Shown(node.op_type()),
      absl::IsUnimplemented(cause) ? "octavo has no such op." : std::string(cause.message()),
      Shown(node.name().empty() ? node.output(0) : node.name(), 200), 1};
  const auto same = std::ranges::find_if(
      kinds_, [&](const Kind& other) { return other.op == kind.op && other.cause == kind.cause; });
  ++nodes_;
  if (same != kinds_.end()) {
    ++same->nodes;
  } else if (kinds_.size() < kMostShown) {
    kinds_.push_back(kind);
  }
}

absl::Status Problems::AsStatus() const {
  if (empty()) return absl::OkStatus();
  std::string lines;
  for (const Kind& kind : kinds_)
    absl::StrAppendFormat(&lines, "  %s, %s%s (%s): %s\n", Counted(kind.nodes, "node"),
                          kind.nodes > 1 ? "the first " : "", kind.first_node, kind.op, kind.cause);
  return BadInput(
      "%s cannot be imported:\n%sReplace these in the model and export it again, or end it before "
      "them with model.cut.",
      Counted(nodes_, "node"), lines);
}

}  // namespace octavo
