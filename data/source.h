// Where samples come from.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/tensor.h"
#include "proto/job.pb.h"

namespace octavo {

class Source {
 public:
  // Fixed once the source is open.
  struct Facts {
    int64_t size = 0;  // At least 1.
    // Bytes are pixels, which the step normalizes. Floats are the model's input as it is.
    TensorType sample;
    TensorType label = {DType::kInt32, {}};
    // An int32 label is an index into these. Empty if the samples have no labels.
    std::vector<std::string> classes;
    // Changes with the samples, but not with where or when they were stored.
    uint64_t fingerprint = 0;
  };

  explicit Source(Facts facts) : facts_(std::move(facts)) {}
  virtual ~Source() = default;

  const Facts& facts() const { return facts_; }
  int64_t size() const { return facts_.size; }
  // Many threads may read at once.
  virtual absl::Status Read(int64_t index, char* sample, char* label) const = 0;

 private:
  Facts facts_;
};

using SourcePtr = std::shared_ptr<const Source>;

// The label of a source that has classes.
inline int32_t& ClassOf(char* label) { return *reinterpret_cast<int32_t*>(label); }

// What a source needs to know of the job.
struct SourceContext {
  std::string key;  // "data.train" or "data.validation"; error messages begin with it.
  Shape input;
  uint64_t seed = 0;
  // For a source that makes its labels up. Empty if the job does not say.
  std::vector<std::string> classes;
};

absl::StatusOr<SourcePtr> OpenSource(const pb::Source& spec, const SourceContext& context);

// One for each kind of pb::Source.
absl::StatusOr<SourcePtr> OpenIdx(const pb::Source::Idx& spec, const SourceContext& context);
absl::StatusOr<SourcePtr> OpenSynthetic(const pb::Source::Synthetic& spec,
                                        const SourceContext& context);

// Whether samples stored with this shape can be the input of a model as they lie in memory.
bool FitsInput(const Shape& stored, const Shape& input);

}  // namespace octavo
