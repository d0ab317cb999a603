// DeiT-Tiny, a vision transformer, named as in timm.
#include "models/attention.h"
#include "models/zoo/zoo.h"

namespace octavo {

Values DeitTiny(ModelBuilder& b, ZooOptions options) {
  constexpr int kBlocks = 12, kHeads = 3, kPatch = 16;
  const int64_t channels = kHeads * options.Scaled(64);
  const auto normalized = [&](const std::string& name, ValueId y) {
    return b.Layer(name).OpWithTensors("layer_norm", y, LayerNormAttrs{1e-6});
  };
  ValueId x =
      b.Layer("patch_embed.proj")
          .Conv(b.input(),
                {.filters = channels, .window = SquareWindow(kPatch, kPatch, 0), .bias = true});
  x = WithClassToken(b.Layer("cls_token"), x, "cls_token");
  x = WithPositionEmbedding(b.Layer("pos_embed"), x, "pos_embed");
  for (int i = 0; i < kBlocks && b.status().ok(); ++i) {
    const std::string name = absl::StrCat("blocks.", i);
    ValueId y = SelfAttention(b, name + ".attn", normalized(name + ".norm1", x), {kHeads});
    x = b.Layer(name + ".add1").Op("add", {x, y});
    y = normalized(name + ".norm2", x);
    y = b.Layer(name + ".mlp.fc1").Dense(y, 4 * channels, /*bias=*/true);
    y = b.Layer(name + ".mlp.act").Op("gelu", {y});
    y = b.Layer(name + ".mlp.fc2").Dense(y, channels, /*bias=*/true);
    x = b.Layer(name + ".add2").Op("add", {x, y});
  }
  // Only the class token is read, so only that is normalized.
  x = b.Layer("pool").Op("slice", {x}, SliceAttrs{.axis = 1, .size = 1});
  x = normalized("norm", b.Op("flatten", {x}));
  return {b.Layer("head").Dense(x, options.outputs, /*bias=*/true)};
}

}  // namespace octavo
