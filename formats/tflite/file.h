// Assembles a .tflite FlatBuffer from tensors and operators.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/tensor.h"
#include "tflite_generated.h"

namespace octavo {

// A builtin operator's code, and the lowest versions of it that take our tensors.
struct TfliteOp {
  int code, version;
  int int16_version = 1;
  TfliteOp From(int later_version) const {
    return {code, std::max(version, later_version), int16_version};
  }
  auto operator<=>(const TfliteOp&) const = default;
};

namespace tflite {
inline constexpr TfliteOp kAdd = {0, 2, 4}, kAveragePool = {1, 2, 3}, kConcatenation = {2, 2, 3},
                          kConv = {3, 3, 4}, kDepthwiseConv = {4, 3, 5}, kDequantize = {6, 2, 3},
                          kL2Normalization = {11, 2}, kLogistic = {14, 2, 3}, kMaxPool = {17, 2, 3},
                          kMul = {18, 2, 4}, kRelu = {19, 2, 3}, kRelu6 = {21, 2, 3},
                          kReshape = {22, 1}, kResizeBilinear = {23, 2}, kSoftmax = {25, 2},
                          kTanh = {28, 2, 3}, kPad = {34, 2, 3}, kTranspose = {39, 2, 5},
                          kMean = {40, 2, 3}, kPrelu = {54, 1}, kMaximum = {55, 2, 4},
                          kMinimum = {57, 2, 4}, kPadV2 = {60, 2, 3}, kSlice = {65, 2, 4},
                          kTransposeConv = {67, 3}, kResizeNearest = {97, 2, 4},
                          kLeakyRelu = {98, 1, 2}, kQuantize = {114, 1, 2}, kHardSwish = {117, 1},
                          kGather = {36, 2, 4}, kSub = {41, 2, 5}, kCast = {53, 1},
                          kRsqrt = {76, 2, 3}, kBatchMatmul = {126, 2, 3}, kGelu = {150, 2};
// These are written only for float tensors.
inline constexpr TfliteOp kExp = {47, 1}, kSin = {66, 1}, kLog = {73, 1}, kPow = {78, 1},
                          kAbs = {101, 1}, kCos = {108, 1}, kSign = {158, 1}, kDiv = {42, 1};
}  // namespace tflite

struct TfliteTensor {
  std::string name;
  TensorType type;
  std::vector<float> scales;  // None, one, or one for each index along `axis`.
  int zero_point = 0;
  int axis = 0;
  bool packed = false;  // Whether its int8 values fit in 4 bits, and are written two to a byte.
};

class TfliteFile {
 public:
  TfliteFile();

  // For making an operator's options.
  flatbuffers::FlatBufferBuilder& builder() { return builder_; }
  const TfliteTensor& tensor(int index) const { return described_[index]; }

  // Returns the tensor's index. It is a constant if it has `data`.
  int AddTensor(TfliteTensor tensor, std::string_view data = {});
  void Rename(int index, std::string name);

  template <class Options = void>
  void AddOperator(TfliteOp op, const std::vector<int32_t>& inputs, int32_t output,
                   flatbuffers::Offset<Options> options = 0) {
    const auto is_int16 = [&](int32_t index) { return tensor(index).type.dtype == DType::kInt16; };
    op = {op.code,
          is_int16(output) || is_int16(inputs[0]) ? op.From(op.int16_version).version : op.version};
    const uint32_t code = codes_.emplace(op, codes_.size()).first->second;
    const std::vector<int32_t> outputs = {output};
    operators_.push_back(tflite::CreateOperatorDirect(
        builder_, code, &inputs, &outputs, tflite::BuiltinOptionsTraits<Options>::enum_value,
        options.Union()));
  }

  // Tensors, with their names in the model's signature.
  struct Ports {
    void Add(int32_t tensor, std::string name) {
      tensors.push_back(tensor);
      names.push_back(std::move(name));
    }
    std::vector<int32_t> tensors;
    std::vector<std::string> names;
  };
  // Makes a graph of the tensors and operators since the last one. Indices then begin again.
  void EndGraph(const std::string& signature, const Ports& inputs, const Ports& outputs);
  std::string Finish(const std::string& description);

 private:
  uint32_t BufferFor(std::string_view data);
  flatbuffers::Offset<tflite::Tensor> WriteTensor(int index);

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<TfliteTensor> described_;
  std::vector<flatbuffers::Offset<tflite::Tensor>> tensors_;
  std::vector<uint32_t> buffer_of_tensor_;
  // Large constants that are equal, such as tied weights, are stored once.
  std::map<std::string, uint32_t, std::less<>> buffer_of_data_;
  std::vector<flatbuffers::Offset<tflite::Buffer>> buffers_;
  std::vector<flatbuffers::Offset<tflite::Operator>> operators_;
  std::vector<flatbuffers::Offset<tflite::SubGraph>> graphs_;
  std::vector<flatbuffers::Offset<tflite::SignatureDef>> signatures_;
  std::map<TfliteOp, uint32_t> codes_;  // With their indices.
};

}  // namespace octavo
