#include "formats/tflite/file.h"

namespace octavo {
namespace {

tflite::TensorType TypeCode(DType dtype) {
  return dtype == DType::kInt8    ? tflite::TensorType::INT8
         : dtype == DType::kUint8 ? tflite::TensorType::UINT8
         : dtype == DType::kInt32 ? tflite::TensorType::INT32
                                  : tflite::TensorType::FLOAT32;
}

}  // namespace

// Tensors without data point to an empty first buffer.
TfliteFile::TfliteFile() { buffers_.push_back(tflite::CreateBuffer(builder_)); }

int TfliteFile::AddTensor(TfliteTensor tensor, std::string_view data) {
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
  tensors_.push_back(tflite::CreateTensorDirect(builder_, &shape, TypeCode(tensor.type.dtype),
                                                buffer, tensor.name.c_str(), quantization));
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
