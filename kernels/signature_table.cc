// Each kernel's own comment has the shapes and the meaning of its operands.
#include "kernels/signature_table.h"

namespace octavo {
namespace {

using Signatures = std::vector<Signature>;

const std::string kWindow = "kernel stride dilation pads same ceil groups ";
const std::string kClamp = "low high ";

// The executor or a fusion deals with these, and no backend has them.
Signatures WithoutKernels() {
  return {{"view to_host to_device", "Same x", "Same y"},
          {"center", "U8 x, F32 grid", "I32 sums"},
          {"add_sums", "U8 a, U8 b, I32 addends", "I32 sums"}};
}

Signatures ConvolutionsAndPools() {
  return {{"conv", "Float x, F32 weights", "Same y", kWindow},
          {"conv_input_gradient", "Float dy, F32 weights", "Same dx", kWindow},
          {"conv_weight_gradient", "Float dy, Same x", "F32 dweights", kWindow},
          {"conv_sums", "U8 x, I8 weights, F32 grid", "I32 sums", kWindow},
          {"turn_filters", "F32 weights", "F32 turned"},
          {"pad_rows", "I8|BF16 x", "Same y"},
          {"transpose_filters", "I8 weights, F32 scales", "I8|BF16 transposed"},
          {"max_pool", "Float|U8 x", "Same y, I16 winners", kWindow},
          {"max_pool_gradient", "Float dy, I16 winners", "Same dx", kWindow},
          {"avg_pool", "Float|U8 x", "Same y", kWindow},
          {"avg_pool_gradient", "Float dy", "Same dx", kWindow},
          {"pixel_sums", "U8 x, F32 grid", "I32 sums"}};
}

Signatures Pointwise() {
  const std::string rows = kWindow + "width alignment scale size order";
  return {{"cast", "Float x", "Float y"},
          {"normalize", "U8 pixels, F32 mean, F32 deviation", "F32 y"},
          {"clamp", "Float x", "Same y", kClamp},
          {"clamp_gradient", "Float dy, Same y", "Same dx", kClamp},
          {"add mul", "Float a, Same b", "Same y"},
          {"mul_sums", "U8 a, U8 b, F32 grid_of_a, F32 grid_of_b", "I32 sums"},
          {"bias", "Float x, F32 bias", "Same y"},
          {"column_sums", "Float x", "F32 sums"},
          {"concat", "Float|U8 x...", "Same y"},
          {"slice", "Float x", "Same y", "begin"},
          {"dropout", "Float x, I64 context", "Same y", "rate stream"},
          {"dropout", "U8 x, I64 context, F32 grid", "U8 y", "rate stream"},
          {"dropout_grid", "F32 grid", "F32 widened", "rate stream"},
          {"broadcast pad pick_rows resize_nearest spread transpose",
           "Float|U8 x, I32 sources, F32 grid?", "Same y", rows},
          {"mix_rows resize_bilinear",
           "Float|U8 x, I32 starts, I32 sources, F32 weights, F32 grid?", "Same y", rows}};
}

Signatures Activations() {
  return {
      {"sigmoid tanh hard_swish", "F32 x", "F32 y"},
      {"sigmoid tanh hard_swish", "U8 x, U8 table", "U8 y"},
      {"sigmoid_gradient tanh_gradient hard_swish_gradient", "F32 dy, F32 x", "F32 dx"},
      {"sigmoid_table tanh_table hard_swish_table", "F32 input_grid, F32 output_grid", "U8 table"},
      {"prelu", "Float x, F32 slopes", "Same y"},
      {"prelu leaky_relu", "U8 x, F32 input_grid, F32 output_grid, I8 slopes, I32 multipliers",
       "U8 y", "slope"},
      {"prelu_gradient", "Float dy, Same x, F32 slopes", "Same dx, F32 dslopes"},
      {"slope_multipliers", "F32 input_grid, F32 output_grid, F32 scale", "I32 multipliers"},
      {"softmax l2_normalize", "F32 x", "F32 y, F32 of_rows"},
      {"softmax l2_normalize", "U8 x, F32 grid", "U8 y"},
      {"softmax_gradient l2_normalize_gradient", "F32 dy, F32 y, F32 of_rows",
       "F32 dx, F32 products"}};
}

Signatures BatchNorm() {
  const std::string settings = "epsilon momentum";
  return {{"live_batch_norm", "Float x, F32 gamma, F32 beta", "Same y, F32 statistics, F32 factor",
           settings},
          {"live_batch_norm_gradient", "Float dy, Same x, F32 statistics, F32 factor",
           "Same dx, F32 dgamma, F32 dbeta, F32 slope", settings},
          {"update_statistics", "F32 statistics", "F32 mean, F32 variance, I64 updates",
           settings + " unbias"},
          {"frozen_batch_norm", "F32 gamma, F32 beta, F32 mean, F32 variance",
           "F32 factor, F32 shift", settings},
          {"frozen_batch_norm_gradient", "F32 dfactor, F32 dshift, F32 mean, F32 variance",
           "F32 dgamma", settings},
          {"affine", "Float x, F32 factor, F32 shift", "Same y"},
          {"affine_gradient", "Float dy, Same x, F32 factor", "Same dx, F32 dfactor, F32 dshift"},
          {"scale_filters", "F32 weights, F32 factor", "F32 folded"},
          {"scale_filters_gradient", "F32 dfolded, F32 weights, F32 factor",
           "F32 dweights, F32 dfactor"}};
}

Signatures Quantization() {
  const std::string requantization = "I32 offsets, I32 multipliers, I32 limits",
                    requantized = "U8 y, U8 mask, F32 extremes";
  return {
      {"asymmetric_grid symmetric_grid", "F32 range", "F32 grid"},
      {"quantize_weights", "F32 weights, F32 bias, F32 grid",
       "I8 quantized, F32 scales, F32 errors?", "bits shared"},
      {"dequantize_weights", "I8 quantized, F32 scales", "F32 weights"},
      {"quantize_bias", "F32 bias, I8 weights, F32 scales, F32 grid", "I32 offsets, I32 quantized"},
      {"float_multipliers weighted_multipliers", "F32 input_grid, F32 scales, F32 output_grid",
       "I32 multipliers"},
      {"rescale_multipliers", "F32 input_grid, F32 output_grid", "I32 multipliers", kClamp},
      {"mean_multipliers", "F32 input_grid, F32 output_grid", "I32 multipliers", "count"},
      {"mul_multipliers", "F32 grid_of_a, F32 grid_of_b, F32 output_grid", "I32 multipliers"},
      {"add_multipliers", "F32 grid_of_a, F32 grid_of_b, F32 output_grid",
       "I32 multipliers, I32 addends"},
      {"code_limits", "F32 grid", "I32 limits", kClamp},
      {"quantize quantize:onnx", "F32 x, F32 grid", "U8 y"},
      {"quantize_gradient", "Float dy, F32 x, F32 grid", "F32 dx"},
      {"dequantize", "U8 x, F32 grid", "Float y"},
      {"straight_through", "F32 x, F32 grid, U8 quantized, F32 scale_change?", "U8 y"},
      {"requantize requantize:onnx", "I32 sums, " + requantization, requantized, kClamp},
      {"center+requantize", "U8 x, F32 grid, " + requantization, requantized, kClamp},
      {"add_sums+requantize", "U8 a, U8 b, I32 addends, " + requantization, requantized, kClamp},
      {"requantize_gradient", "Float dy, U8 mask", "Same dsums, F32 dbias"},
      {"scale_sums", "I32 sums, I32 offsets, I32 multipliers", "F32 y"},
      {"column_extremes span", "F32 x", "F32 extremes"},
      {"widen_range move_range", "F32 span", "F32 range", "momentum"},
      {"histogram", "F32 x, F32 range", "F32 counts"},
      {"scale_gradient", "Float dy, F32 x, F32 grid", "F32 parts", "factor"},
      {"stretch_range", "F32 grid", "F32 range, F32 change", "most"}};
}

Signatures Losses() {
  const std::string detector = "alpha gamma box_weight match_iou background_iou min_score nms_iou";
  const std::string focal = "F32 logits, I32 classes, F32 weights",
                    box = "F32 offsets, I32 classes, F32 weights, F32 wanted",
                    divergence = "F32 logits, F32 taught, F32 log_sums, F32 taught_log_sums";
  return {
      {"cross_entropy", "F32 logits, I32 labels", "F32 losses, F32 log_sums", "smoothing"},
      {"cross_entropy_gradient", "F32 logits, I32 labels, F32 log_sums, F32 dlosses", "F32 dlogits",
       "smoothing"},
      {"binary_cross_entropy", "F32 logits, I32 labels", "F32 losses"},
      {"binary_cross_entropy_gradient", "F32 logits, I32 labels, F32 dlosses", "F32 dlogits"},
      {"squared_error squared_distance", "F32 values, F32 wanted", "F32 losses"},
      {"squared_error_gradient squared_distance_gradient", "F32 values, F32 wanted, F32 dlosses",
       "F32 dvalues"},
      {"weigh", "F32 x, I32 labels, F32 weights", "F32 y"},
      {"labelled_mean", "F32 losses, I32 labels", "F32 means, F32 counts"},
      {"labelled_mean_gradient", "F32 dmeans, I32 labels, F32 counts", "F32 dlosses"},
      {"dice", "F32 probabilities, I32 labels, F32 shares", "F32 losses, F32 overlaps"},
      {"dice_gradient", "F32 dlosses, I32 labels, F32 shares, F32 overlaps", "F32 dprobabilities"},
      {"add_margin", "F32 cosines, I32 labels", "F32 logits", "margin scale"},
      {"add_margin_gradient", "F32 cosines, I32 labels, F32 dlogits", "F32 dcosines",
       "margin scale"},
      {"kullback_leibler", divergence, "F32 losses"},
      {"kullback_leibler_gradient", divergence + ", F32 dlosses", "F32 dlogits"},
      {"focal_loss", focal, "F32 losses", detector},
      {"focal_loss_gradient", focal + ", F32 dlosses", "F32 dlogits", detector},
      {"box_loss", box, "F32 losses", detector},
      {"box_loss_gradient", box + ", F32 dlosses", "F32 doffsets", detector},
      {"match_anchors", "I32 labels, I32 anchors", "I32 classes, F32 weights, F32 offsets",
       detector},
      {"suppress", "F32 offsets, F32 logits, I32 anchors", "F32 detections", detector}};
}

Signatures Updates() {
  return {{"accumulate", "F32 gradient", "I64 sums, I64 faults", "index micro_batches fast"},
          {"collect", "I64 sums", "F32 gradient"},
          {"stash", "F32 x, I64 context", "F32 slots"},
          {"square_sums", "F32 x", "F32 sums"},
          {"clip_factor", "F32 squares", "F32 factor", "norm"},
          {"sgd", "F32 gradient, F32 rate, F32 clip", "F32 weights, F32 velocity",
           "momentum l2 nesterov"},
          {"adam_corrections", "F32 betas", "F32 corrections"},
          {"adam", "F32 gradient, F32 rate, F32 clip, F32 corrections",
           "F32 weights, F32 mean, F32 square", "beta1 beta2 epsilon l2 decay"},
          {"keep_pruned", "U8 pruned", "F32 weights"}};
}

// See cuda/tuned/operands.h. An operand that is not wanted is empty.
Signatures Tuned() {
  const std::string requantization = "I32 offsets, I32 multipliers, I32 limits, I64 context",
                    requantized = "U8 y, U8 mask, F32 spans", rounding = kClamp + "onnx ";
  const std::string conv = "U8 x, I8 weights, F32 grid",
                    masking = "Same addend, U8 mask, U8 branch_mask",
                    masked = "Same dx, Same branch_dx";
  return {
      {"tuned_conv_sums tuned_depthwise_sums", conv, "I32 sums", kWindow},
      {"tuned_conv_requantize tuned_depthwise_requantize", conv + ", " + requantization,
       requantized, kWindow + rounding},
      {"tuned_requantize", "I32 sums, " + requantization, requantized, rounding},
      {"tuned_center_requantize", "U8 x, F32 grid, " + requantization, requantized, rounding},
      {"tuned_add_requantize", "U8 a, U8 b, I32 addends, " + requantization, requantized, rounding},
      {"tuned_quantize_pixels", "U8 pixels, F32 mean, F32 deviation, F32 grid, I64 context",
       "U8 y, F32 spans", "onnx"},
      {"tuned_unfold", "U8 x, F32 grid", "U8 y", "span stride before lines"},
      {"tuned_max_pool", "U8 x", "U8 y, U8 winners", kWindow},
      {"tuned_max_pool_gradient", "BF16 dy, U8 winners, " + masking, masked, kWindow},
      {"tuned_pass_gradient", "Float dy, " + masking, masked},
      {"tuned_conv_input_gradient tuned_depthwise_input_gradient",
       "BF16 dy, BF16 filters, " + masking, masked, kWindow},
      {"tuned_conv_weight_gradient tuned_depthwise_weight_gradient", "BF16 dy, U8 x, F32 grid",
       "I64 weight_sums, I64 bias_sums, I64 faults", kWindow + "index micro_batches fast"}};
}

}  // namespace

std::vector<Signature> SignatureTable() {
  Signatures all;
  for (const auto family : {WithoutKernels, ConvolutionsAndPools, Pointwise, Activations, BatchNorm,
                            Quantization, Losses, Updates, Tuned}) {
    const Signatures some = family();
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace octavo
