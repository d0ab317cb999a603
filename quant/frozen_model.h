// The numbers that an export needs, worked out by the same kernels that training uses.
#pragma once

#include <map>

#include "quant/quantized_model.h"

namespace octavo {

// With the layer's batch norm and bias folded in. A convolution's are those of OpDef::as_conv.
struct QuantizedWeights {
  Tensor values;  // int8.
  Tensor scales;  // One for each filter.
  Tensor bias;    // In steps of the input's scale times the filter's: int32, or int64 for 16-bit
                  // activations.
  Tensor unrounded;
};

// y = x * factor + shift, for each channel. A plain bias has no factor.
struct AffineValues {
  std::optional<Tensor> factor;
  Tensor shift;
};

// A quantized model with the values of one checkpoint. Both must outlive it.
struct FrozenModel {
  // Of a parameter, a statistic or a constant.
  const Tensor& TensorOf(ValueId id) const {
    const Value& value = model.graph().value(id);
    return value.persistent() ? tensors.at(value.name) : value.data;
  }

  // Of a value that has a QuantSpec: as it is made, or in a width in which it is read.
  QuantParams QParamsOf(ValueId id) const { return QParamsOf(id, model.SpecOf(id)->storage); }
  QuantParams QParamsOf(ValueId id, DType storage) const { return qparams.at({id, storage}); }

  const QuantizedModel& model;
  const TensorMap& tensors;
  std::map<std::pair<ValueId, DType>, QuantParams> qparams;
  std::map<ValueId, QuantizedWeights> weights;  // By the output of their layer.
  std::map<ValueId, AffineValues> affines;  // By the output of an affine op that stays in float.
};

// `tensors` holds the model's parameters, statistics and quantization state.
absl::StatusOr<FrozenModel> Freeze(const QuantizedModel& model, const TensorMap& tensors);

// Those tensors, with a likely range for each that calibration has yet to find.
TensorMap WithDefaultRanges(const QuantizedModel& model, TensorMap tensors);

}  // namespace octavo
