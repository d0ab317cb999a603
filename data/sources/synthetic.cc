// Made-up samples that can be learned: each is the mean of its class's pattern and of noise.
#include <cstring>

#include "base/hash.h"
#include "base/random.h"
#include "data/dataset.h"

namespace octavo {
namespace {

class SyntheticDataset final : public Dataset {
 public:
  SyntheticDataset(Facts facts, const DataContext& context)
      : Dataset(std::move(facts)),
        patterns_(Random(context.seed, RandomUse::kSynthetic).Fork(0)),
        samples_(Random(context.seed, RandomUse::kSynthetic).Fork(Hash(context.key))),
        inputs_(context.inputs) {}

  double Label(int64_t index) const override { return static_cast<double>(ClassOf(index)); }
  uint64_t Identity(int64_t index) const override { return index; }
  // A model that takes no pixels gets each byte as an index, or as a share of white.
  absl::Status Read(int64_t index, char* sample) const override {
    if (facts().pixels()) {
      WriteBytes(index, sample);
      return absl::OkStatus();
    }
    std::vector<uint8_t> bytes(facts().array->elements());
    WriteBytes(index, reinterpret_cast<char*>(bytes.data()));
    auto* values = reinterpret_cast<double*>(sample);
    for (int64_t at = 0; const ModelInput& input : inputs_) {
      for (const int64_t end = at + Elements(input.sample); at < end; ++at)
        values[at] =
            input.entries > 0 ? static_cast<double>(bytes[at] % input.entries) : bytes[at] / 255.0;
    }
    return absl::OkStatus();
  }

 private:
  void WriteBytes(int64_t index, char* sample) const {
    const Random pattern = patterns_.Fork(ClassOf(index)), noise = samples_.Fork(index);
    constexpr uint64_t kLowSevenBits = 0x7F7F7F7F7F7F7F7F;
    const int64_t bytes = facts().array->elements();
    for (int64_t at = 0; at < bytes; at += 8) {
      const uint64_t eight = (pattern.Bits(at) & kLowSevenBits) + (noise.Bits(at) & kLowSevenBits);
      std::memcpy(sample + at, &eight, std::min<int64_t>(8, bytes - at));
    }
  }

  uint64_t ClassOf(int64_t index) const { return samples_.Bits(index) % facts().classes.size(); }

  Random patterns_, samples_;
  std::vector<ModelInput> inputs_;
};

}  // namespace

absl::StatusOr<DatasetPtr> OpenSynthetic(const pb::Source::Synthetic& spec,
                                         const DataContext& context) {
  if (context.classes.empty()) {
    return BadInput("%s.synthetic needs to know how many classes to make up. Set model.classes.",
                    context.key);
  }
  Dataset::Facts facts = {
      .size = spec.samples(),
      .array = TensorType{TakesRawValues(context.inputs) ? DType::kFloat64 : DType::kUint8,
                          context.input},
      .classes = context.classes,
      .made_up = true,
      .fingerprint = Hash(absl::StrCat("synthetic ", spec.samples()))};
  return std::make_shared<SyntheticDataset>(std::move(facts), context);
}

}  // namespace octavo
