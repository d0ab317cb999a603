// Assembles a .tflite FlatBuffer from tensors and operators.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/tensor.h"
#include "tflite_generated.h"

namespace octavo {

// A builtin operator's code, and the lowest version of it that takes our tensors.
struct TfliteOp {
  int code, version;
  TfliteOp From(int later_version) const { return {code, later_version}; }
  auto operator<=>(const TfliteOp&) const = default;
};

namespace tflite {
inline constexpr TfliteOp kAdd = {0, 2}, kAveragePool = {1, 2}, kConcatenation = {2, 2},
                          kConv = {3, 3}, kDepthwiseConv = {4, 3}, kDequantize = {6, 2},
                          kL2Normalization = {11, 2}, kLogistic = {14, 2}, kMaxPool = {17, 2},
                          kMul = {18, 2}, kRelu = {19, 2}, kRelu6 = {21, 2}, kReshape = {22, 1},
                          kResizeBilinear = {23, 2}, kSoftmax = {25, 2}, kTanh = {28, 2},
                          kPad = {34, 2}, kTranspose = {39, 2}, kMean = {40, 2}, kPrelu = {54, 1},
                          kMaximum = {55, 2}, kMinimum = {57, 2}, kPadV2 = {60, 2},
                          kSlice = {65, 2}, kTransposeConv = {67, 3}, kResizeNearest = {97, 2},
                          kLeakyRelu = {98, 1}, kQuantize = {114, 1}, kHardSwish = {117, 1};
}  // namespace tflite

struct TfliteTensor {
  std::string name;
  TensorType type;
  std::vector<float> scales;  // None, one, or one for each index along `axis`.
  int zero_point = 0;
  int axis = 0;
};

class TfliteFile {
 public:
  TfliteFile();

  // For making an operator's options.
  flatbuffers::FlatBufferBuilder& builder() { return builder_; }
  const TfliteTensor& tensor(int index) const { return described_[index]; }

  // Returns the tensor's index. It is a constant if it has `data`.
  int AddTensor(TfliteTensor tensor, std::string_view data = {});

  template <class Options = void>
  void AddOperator(TfliteOp op, const std::vector<int32_t>& inputs, int32_t output,
                   flatbuffers::Offset<Options> options = 0) {
    const uint32_t code = codes_.emplace(op, codes_.size()).first->second;
    const std::vector<int32_t> outputs = {output};
    operators_.push_back(tflite::CreateOperatorDirect(
        builder_, code, &inputs, &outputs, tflite::BuiltinOptionsTraits<Options>::enum_value,
        options.Union()));
  }

  std::string Finish(const std::vector<int32_t>& inputs, const std::vector<int32_t>& outputs);

 private:
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<TfliteTensor> described_;
  std::vector<flatbuffers::Offset<tflite::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<tflite::Buffer>> buffers_;
  std::vector<flatbuffers::Offset<tflite::Operator>> operators_;
  std::map<TfliteOp, uint32_t> codes_;  // With their indices.
};

}  // namespace octavo
