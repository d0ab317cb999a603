#include "kernels/signature_table.h"

#include "kernels/portable/all_gpu.h"

namespace octavo {
namespace {

// The executor or a fusion deals with these, and no backend has them.
Signatures WithoutKernels() {
  return {{"view to_host to_device", "Same x", "Same y[=]"},

          {"add_accumulators", "U8 a, U8 b[=], I32 addends[6]", "I32 accumulators[=]"}};
}

// See anchor_ops.h, region_matching.h and suppression.h in cpu/.
Signatures HostOnly() {
  return {{"match_anchors match_objects", "I32 labels, I32 anchors",
           "I32 classes, F32 weights[N], F32 offsets", AttributeNames<DetectionAttrs>()},
          {"assign_cells", "I32 labels, F32 offsets, F32 objectness, F32 logits, I32 anchors",
           "I32 classes, F32 weights[N], F32 offsets, F32 ious"},
          {"suppress_cells", "F32 offsets, F32 objectness, F32 logits, I32 anchors",
           "F32 detections", AttributeNames<DetectionAttrs, CodingAttrs>()},
          {"suppress", "F32 offsets, F32 logits, I32 anchors", "F32 detections",
           AttributeNames<DetectionAttrs, CodingAttrs>()},
          {"suppress_regions", "F32 offsets, F32 logits, F32 regions", "F32 detections",
           AttributeNames<DetectionAttrs>()},
          {"sample_regions", "I32 labels, F32 proposals, I64 context", "F32 regions",
           AttributeNames<DetectionAttrs>()},
          {"match_regions", "I32 labels, F32 regions", "I32 classes, F32 weights[N], F32 offsets",
           AttributeNames<DetectionAttrs>()},
          {"match_masks", "I32 labels, F32 regions", "I32 cells, F32 weights[N]",
           AttributeNames<DetectionAttrs>()}};
}

// See placement/cpu_fusions.h. An output that is not wanted is empty.
Signatures FusedForCpu() {
  return {{"conv+requantize",
           "U8 x, I8 weights, F32 qparams[2], I32 offsets, I32 multipliers, I32 limits[4]",
           "U8 y, U8 mask, F32 min_max", AttributeNames<WindowAttrs, ClampAttrs, RoundingAttrs>()},
          {"int8_backward depthwise_backward",
           "Float dy, U8 mask, U8 x, F32 qparams[2], I8 weights, F32 scales[C], I64 context, F32 "
           "shift?",
           "I64 weight_total, Same dx, F32 dbias[C], I64 faults",
           AttributeNames<WindowAttrs, AccumulateAttrs>()}};
}

// See cuda/tuned/operands.h. An operand that is not wanted is empty.
Signatures Tuned() {
  const std::string requantization = "I32 offsets, I32 multipliers, I32 limits[4], I64 context",
                    requantized = "U8 y, U8 mask, F32 observed";
  const std::string conv = "U8 x, I8 weights, F32 qparams[2]",
                    masking = "Same addend, U8 mask, U8 branch_mask",
                    masked = "Same dx, Same branch_dx";
  const std::vector<std::string> window = AttributeNames<WindowAttrs>(),
                                 rounding = AttributeNames<ClampAttrs, RoundingAttrs>();
  return {
      {"tuned_conv_accumulators tuned_depthwise_accumulators", conv, "I32 accumulators", window},
      {"tuned_conv_requantize tuned_depthwise_requantize", conv + ", " + requantization,
       requantized, AttributeNames<WindowAttrs, ClampAttrs, RoundingAttrs>()},
      {"tuned_requantize", "I32 accumulators, " + requantization, requantized, rounding},
      {"tuned_center_requantize", "U8 x, F32 qparams[2], " + requantization, requantized, rounding},
      {"tuned_add_requantize", "U8 a, U8 b[=], I32 addends[6], " + requantization, requantized,
       rounding},
      {"tuned_quantize_pixels", "U8 pixels, F32 mean, F32 deviation, F32 qparams[2], I64 context",
       "U8 y[=], F32 observed", AttributeNames<RoundingAttrs>()},
      {"tuned_unfold", "U8 x, F32 qparams[2]", "U8 y", AttributeNames<UnfoldAttrs>()},
      {"tuned_max_pool", "U8 x", "U8 y, U8 winners", window},
      {"tuned_max_pool_gradient", "BF16 dy, U8 winners[=], " + masking, masked, window},
      {"tuned_pass_gradient", "Float dy, " + masking, masked},
      {"tuned_conv_input_gradient tuned_depthwise_input_gradient",
       "BF16 dy, BF16 filters, " + masking, masked, window},
      {"tuned_conv_weight_gradient tuned_depthwise_weight_gradient",
       "BF16 dy, U8 x, F32 qparams[2], F32 shift?", "I64 weight_total, I64 bias_total, I64 faults",
       AttributeNames<WindowAttrs, AccumulateAttrs>()}};
}

}  // namespace

Signatures SignatureTable() {
  Signatures all;
  for (const auto family : {WithoutKernels,
                            HostOnly,
                            FusedForCpu,
                            Tuned,
                            portable::ActivationSignatures,
                            portable::NormalizationSignatures,
                            portable::CellSignatures,
                            portable::ConvolutionSignatures,
                            portable::DetectionSignatures,
                            portable::DistillationSignatures,
                            portable::EmbeddingSignatures,
                            portable::FilterLayoutSignatures,
                            portable::FunctionSignatures,
                            portable::IntegerActivationSignatures,
                            portable::Int16Signatures,
                            portable::LossSignatures,
                            portable::PointwiseSignatures,
                            portable::PoolingSignatures,
                            portable::ProductSignatures,
                            portable::QuantizationSignatures,
                            portable::RangeSignatures,
                            portable::RearrangeSignatures,
                            portable::RegionSignatures,
                            portable::RequantizeSignatures,
                            portable::SensitivitySignatures,
                            portable::SoftmaxSignatures,
                            portable::StandardizeSignatures,
                            portable::StridedSignatures,
                            portable::TaskLossSignatures,
                            portable::UpdateSignatures,
                            portable::XnnpackSignatures}) {
    const Signatures some = family();
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace octavo
