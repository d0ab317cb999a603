#include "formats/onnx/import/weights.h"

#include <algorithm>

#include "base/hash.h"

namespace octavo {

ValueId ImportedWeights::Find(const std::string& kind, const Tensor& values) const {
  const auto found = by_content_.find({kind, Hash(values.bytes())});
  return found != by_content_.end() && tensors_.at(b_.graph().value(found->second).name) == values
             ? found->second
             : kNone;
}

ValueId ImportedWeights::Add(const std::string& kind, const std::string& name, Tensor values,
                             Layout layout) {
  const ValueId id = b_.Parameter(name, values.shape(), {}, layout);
  if (id == kNone) return id;
  by_content_[{kind, Hash(values.bytes())}] = id;
  tensors_[name] = std::move(values);
  return id;
}

ValueId ImportedWeights::Tied(const std::string& kind, const Tensor& values) {
  const auto [least, most] = std::ranges::minmax(values.values<float>());
  const ValueId id = least == most ? kNone : Find(kind, values);
  if (id != kNone) tied_.insert(b_.graph().value(id).name);
  return id;
}

ValueId ImportedWeights::Weight(const std::string& kind, Tensor values, Layout layout) {
  const std::string name = b_.graph().layer() + ".weight";
  // A layer may apply its op to several parts of its input.
  if (tensors_.contains(name) && tensors_[name] == values) return b_.graph().Find(name);
  const ValueId earlier = Tied(kind, values);
  return earlier != kNone ? earlier : Add(kind, name, std::move(values), layout);
}

ValueId ImportedWeights::Bias(ValueId weight, Tensor values) {
  const std::string kind = absl::StrCat("bias of ", weight);
  const ValueId earlier = Find(kind, values);
  return earlier != kNone
             ? earlier
             : Add(kind, b_.graph().layer() + ".bias", std::move(values), Layout::kPlain);
}

void ImportedWeights::Provide(ValueId output, std::vector<Tensor> values) {
  for (size_t i = 0; i < values.size() && b_.status().ok(); ++i) {
    const Value& value = b_.graph().value(b_.graph().producer(output).inputs[1 + i]);
    if (value.type.elements() != values[i].type().elements())
      return b_.Fail(
          BadInput("its weights of %s do not fit its input.", ToString(values[i].shape())));
    tensors_[value.name] = Tensor(value.type, values[i].data());
  }
}

}  // namespace octavo
