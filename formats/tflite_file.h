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
  auto operator<=>(const TfliteOp&) const = default;
};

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
  int AddInts(const std::string& name, const Shape& shape, const std::vector<int32_t>& values);

  template <class Options = void>
  void AddOperator(TfliteOp op, const std::vector<int32_t>& inputs, int32_t output,
                   flatbuffers::Offset<Options> options = 0) {
    const uint32_t code = codes_.emplace(op, codes_.size()).first->second;
    const std::vector<int32_t> outputs = {output};
    operators_.push_back(tflite::CreateOperatorDirect(builder_, code, &inputs, &outputs,
                                                      tflite::OptionsTraits<Options>::enum_value,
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
