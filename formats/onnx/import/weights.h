// The learned tensors of a model that is being imported.
#pragma once

#include <map>
#include <set>

#include "models/builder.h"

namespace octavo {

// Exporters write tied weights once, twice or transposed, so tensors count as tied if their values
// are equal. Those of one value throughout do not: they are only untrained.
class ImportedWeights {
 public:
  explicit ImportedWeights(ModelBuilder& builder) : b_(builder) {}

  // The parameter "<layer>.weight", or the earlier one of that kind that it is tied to.
  ValueId Weight(const std::string& kind, Tensor values, Layout layout = Layout::kPlain);
  // The earlier one alone, or kNone.
  ValueId Tied(const std::string& kind, const Tensor& values);
  // "<layer>.bias", which is tied where its weight is.
  ValueId Bias(ValueId weight, Tensor values);
  // Gives the inputs of the op of `output` their values, from the second on. These are not tied.
  void Provide(ValueId output, std::vector<Tensor> values);

  TensorMap& tensors() { return tensors_; }
  const std::set<std::string>& tied() const { return tied_; }

 private:
  ValueId Add(const std::string& kind, const std::string& name, Tensor values, Layout layout);
  ValueId Find(const std::string& kind, const Tensor& values) const;

  ModelBuilder& b_;
  TensorMap tensors_;
  std::map<std::pair<std::string, uint64_t>, ValueId> by_content_;
  std::set<std::string> tied_;
};

}  // namespace octavo
