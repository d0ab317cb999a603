#include "formats/read_back.h"

#include <algorithm>
#include <cmath>

#include "formats/tflite/file.h"

namespace octavo {
namespace {

using Tensors = std::vector<const tflite::Tensor*>;

bool IsAmong(TfliteOp op, std::initializer_list<TfliteOp> ops) {
  return std::ranges::any_of(ops, [&](TfliteOp other) { return other.code == op.code; });
}

// Each of these returns the rule that is broken, or null.
const char* BrokenByTensor(const tflite::Tensor& tensor, const Target& target) {
  const tflite::QuantizationParameters* qparams = tensor.quantization();
  const auto is_valid = [](float scale) { return std::isfinite(scale) && scale > 0; };
  if (qparams == nullptr
          ? tensor.type() == tflite::TensorType::INT8
          : !std::all_of(qparams->scale()->begin(), qparams->scale()->end(), is_valid))
    return "an int8 tensor has scales above zero";
  if (!target.edge_tpu) return nullptr;
  if (tensor.type() == tflite::TensorType::FLOAT32) return "no tensor is float";
  const auto& shape = *tensor.shape();
  return tensor.buffer() == 0 && (shape.size() > 4 || (shape.size() > 1 && shape[0] != 1))
             ? "the batch is 1"
             : nullptr;
}

const char* BrokenByOperator(TfliteOp op, const Tensors& activations, const Target& target) {
  using namespace tflite;  // NOLINT(google-build-using-namespace): for the operators' names.
  const auto qparams_of = [](const tflite::Tensor* tensor) {
    const QuantizationParameters* qparams = tensor->quantization();
    return qparams == nullptr ? std::pair(0.0F, int64_t{0})
                              : std::pair(qparams->scale()->Get(0), qparams->zero_point()->Get(0));
  };
  const bool same_qparams = std::ranges::all_of(activations, [&](const tflite::Tensor* tensor) {
    return qparams_of(tensor) == qparams_of(activations[0]);
  });
  if (!same_qparams &&
      IsAmong(op, {kAveragePool, kConcatenation, kMaxPool, kMaximum, kMinimum, kPad, kPadV2,
                   kReshape, kResizeBilinear, kResizeNearest, kSlice, kTranspose}))
    return "an operator that moves values keeps their scale and zero point";
  const bool leaves_chip = IsAmong(op, {kBatchMatmul, kCast, kDequantize, kGather, kGelu,
                                        kHardSwish, kLeakyRelu, kPadV2}) ||
                           op.version > 3;
  return target.edge_tpu && leaves_chip ? "the compiler knows every operator and version" : nullptr;
}

absl::Status CheckSubgraph(const tflite::Model& model, const tflite::SubGraph& graph,
                           const Target& target) {
  for (const tflite::Tensor* tensor : *graph.tensors()) {
    if (const char* rule = BrokenByTensor(*tensor, target))
      return BreaksRule(target, tensor->name()->str(), rule);
  }
  for (const tflite::Operator* op : *graph.operators()) {
    Tensors activations = {graph.tensors()->Get(op->outputs()->Get(0))};
    for (const int32_t input : *op->inputs()) {
      if (graph.tensors()->Get(input)->buffer() == 0)
        activations.push_back(graph.tensors()->Get(input));
    }
    const tflite::OperatorCode& code = *model.operator_codes()->Get(op->opcode_index());
    if (const char* rule =
            BrokenByOperator({code.builtin_code(), code.version()}, activations, target))
      return BreaksRule(target, activations[0]->name()->str(), rule);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTflite(const std::string& file, const Target& target) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  if (!tflite::VerifyModelBuffer(verifier))
    return BreaksRule(target, "its start", "it is a FlatBuffer");
  const tflite::Model& model = *tflite::GetModel(file.data());
  for (const tflite::SubGraph* graph : *model.subgraphs())
    RETURN_IF_ERROR(CheckSubgraph(model, *graph, target));
  return absl::OkStatus();
}

}  // namespace octavo
