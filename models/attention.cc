#include "models/attention.h"

#include <cmath>

namespace octavo {
namespace {

// Of a standard deviation of 0.02.
constexpr Initializer kSmallNoise = {.spread = 0.035F};

// For logits that are yet to be multiplied by `gain`.
ValueId CausalMask(ModelBuilder& b, int64_t tokens, float gain) {
  Tensor mask({DType::kFloat32, {tokens, tokens}});
  for (int64_t i = 0; float& logit : mask.values<float>()) {
    logit = i % tokens > i / tokens ? kMaskedLogit / gain : 0;
    ++i;
  }
  return b.Constant(std::move(mask));
}

}  // namespace

ValueId SelfAttention(ModelBuilder& b, const std::string& name, ValueId x,
                      AttentionOptions options) {
  const Shape sample = b.SampleOf(x);
  const int64_t channels = sample.back(), tokens = Elements(sample) / channels,
                depth = channels / options.heads;
  const auto swap_tokens_and_heads = [&](ValueId y) {
    return b.Op("transpose", {y}, TransposeAttrs{{2, 1, 3}});
  };
  b.Layer(name + ".qkv");
  const ValueId all = b.Dense(b.Reshape(x, {tokens, channels}), 3 * channels, /*bias=*/true);
  const auto part = [&](int index) {
    const auto size = static_cast<int>(channels);
    const ValueId own = b.Op("slice", {all}, SliceAttrs{2, index * size, size});
    return swap_tokens_and_heads(b.Reshape(own, {tokens, options.heads, depth}));
  };
  b.Layer(name + ".logits");
  ValueId y = b.Op("matmul", {part(0), part(1)}, ProductAttrs{.transposes_second = true});
  const float gain = 1 / std::sqrt(static_cast<float>(depth));
  if (options.causal) {
    b.Layer(name + ".mask");
    y = b.Op("add", {y, b.Repeated(CausalMask(b, tokens, gain), {1, tokens, tokens})});
  }
  y = b.Layer(name + ".softmax").Op("softmax", {y}, SoftmaxAttrs{gain});
  b.Layer(name + ".values");
  y = b.Reshape(swap_tokens_and_heads(b.Op("matmul", {y, part(2)})), {tokens, channels});
  return b.Reshape(b.Layer(name + ".proj").Dense(y, channels, /*bias=*/true), sample);
}

ValueId WithClassToken(ModelBuilder& b, ValueId x, const std::string& tensor) {
  const int64_t channels = b.Channels(x);
  const ValueId tokens = b.Reshape(x, {b.graph().type(x).rows(), channels});
  const ValueId token =
      b.Repeated(b.Parameter(tensor, {1, 1, channels}, kSmallNoise), {1, channels});
  return b.Op("concat", {token, tokens}, ConcatAttrs{1});
}

ValueId WithPositionEmbedding(ModelBuilder& b, ValueId x, const std::string& tensor) {
  const ValueId values =
      b.Parameter(tensor, {1, b.graph().type(x).rows(), b.Channels(x)}, kSmallNoise);
  return b.Op("add", {x, b.Repeated(values, b.SampleOf(x))});
}

}  // namespace octavo
