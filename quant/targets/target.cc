#include "quant/targets/target.h"

#include "base/text.h"

namespace octavo {

namespace {

std::vector<Target> AllTargets() {
  return {{.name = "tflite", .runs_int16 = true, .packs_int4 = true},
          {.name = "xnnpack",
           .ops = &XnnpackOps(),
           .arithmetic = Arithmetic::kXnnpack,
           .runs_int16 = true},
          {.name = "micro",
           .ops = &MicroOps(),
           .arithmetic = Arithmetic::kMicro,
           .runs_int16 = true,
           .packs_int4 = true},
          {.name = "edgetpu", .ops = &EdgeTpuOps(), .edge_tpu = true},
          {.name = "onnxruntime", .ops = &OnnxOps(), .arithmetic = Arithmetic::kOnnx, .qdq = true},
          {.name = "tensorrt",
           .ops = &OnnxOps(),
           .arithmetic = Arithmetic::kOnnx,
           .qdq = true,
           .symmetric = true}};
}

}  // namespace

std::vector<std::string> TargetNames() {
  std::vector<std::string> names;
  for (const Target& target : AllTargets()) names.push_back(target.name);
  return names;
}

absl::StatusOr<Target> FindTarget(const std::string& name) {
  for (const Target& target : AllTargets()) {
    if (target.name == name) return target;
  }
  return BadInput("target is '%s', which octavo cannot train for. %s", name,
                  Suggestion(name, TargetNames()));
}

}  // namespace octavo
