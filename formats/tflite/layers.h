// Writes each fused layer as the operators that have the same arithmetic.
#pragma once

#include "formats/tflite/tensors.h"
#include "quant/targets/rewrites.h"

namespace octavo {

// A layer on its way into the file. It is a float one if the layer's form is.
struct TfliteLayer {
  Rewrite rewrite() const { return RewriteOf(frozen.model, op()); }
  bool is_float() const { return layer.form == FusedLayer::kFloat; }
  bool is_in_xnnpack() const {
    return frozen.model.target().is_xnnpack() && layer.storage == DType::kUint8;
  }
  const Node& op() const { return layer.first(); }
  TfliteValue input(size_t i = 0) const { return {op().inputs[i], layer.storage}; }
  TfliteValue output() const { return {layer.output(), layer.storage}; }
  Shape input_shape(size_t i = 0) const { return tensors.ShapeOf(op().inputs[i]); }
  Shape output_shape() const { return tensors.ShapeOf(layer.output()); }
  TfliteFile& file() const { return tensors.file(); }
  QuantParams QParamsOf(TfliteValue value) const {
    return frozen.QParamsOf(value.id, value.storage);
  }

  // The layer's activation, for an operator that can fuse it, or NONE if it is of another kind.
  tflite::ActivationFunctionType FusedActivation() const;
  // Clamps the output that has been written, unless its operator `has_fused` the activation.
  void Activate(bool has_fused) const;
  // For a layer whose scales are past what the runtime takes.
  void RefuseAsDead() const;

  const FrozenModel& frozen;
  const FusedLayer& layer;
  TfliteTensors& tensors;
  absl::Status& status;
};

// Most operators take at most four axes, and to one that works along the last, the others are all
// alike. A sequence gets the four axes that its convolutions give it.
inline Shape AtMostFourAxes(const Shape& shape) {
  return shape.size() == 2 ? shape : AsImages(shape);
}

// The inputs must be there in the layer's own form.
void WriteLayer(const TfliteLayer& layer);

// For conv and dense layers, and integer ones that scale and shift each channel.
void WriteConvolution(const TfliteLayer& layer);
void WriteTransposedConvolution(const TfliteLayer& layer);
// For XNNPACK: see SlopesAsTaps in kernels/portable/xnnpack.h.
void WritePreluByTaps(const TfliteLayer& layer);
// For XNNPACK, over the pixels of images of that shape.
void WriteMeanAsConvolution(const TfliteLayer& layer, const Shape& images);
// For a standardize op of 16 bits.
void WriteStandardize(const TfliteLayer& layer);
// For the ops that read stored values or pick some: see gathering.cc.
void WriteConstant(const TfliteLayer& layer);
void WriteEmbedding(const TfliteLayer& layer);
void WriteGather(const TfliteLayer& layer);
void WriteTableLookup(const TfliteLayer& layer);
// For such a function that is left in float.
void WriteFloatFunction(const TfliteLayer& layer);

}  // namespace octavo
