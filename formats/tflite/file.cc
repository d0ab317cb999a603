#include "formats/tflite/file.h"

#include "formats/exported.h"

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

uint32_t TfliteFile::BufferFor(std::string_view data) {
  constexpr size_t kWorthSharing = 1024;
  if (data.empty()) return 0;
  if (data.size() >= kWorthSharing) {
    const auto [earlier, is_new] = buffer_of_data_.emplace(data, buffers_.size());
    if (!is_new) return earlier->second;
  }
  builder_.ForceVectorAlignment(data.size(), 1, 16);
  const auto bytes =
      builder_.CreateVector(reinterpret_cast<const uint8_t*>(data.data()), data.size());
  buffers_.push_back(tflite::CreateBuffer(builder_, bytes));
  return static_cast<uint32_t>(buffers_.size()) - 1;
}

int TfliteFile::AddTensor(TfliteTensor tensor, std::string_view data) {
  buffer_of_tensor_.push_back(BufferFor(tensor.packed ? PackedNibbles(data) : data));
  described_.push_back(std::move(tensor));
  const int index = static_cast<int>(tensors_.size());
  tensors_.push_back(WriteTensor(index));
  return index;
}

void TfliteFile::Rename(int index, std::string name) {
  described_[index].name = std::move(name);
  tensors_[index] = WriteTensor(index);
}

flatbuffers::Offset<tflite::Tensor> TfliteFile::WriteTensor(int index) {
  const TfliteTensor& tensor = described_[index];
  flatbuffers::Offset<tflite::QuantizationParameters> quantization;
  if (!tensor.scales.empty()) {
    const std::vector<int64_t> zero_points(tensor.scales.size(), tensor.zero_point);
    quantization = tflite::CreateQuantizationParametersDirect(builder_, &tensor.scales,
                                                              &zero_points, tensor.axis);
  }
  const std::vector<int32_t> shape(tensor.type.shape.begin(), tensor.type.shape.end());
  return tflite::CreateTensorDirect(builder_, &shape, TypeCode(tensor), buffer_of_tensor_[index],
                                    tensor.name.c_str(), quantization);
}

void TfliteFile::EndGraph(const std::string& signature, const Ports& inputs, const Ports& outputs) {
  const auto index = static_cast<uint32_t>(graphs_.size());
  graphs_.push_back(tflite::CreateSubGraphDirect(builder_, &tensors_, &inputs.tensors,
                                                 &outputs.tensors, &operators_,
                                                 index == 0 ? "main" : signature.c_str()));
  const auto by_name = [&](const Ports& ports) {
    std::vector<flatbuffers::Offset<tflite::TensorMap>> entries(ports.names.size());
    for (size_t i = 0; i < entries.size(); ++i)
      entries[i] =
          tflite::CreateTensorMapDirect(builder_, ports.names[i].c_str(), ports.tensors[i]);
    return entries;
  };
  const auto named_inputs = by_name(inputs), named_outputs = by_name(outputs);
  signatures_.push_back(tflite::CreateSignatureDefDirect(builder_, &named_inputs, &named_outputs,
                                                         signature.c_str(), index));
  described_.clear();
  tensors_.clear();
  buffer_of_tensor_.clear();
  operators_.clear();
}

std::string TfliteFile::Finish(const std::string& description) {
  constexpr uint32_t kSchemaVersion = 3;
  std::vector<flatbuffers::Offset<tflite::OperatorCode>> quantized(codes_.size());
  for (const auto& [op, index] : codes_) {
    const auto short_code = static_cast<int8_t>(std::min(op.code, INT8_MAX));
    quantized[index] = tflite::CreateOperatorCode(builder_, short_code, op.version, op.code);
  }
  const std::vector metadata = {
      tflite::CreateMetadataDirect(builder_, kDescriptionKey, BufferFor(description))};
  tflite::FinishModelBuffer(
      builder_, tflite::CreateModelDirect(builder_, kSchemaVersion, &quantized, &graphs_, "octavo",
                                          &buffers_, &metadata, &signatures_));
  return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
}

}  // namespace octavo
