// From a quantized model's layers to a step's kernels, for training, scoring and export alike.
#pragma once

#include <map>

#include "quant/quantized_model.h"

namespace octavo {

// The values of a step that stand for those of a quantized model.
struct LoweredModel {
  // With the layer's batch norm and bias folded in. A convolution's are those of OpDef::as_conv.
  struct Weights {
    ValueId quantized, scales, bias = kNone;
  };

  Values outputs;                        // As float32.
  std::map<ValueId, ValueId> quantized;  // For each value that has a QuantSpec.
  std::map<ValueId, Weights> weights;    // By the output of their layer.
};

enum class QuantizedUse {
  kInference,
  kTraining,  // Dropout is on, and ranges move or learn. The latter need UpdateLearnedRanges.
  kTrainingWithFrozenRanges,
};

// Emits the integer model on `inputs`, a float32 micro-batch for each of its own.
LoweredModel LowerQuantized(const QuantizedModel& model, StepGraph& step, const Values& inputs,
                            QuantizedUse use);

// Emits the quantization of a layer's weights, as a plain convolution has them. Its first two
// results are the quantized weights and their scales.
Values QuantizeWeights(StepGraph& step, const QuantizedModel& model, const FusedLayer& layer,
                       ValueId weights, ValueId bias, ValueId input_qparams);

// Merges each node whose accumulators are cheap to compute into the requantization that reads them,
// so that they are never stored. A step needs this after it is differentiated and before its dead
// code goes.
void FuseRequantization(StepGraph& step);

}  // namespace octavo
