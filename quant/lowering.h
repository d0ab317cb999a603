// From a quantized model's layers to a step's kernels, for training, scoring and export alike.
#pragma once

#include <map>

#include "quant/blocks.h"
#include "quant/quantized_model.h"

namespace octavo {

// The values of a step that stand for those of a quantized model.
struct LoweredModel {
  // With the layer's batch norm and bias folded in. A convolution's are those of OpDef::as_conv.
  struct Weights {
    ValueId quantized, scales, bias = kNone;
    ValueId unrounded = kNone;
  };

  Values outputs;                        // As float32.
  std::map<ValueId, ValueId> quantized;  // For each value that has a QuantSpec.
  std::map<ValueId, Weights> weights;    // By the output of their layer.
  std::map<ValueId, ValueId> converted;  // For each value that is also read in the other width.
  // By the output of a weighted layer: its float32 values before the activation, as it stores them.
  std::map<ValueId, ValueId> accumulated;
};

enum class QuantizedUse {
  kInference,
  kTraining,  // Dropout is on, and ranges move or learn. The latter need UpdateLearnedRanges.
  kTrainingWithFrozenRanges,
  kLearningRounding,  // As inference, but with gradients, and the rounding offsets are parameters.
};

// Emits the integer model on `inputs`, a micro-batch of the type of each of its own.
LoweredModel LowerQuantized(const QuantizedModel& model, StepGraph& step, const Values& inputs,
                            QuantizedUse use, MoveRangeAttrs range_motion = {0.01F, 0.01F});

// The same for a part of it. Its inputs and outputs are float32, in the model's own units.
LoweredModel LowerQuantizedBlock(const QuantizedModel& model, const Block& block, StepGraph& step,
                                 const Values& inputs, QuantizedUse use);

// Merges each node whose accumulators are cheap to compute into the requantization that reads them,
// so that they are never stored. A step needs this after it is differentiated and before its dead
// code goes.
void FuseRequantization(StepGraph& step);

}  // namespace octavo
