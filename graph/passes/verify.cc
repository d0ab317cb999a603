#include "graph/passes/verify.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "kernels/signatures.h"

namespace octavo {
namespace {

thread_local std::string* printed_passes = nullptr;

std::string NodeText(const StepGraph& step, const Node& node) {
  const auto value = [&](std::string* out, ValueId id) {
    const std::string& name = step.value(id).name;
    absl::StrAppend(out, "%", name.empty() ? absl::StrCat(id) : name);
  };
  constexpr const char* kPhases[] = {"prepare", "micro-batch", "update"};
  return absl::StrFormat("%s, %s: %s <- %s by %s", kPhases[static_cast<int>(node.phase)],
                         node.layer, absl::StrJoin(node.outputs, " ", value),
                         absl::StrJoin(node.inputs, " ", value), ToString(step.SpecOf(node)));
}

absl::Status VerifyNode(const StepGraph& step, const Node& node, std::vector<bool>& written) {
  RETURN_IF_ERROR(CheckSignature(step.SpecOf(node)));
  const bool copies = node.op == kToHost || node.op == kToDevice,
             on_host = step.value(node.outputs[0]).on_host;
  for (const ValueId id : node.inputs) {
    const Value& input = step.value(id);
    if (input.role == Role::kComputed && !written[id])
      return absl::InternalError("it reads a value that no earlier node writes");
    if (input.phase > node.phase) return absl::InternalError("it reads a value of a later phase");
    if ((input.on_host != on_host) != copies)
      return absl::InternalError("an input is in the wrong memory");
  }
  for (const ValueId id : node.outputs) {
    if (step.value(id).role == Role::kComputed && written[id])
      return absl::InternalError("it writes a value that an earlier node writes");
    if (std::ranges::count(node.inputs, id) > 0)
      return absl::InternalError("an output is also an input");
    written[id] = true;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const StepGraph& step) {
  std::vector<bool> written(step.values().size());
  for (const Node& node : step.nodes()) {
    if (const absl::Status status = VerifyNode(step, node, written); !status.ok())
      return At(NodeText(step, node), status);
  }
  for (const ValueId id : step.outputs()) {
    if (step.value(id).role == Role::kComputed && !written[id])
      return absl::InternalError("no node writes an output of the step");
  }
  return absl::OkStatus();
}

void AfterPass(const char* name, const StepGraph& step) {
  if (const absl::Status status = Verify(step); !status.ok())
    OCTAVO_CHECK_OK(At(absl::StrCat("after the pass '", name, "'"), status));
  if (printed_passes == nullptr) return;
  absl::StrAppend(printed_passes, "After the pass '", name, "':\n");
  for (const Node& node : step.nodes())
    absl::StrAppend(printed_passes, "  ", NodeText(step, node), "\n");
}

PassPrinter::PassPrinter(std::string& text) { printed_passes = &text; }
PassPrinter::~PassPrinter() { printed_passes = nullptr; }

}  // namespace octavo
