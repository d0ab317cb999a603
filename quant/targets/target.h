// The runtimes that a model can be trained for. A target says which ops it runs, and how it rounds.
#pragma once

#include <string>

#include "base/status.h"
#include "quant/targets/op_table.h"

namespace octavo {

struct Target {
  std::string name;
  const TargetOps* ops = &LiteRtOps();
  // Its files are ONNX with QuantizeLinear and DequantizeLinear. Only weighted ops and those that
  // move values work on integers there; the others run on real values, which are rounded again.
  bool qdq = false;
  // TensorRT's ways: zero points of 0, one scale for a transposed convolution's weights, and no
  // rounding of a convolution's output before a residual addition.
  bool symmetric = false;
  bool edge_tpu = false;
  // Whether it runs 16-bit activations, and reads weights of 4 bits that are packed two in a byte.
  bool mixes_widths = true;

  const char* extension() const { return qdq ? ".onnx" : ".tflite"; }
  const char* qparams_kernel() const {
    return symmetric ? "symmetric_qparams" : "asymmetric_qparams";
  }
  const char* quantize_kernel() const { return qdq ? "quantize:onnx" : "quantize"; }
  // For the accumulators of weighted ops.
  const char* multipliers_kernel() const {
    return qdq ? "float_multipliers" : "weighted_multipliers";
  }
  const char* requantize_kernel() const { return qdq ? "requantize:onnx" : "requantize"; }
};

// An error's message begins with the job key.
absl::StatusOr<Target> FindTarget(const std::string& name);

}  // namespace octavo
