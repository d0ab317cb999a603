// Samples as a step takes them.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "base/tensor.h"

namespace octavo {

class Source {
 public:
  struct Facts {
    int64_t size = 0;  // At least 1.
    // Bytes are pixels, which the step normalizes. Floats are the model's input as it is.
    TensorType sample;
    TensorType label = {DType::kInt32, {}};
    uint64_t fingerprint = 0;
    bool skips = false;       // Whether a broken sample is left out, and no error.
    int64_t cache_bytes = 0;  // What its cache may come to, roughly.
  };

  explicit Source(Facts facts) : facts_(std::move(facts)) {}
  virtual ~Source() = default;

  const Facts& facts() const { return facts_; }
  int64_t size() const { return facts_.size; }

  // `position`, in the stream of epochs, keys the augmentation. Many threads may read at once.
  // A broken sample is a BadInput error, and no other is ever skipped.
  virtual absl::Status Read(int64_t index, int64_t position, char* sample, char* label) const = 0;
  // For messages.
  virtual std::string Where(int64_t index) const { return "sample " + std::to_string(index); }

 private:
  Facts facts_;
};

using SourcePtr = std::shared_ptr<const Source>;

}  // namespace octavo
