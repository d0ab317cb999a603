// The runtimes that a model can be trained for. A target says which ops it runs, and how it rounds.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "graph/ops/op.h"
#include "quant/targets/op_table.h"

namespace octavo {

struct Target {
  std::string name;
  const TargetOps* ops = &LiteRtOps();
  Arithmetic arithmetic = Arithmetic::kLiteRt;
  // Its files are ONNX with QuantizeLinear and DequantizeLinear. Only weighted ops and those that
  // move values work on integers there; the others run on real values, which are rounded again.
  bool qdq = false;
  // TensorRT's ways: zero points of 0, one scale for a transposed convolution's weights, and no
  // rounding of a convolution's output before a residual addition.
  bool symmetric = false;
  bool edge_tpu = false;
  bool runs_int16 = false;  // Whether activations may have 16 bits.
  bool packs_int4 = false;  // Whether it reads weights of 4 bits that are packed two in a byte.

  bool is_xnnpack() const { return arithmetic == Arithmetic::kXnnpack; }
  bool is_micro() const { return arithmetic == Arithmetic::kMicro; }
  // Whether the accumulators of weighted ops are scaled by a float32 factor.
  bool scales_in_float() const { return qdq || is_xnnpack(); }
  const char* extension() const { return qdq ? ".onnx" : ".tflite"; }
  const char* quantize_kernel() const { return qdq ? "quantize:onnx" : "quantize"; }
};

std::vector<std::string> TargetNames();

// An error's message begins with the job key.
absl::StatusOr<Target> FindTarget(const std::string& name);

}  // namespace octavo
