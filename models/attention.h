// The parts of a transformer that take several ops. A sequence is [tokens, channels].
#pragma once

#include "models/builder.h"

namespace octavo {

// A logit that is lowered by so much has no weight in a softmax. Unlike the huge numbers of other
// programs, it leaves a quantized logit most of its steps.
inline constexpr float kMaskedLogit = -128;

struct AttentionOptions {
  int heads;
  bool causal = false;  // Whether a token sees only itself and those before it.
};

// Self-attention, as the layers "<name>.qkv" to "<name>.proj", whose tensors are laid out as
// timm's. The heads must divide the channels.
ValueId SelfAttention(ModelBuilder& b, const std::string& name, ValueId x,
                      AttentionOptions options);

// These two get the whole name of their learned tensor.
ValueId WithClassToken(ModelBuilder& b, ValueId x, const std::string& tensor);
ValueId WithPositionEmbedding(ModelBuilder& b, ValueId x, const std::string& tensor);

}  // namespace octavo
