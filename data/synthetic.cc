// Made-up samples that can be learned: each is the mean of its class's pattern and of noise.
#include <cstring>

#include "base/hash.h"
#include "base/random.h"
#include "data/source.h"

namespace octavo {
namespace {

class SyntheticSource final : public Source {
 public:
  SyntheticSource(Facts facts, const SourceContext& context)
      : Source(std::move(facts)),
        patterns_(Random(context.seed, RandomUse::kSynthetic).Fork(0)),
        samples_(Random(context.seed, RandomUse::kSynthetic).Fork(Hash(context.key))) {}

  absl::Status Read(int64_t index, char* sample, char* label) const override {
    ClassOf(label) = static_cast<int32_t>(samples_.Bits(index) % facts().classes.size());
    const Random pattern = patterns_.Fork(ClassOf(label)), noise = samples_.Fork(index);
    constexpr uint64_t kLowSevenBits = 0x7F7F7F7F7F7F7F7F;
    const int64_t bytes = facts().sample.bytes();
    for (int64_t at = 0; at < bytes; at += 8) {
      const uint64_t eight = (pattern.Bits(at) & kLowSevenBits) + (noise.Bits(at) & kLowSevenBits);
      std::memcpy(sample + at, &eight, std::min<int64_t>(8, bytes - at));
    }
    return absl::OkStatus();
  }

 private:
  Random patterns_, samples_;
};

}  // namespace

absl::StatusOr<SourcePtr> OpenSynthetic(const pb::Source::Synthetic& spec,
                                        const SourceContext& context) {
  if (context.classes.empty()) {
    return BadInput("%s.synthetic needs to know how many classes to make up. Set model.classes.",
                    context.key);
  }
  Source::Facts facts = {.size = spec.samples(),
                         .sample = {DType::kUint8, context.input},
                         .classes = context.classes,
                         .fingerprint = Hash(absl::StrCat("synthetic ", spec.samples()))};
  return std::make_shared<SyntheticSource>(std::move(facts), context);
}

}  // namespace octavo
