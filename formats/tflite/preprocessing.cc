#include "formats/tflite/preprocessing.h"

#include <algorithm>

#include "formats/tflite/pixel_map.h"

namespace octavo {
namespace {

// `op` of a float tensor and a constant.
int WithNumbers(TfliteTensors& t, TfliteOp op, int x, const char* part, const Tensor& numbers) {
  const int y = t.file().AddTensor({t.Name(part), t.file().tensor(x).type});
  t.file().AddOperator(op, {x, t.Floats(part, numbers)}, y);
  return y;
}

class RawInput {
 public:
  RawInput(const FrozenModel& frozen, const PortOptions& options,
           const Normalization& normalization, ValueId id, TfliteTensors& tensors)
      : frozen_(frozen),
        model_(frozen.model),
        t_(tensors),
        file_(tensors.file()),
        value_({id, model_.PortStorage(id)}),
        shape_(tensors.ShapeOf(id)),
        raw_(options.raw),
        divisor_(Widen(normalization.divide_by)),
        means_(
            NumbersOfPort(normalization.units.means, model_.graph(), model_.graph().inputs(), id)),
        deviations_(NumbersOfPort(normalization.units.deviations, model_.graph(),
                                  model_.graph().inputs(), id)) {}

  int Write(std::vector<std::string>& notes) {
    const int raw =
        raw_ == DType::kFloat32 ? NewFloats("") : t_.NewQuantized(kBytes, shape_, "", raw_);
    const bool is_by_channel = means_.type().rows() == 1 && deviations_.type().rows() == 1;
    if (raw_ != DType::kFloat32 && value_.storage == DType::kUint8 && is_by_channel &&
        !model_.IsReadInFloat(value_.id)) {
      InIntegers(raw_ == DType::kInt8
                     ? raw
                     : Converted(raw, tflite::kQuantize, t_.NewQuantized(kBytes, shape_, "signed")),
                 notes);
    } else {
      InFloat(raw_ == DType::kFloat32 ? raw
                                      : Converted(raw, tflite::kDequantize, NewFloats("pixels")));
    }
    return raw;
  }

 private:
  static constexpr QuantParams kBytes = {1, 0};

  int NewFloats(const char* part) {
    return file_.AddTensor({t_.Name(part), {DType::kFloat32, shape_}});
  }

  int Converted(int x, TfliteOp op, int y) {
    file_.AddOperator(op, {x}, y);
    return y;
  }

  void InFloat(int x) {
    if (divisor_ != 1) x = WithNumbers(t_, tflite::kDiv, x, "divided", FloatVector({divisor_}));
    x = WithNumbers(t_, tflite::kSub, x, "centred", means_);
    x = t_.Bind({value_.id, DType::kFloat32},
                WithNumbers(t_, tflite::kDiv, x, "normalized", deviations_));
    if (model_.IsReadQuantized(value_.id)) Converted(x, tflite::kQuantize, t_.Define(value_));
  }

  // A convolution nearly always gives the bytes of training. Where most pixels lie on ties, only
  // the tables themselves do, which the Edge TPU cannot look up.
  void InIntegers(int x, std::vector<std::string>& notes) {
    const QuantParams qparams = frozen_.QParamsOf(value_.id, value_.storage);
    std::map<std::pair<float, float>, size_t> kinds;  // Of channels, by mean and deviation.
    std::vector<ByteTable> tables;                    // For each kind.
    std::vector<PixelMap> fitted, maps;
    Shape middles;
    for (int64_t c = 0; c < shape_.back(); ++c) {
      const float mean = means_.values<float>()[c], deviation = deviations_.values<float>()[c];
      const auto [kind, is_new] = kinds.try_emplace({mean, deviation}, tables.size());
      if (is_new) {
        ByteTable& table = tables.emplace_back();
        for (int pixel = 0; pixel <= kQuantMax; ++pixel)
          table[pixel] =
              static_cast<uint8_t>(Quantize((Widen(pixel) / divisor_ - mean) / deviation, qparams));
        const double step = double{deviation} * qparams.scale;
        fitted.push_back(FitPixelMap(table, 1 / (divisor_ * step), -mean / step, qparams,
                                     model_.target().scales_in_float()));
      }
      maps.push_back(fitted[kind->second]);
      middles.push_back(static_cast<int64_t>(kind->second * sizeof(ByteTable)) + kUnsignedOffset);
    }
    const bool is_exact = std::ranges::max(maps, {}, &PixelMap::misses).misses == 0;
    if (!is_exact && !model_.target().edge_tpu) {
      notes.emplace_back(
          "Some pixel values lie halfway between two steps of the input, so export.preprocess "
          "looks them up in a table. That takes 8 bytes of memory for each value of an image.");
      return LookUp(x, tables, middles);
    }
    if (!is_exact)
      notes.emplace_back(
          "Some pixel values lie halfway between two steps of the input, and export.preprocess may "
          "round those the other way.");
    Convolve(x, maps);
  }

  void Convolve(int x, const std::vector<PixelMap>& maps) {
    const int64_t channels = shape_.back();
    Tensor weights({DType::kInt8, {1, 1, 1, channels}}), biases({DType::kInt32, {channels}});
    std::vector<float> scales(channels);
    std::ranges::transform(maps, weights.values<int8_t>().begin(), &PixelMap::weight);
    std::ranges::transform(maps, biases.values<int32_t>().begin(), &PixelMap::bias);
    std::ranges::transform(maps, scales.begin(), &PixelMap::weight_scale);
    const Shape images = AsImages(shape_);
    const std::vector<int32_t> inputs = {
        images == shape_ ? x : t_.Reshaped(x, images),
        file_.AddTensor({t_.Name("weight"), weights.type(), scales, 0, 3}, weights.bytes()),
        file_.AddTensor({t_.Name("bias"), biases.type(), scales}, biases.bytes())};
    const int y = t_.Define(value_, images);
    file_.AddOperator(
        tflite::kDepthwiseConv, inputs, y,
        tflite::CreateDepthwiseConv2DOptions(file_.builder(), tflite::Padding::VALID, 1, 1, 1));
  }

  void LookUp(int x, const std::vector<ByteTable>& tables, const Shape& middles) {
    const Tensor entries({DType::kUint8, {std::ssize(tables) * std::ssize(tables[0])}},
                         tables.data());
    t_.Bind(value_, t_.LookedUp(x, middles, value_, entries));
  }

  const FrozenModel& frozen_;
  const QuantizedModel& model_;
  TfliteTensors& t_;
  TfliteFile& file_;
  TfliteValue value_;
  Shape shape_;
  DType raw_;
  float divisor_;
  Tensor means_, deviations_;
};

}  // namespace

int WriteRawInput(const FrozenModel& frozen, const PortOptions& options, ValueId id,
                  TfliteTensors& tensors, std::vector<std::string>& notes) {
  return RawInput(frozen, options, options.normalization.value_or(Normalization()), id, tensors)
      .Write(notes);
}

int WriteInUnits(const ModelGraph& model, const Units& units, ValueId id, int y,
                 TfliteTensors& tensors) {
  y = WithNumbers(tensors, tflite::kMul, y, "scaled",
                  NumbersOfPort(units.deviations, model, model.outputs(), id));
  return WithNumbers(tensors, tflite::kAdd, y, "value",
                     NumbersOfPort(units.means, model, model.outputs(), id));
}

}  // namespace octavo
