// A step is made in passes: lower, differentiate, fuse requantization, place, and then the fusions
// that its backend chooses. It is verified after each.
#pragma once

#include <string>

#include "base/status.h"
#include "graph/ir/step_graph.h"

namespace octavo {

struct StepPass {
  const char* name;
  void (*run)(StepGraph& step);
};

// Checks that each node fits its kernel's signature, that each computed value is written once and
// before it is read, and that only a copy has operands on both the host and the device.
absl::Status Verify(const StepGraph& step);

// Ends the process if the pass has left the step broken, since that is a bug of ours.
void AfterPass(const char* name, const StepGraph& step);

// While this lives, each AfterPass of its thread appends the step's nodes to `text`.
class PassPrinter {
 public:
  explicit PassPrinter(std::string& text);
  PassPrinter(const PassPrinter&) = delete;
  PassPrinter& operator=(const PassPrinter&) = delete;
  ~PassPrinter();
};

}  // namespace octavo
