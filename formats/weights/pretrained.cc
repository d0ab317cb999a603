#include "formats/weights/pretrained.h"

#include <algorithm>

#include "base/numbers.h"
#include "formats/weights/safetensors.h"
#include "kernels/portable/numbers.h"
#include "models/model.h"
#include "models/stored_model.h"
#include "quant/state.h"

namespace octavo {
namespace {

template <class T, class Convert>
Tensor Converted(const Tensor& tensor, Convert convert) {
  Tensor result(tensor.type().As(DType::kFloat32));
  std::ranges::transform(tensor.values<T>(), result.values<float>().begin(), convert);
  return result;
}

Tensor AsFloat32(const Safetensors::Entry& entry) {
  Tensor tensor(entry.type, entry.bytes.data());
  if (entry.type.dtype == DType::kFloat16) tensor = Converted<uint16_t>(tensor, FromFloat16);
  if (entry.type.dtype == DType::kBFloat16)
    tensor = Converted<BFloat16>(tensor, [](BFloat16 x) { return Widen(x); });
  if (entry.type.dtype == DType::kFloat64) tensor = Converted<double>(tensor, Widen<double>);
  return tensor;
}

// What PyTorch's and Lightning's wrappers put before every name.
size_t WrapperPrefix(const Safetensors& contents, size_t from = 0) {
  for (const std::string_view prefix : {"module.", "_orig_mod.", "model."}) {
    const auto wrapped = [&](const auto& entry) {
      return entry.first.compare(from, prefix.size(), prefix) == 0;
    };
    if (!contents.tensors.empty() && std::ranges::all_of(contents.tensors, wrapped))
      return WrapperPrefix(contents, from + prefix.size());
  }
  return from;
}

}  // namespace

absl::StatusOr<Pretrained> ReadWeights(const Path& path) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  const absl::StatusOr<Safetensors> contents = ParseSafetensors(file.bytes());
  if (!contents.ok()) {
    return BadInput(
        "%s is not a safetensors file that octavo reads: %s. Save a PyTorch model with "
        "safetensors.torch.save_file(model.state_dict(), path). An ONNX file goes in model.onnx.",
        path.string(), contents.status().message());
  }
  Pretrained pretrained;
  if (IsCheckpoint(contents->metadata)) {
    ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadCheckpoint(path));
    ASSIGN_OR_RETURN(pretrained.graph, ModelFromProto(checkpoint.manifest.graph()));
    TakeAverages(checkpoint.tensors);
    pretrained.tensors = std::move(checkpoint.tensors);
    *checkpoint.manifest.mutable_job()->mutable_train()->mutable_loss() =
        pb::Loss(OutputLoss(checkpoint.manifest));
    pretrained.manifest = std::move(checkpoint.manifest);
    std::erase_if(pretrained.tensors, [](const auto& entry) {
      return IsRunState(entry.first) && !IsQuantizationState(entry.first);
    });
    return pretrained;
  }
  const size_t prefix = WrapperPrefix(*contents);
  for (const auto& [name, entry] : contents->tensors)
    pretrained.tensors[name.substr(prefix)] = AsFloat32(entry);
  return pretrained;
}

void TakeLayouts(const ModelGraph& model, TensorMap& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (const ValueId id = model.Find(name); id != kNone)
      tensor = FromChannelsFirst(std::move(tensor), model.layout(id));
  }
}

}  // namespace octavo
