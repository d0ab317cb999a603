// Cuts a model into parts that can be fitted one after the other.
#pragma once

#include <map>
#include <span>

#include "quant/quantized_model.h"

namespace octavo {

// Layers that follow one another, such as a residual block.
struct Block {
  std::span<const FusedLayer> layers;
  Values inputs;   // That earlier layers make, or that are the model's.
  Values outputs;  // That later layers read, or that are the model's.
};

// Each block has a few weighted layers, and ends where few activations are still to be read.
std::vector<Block> SplitIntoBlocks(const QuantizedModel& model);

// Emits the block in float32 on `inputs`, and returns what stands for each value that it makes.
std::map<ValueId, ValueId> LowerFloatBlock(const QuantizedModel& model, const Block& block,
                                           StepGraph& step, const Values& inputs);

}  // namespace octavo
