// Constants, embeddings, gathers, and functions that are looked up in a table.
#include "formats/tflite/layers.h"

namespace octavo {
namespace {

// The values of the op's last input, as the layer stores its output.
Tensor StoredValues(const TfliteLayer& l) {
  const Tensor& reals = l.frozen.TensorOf(l.op().inputs.back());
  if (l.is_float()) return reals;
  Tensor stored(reals.type().As(l.layer.storage));
  const QuantParams qparams = l.QParamsOf(l.output());
  for (size_t i = 0; const float real : reals.values<float>()) {
    if (l.layer.storage == DType::kInt16) {
      stored.values<int16_t>()[i++] = static_cast<int16_t>(Quantize(real, qparams, 16));
    } else {
      stored.values<uint8_t>()[i++] = static_cast<uint8_t>(Quantize(real, qparams));
    }
  }
  return stored;
}

void AddGather(const TfliteLayer& l, int values, int indices, int axis, const Shape& shape) {
  const int y = l.tensors.Define(l.output(), shape);
  l.file().AddOperator(tflite::kGather, {values, indices}, y,
                       tflite::CreateGatherOptions(l.file().builder(), axis));
}

}  // namespace

void WriteConstant(const TfliteLayer& l) {
  const Tensor one = StoredValues(l);
  Tensor all({one.type().dtype, l.output_shape()});
  for (size_t at = 0; at < all.bytes().size(); at += one.bytes().size())
    std::ranges::copy(one.bytes(), all.data() + at);
  l.tensors.Bind(l.output(), l.tensors.ConstantLike(l.output(), "", std::move(all)));
}

void WriteEmbedding(const TfliteLayer& l) {
  const int table = l.tensors.ConstantLike(l.output(), "weight", StoredValues(l));
  AddGather(l, table, l.tensors.Get({l.op().inputs[0], DType::kInt32}), /*axis=*/0,
            l.output_shape());
}

void WriteGather(const TfliteLayer& l) {
  const auto [axis, indices] = l.op().attrs<GatherAttrs>();
  const int x = l.tensors.Get(l.input());
  if (l.rewrite() == Rewrite::kJoinSlices)
    return void(l.tensors.Bind(l.output(), l.tensors.Gathered(x, {axis, indices})));
  AddGather(l, x, l.tensors.Ints("indices", {indices.begin(), indices.end()}), axis,
            l.output_shape());
}

void WriteTableLookup(const TfliteLayer& l) {
  TfliteTensors& t = l.tensors;
  const Tensor& table = l.frozen.weights.at(l.output().id).values;
  const int x = t.Get(l.input(), AtMostFourAxes(l.input_shape()));
  t.Bind(l.output(), t.LookedUp(x, {table.type().elements() / 2}, l.output(), table));
}

}  // namespace octavo
