#include "formats/weights/timm.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "graph/ops/op.h"

namespace octavo {
namespace {

std::string ModuleOf(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

// Sorts timm's modules in the order in which they run.
std::vector<int64_t> PlaceInTimm(const std::string& module, const TensorMap& tensors) {
  const auto place = [](std::initializer_list<std::string_view> order, const std::string& name) {
    return std::ranges::find(order, name) - order.begin();
  };
  const std::vector<std::string> parts = absl::StrSplit(module, absl::MaxSplits('.', 3));
  std::vector<int64_t> key = {place(
      {"conv_stem", "bn1", "blocks", "features", "pre_logits", "conv_head", "bn2"}, parts[0])};
  for (size_t i = 1; i < std::min<size_t>(parts.size(), 3); ++i) {
    if (!absl::SimpleAtoi(parts[i], &key.emplace_back())) key.back() = place({"fc1"}, parts[i]);
  }
  if (parts.size() < 4) return key;
  const bool expands =
      tensors.contains(module.substr(0, module.size() - parts[3].size()) + "conv_pwl.weight");
  key.push_back(
      expands ? place({"conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand",
                       "conv_pwl"},
                      parts[3])
              : place({"conv", "conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw"},
                      parts[3]));
  return key;
}

// timm has 1x1 and 7x7 convolutions for some dense layers.
Tensor AsTheZooHasIt(Tensor tensor, const Node& node) {
  if (node.op == "dense" && tensor.shape().size() == 4)
    return {{DType::kFloat32, {tensor.shape()[0], Elements(SampleShape(tensor.shape()))}},
            tensor.data()};
  return tensor;
}

}  // namespace

bool RenameFromTimm(TensorMap& tensors, const ModelGraph& model) {
  if (model.Find("conv_stem.weight") != kNone) return false;
  if (!tensors.contains("conv_stem.weight") && !tensors.contains("pre_logits.fc1.weight"))
    return false;
  if (std::ranges::any_of(tensors,
                          [](const auto& entry) { return SizeOf(entry.second.type().dtype) < 4; }))
    return false;
  std::map<std::vector<int64_t>, std::string> theirs;
  for (const auto& [name, tensor] : tensors)
    theirs[PlaceInTimm(ModuleOf(name), tensors)] = ModuleOf(name);
  std::vector<const Node*> ours;
  for (const Node& node : model.nodes()) {
    if (node.op == "batch_norm" || DefOf(node).quant == QuantRule::kWeighted) ours.push_back(&node);
  }
  if (ours.size() != theirs.size()) return false;
  std::map<std::string, const Node*> twins;
  for (const auto& [place, module] : theirs) twins.emplace(module, ours[twins.size()]);
  TensorMap renamed;
  for (auto& [name, tensor] : tensors) {
    const auto twin = twins.find(ModuleOf(name));
    const std::string ours_name =
        twin == twins.end() ? name : twin->second->layer + name.substr(twin->first.size());
    renamed[ours_name] =
        twin == twins.end() ? tensor : AsTheZooHasIt(std::move(tensor), *twin->second);
  }
  tensors = std::move(renamed);
  return true;
}

}  // namespace octavo
