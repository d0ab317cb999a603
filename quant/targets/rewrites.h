// What an accelerator lacks, but the export can write as other operators with the same bytes.
#pragma once

#include "quant/quantized_model.h"

namespace octavo {

enum class Rewrite {
  kNone,
  kSplitGroups,  // A grouped convolution becomes plain ones, on slices.
  kOneDilation,  // Zeros between its taps leave a convolution with one dilation for both axes.
  kRepeatEdges,  // A max pool is padded with its input's edges, since zeros could win.
  kMoveAxes,     // A mean is taken over the height, behind a transpose.
  kJoinSlices,   // A gather becomes slices.
};

// A grouped convolution may need kOneDilation too.
Rewrite RewriteOf(const QuantizedModel& model, const Node& node);

// The parts that a gather joins.
std::vector<SliceAttrs> SlicesOf(const GatherAttrs& gather);

// Whether only a GATHER can compute it. A gather of few parts could be slices instead.
bool NeedsGather(const Node& node);

// A sentence for each way in which the target has layers replaced, here or before training.
std::vector<std::string> RewriteNotes(const QuantizedModel& model);

}  // namespace octavo
