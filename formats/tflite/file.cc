#include "formats/tflite/file.h"

namespace octavo {
namespace {

tflite::TensorType TypeCode(const TfliteTensor& tensor) {
  using Type = tflite::TensorType;
  static const std::map<DType, Type> kCodes = {
      {DType::kInt8, Type::INT8},   {DType::kUint8, Type::UINT8}, {DType::kInt16, Type::INT16},
      {DType::kInt32, Type::INT32}, {DType::kInt64, Type::INT64}, {DType::kFloat32, Type::FLOAT32}};
  return tensor.packed ? Type::INT4 : kCodes.at(tensor.type.dtype);
}

// The first of each two values goes into the low half of the byte.
std::string PackedNibbles(std::string_view values) {
  std::string packed((values.size() + 1) / 2, '\0');
  for (size_t i = 0; i < values.size(); ++i)
    packed[i / 2] = static_cast<char>(packed[i / 2] | (values[i] & 0xF) << (i % 2 * 4));
  return packed;
}

}  // namespace

// Tensors without data point to an empty first buffer.
TfliteFile::TfliteFile() { buffers_.push_back(tflite::CreateBuffer(builder_)); }

int TfliteFile::AddTensor(TfliteTensor tensor, std::string_view data) {
  const std::string packed = tensor.packed ? PackedNibbles(data) : "";
  if (tensor.packed) data = packed;
  const auto buffer = static_cast<uint32_t>(data.empty() ? 0 : buffers_.size());
  if (!data.empty()) {
    builder_.ForceVectorAlignment(data.size(), 1, 16);
    const auto bytes =
        builder_.CreateVector(reinterpret_cast<const uint8_t*>(data.data()), data.size());
    buffers_.push_back(tflite::CreateBuffer(builder_, bytes));
  }
  flatbuffers::Offset<tflite::QuantizationParameters> quantization;
  if (!tensor.scales.empty()) {
    const std::vector<int64_t> zero_points(tensor.scales.size(), tensor.zero_point);
    quantization = tflite::CreateQuantizationParametersDirect(builder_, &tensor.scales,
                                                              &zero_points, tensor.axis);
  }
  const std::vector<int32_t> shape(tensor.type.shape.begin(), tensor.type.shape.end());
  tensors_.push_back(tflite::CreateTensorDirect(builder_, &shape, TypeCode(tensor), buffer,
                                                tensor.name.c_str(), quantization));
  described_.push_back(std::move(tensor));
  return static_cast<int>(tensors_.size()) - 1;
}

std::string TfliteFile::Finish(const std::vector<int32_t>& inputs,
                               const std::vector<int32_t>& outputs) {
  constexpr uint32_t kSchemaVersion = 3;
  std::vector<flatbuffers::Offset<tflite::OperatorCode>> quantized(codes_.size());
  for (const auto& [op, index] : codes_) {
    const auto short_code = static_cast<int8_t>(std::min(op.code, INT8_MAX));
    quantized[index] = tflite::CreateOperatorCode(builder_, short_code, op.version, op.code);
  }
  const std::vector subgraphs = {
      tflite::CreateSubGraphDirect(builder_, &tensors_, &inputs, &outputs, &operators_, "main")};
  tflite::FinishModelBuffer(
      builder_, tflite::CreateModelDirect(builder_, kSchemaVersion, &quantized, &subgraphs,
                                          "octavo", &buffers_));
  return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
}

}  // namespace octavo
