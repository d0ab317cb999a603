#include "quant/targets/target.h"

#include "base/text.h"

namespace octavo {

absl::StatusOr<Target> FindTarget(const std::string& name) {
  const Target targets[] = {
      {.name = "tflite"},
      {.name = "edgetpu", .ops = &EdgeTpuOps(), .edge_tpu = true, .mixes_widths = false},
      {.name = "onnxruntime", .ops = &OnnxOps(), .qdq = true, .mixes_widths = false},
      {.name = "tensorrt",
       .ops = &OnnxOps(),
       .qdq = true,
       .symmetric = true,
       .mixes_widths = false}};
  std::vector<std::string> names;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  return BadInput("target is '%s', which octavo cannot train for. %s", name,
                  Suggestion(name, names));
}

}  // namespace octavo
