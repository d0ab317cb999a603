#include "data/source.h"

#include "base/hash.h"
#include "base/random.h"

namespace octavo {
namespace {

// One sample from each of as many equal stretches of another source. It is drawn, since a fixed
// stride could fall in step with labels that take turns.
class LimitedSource final : public Source {
 public:
  LimitedSource(SourcePtr whole, int64_t limit)
      : Source(Limited(whole->facts(), limit)), whole_(std::move(whole)) {}

  absl::Status Read(int64_t index, char* sample, char* label) const override {
    const int64_t begin = index * whole_->size() / size(),
                  end = (index + 1) * whole_->size() / size();
    const uint64_t pick = Random(0, RandomUse::kOrder).Bits(index) % (end - begin);
    return whole_->Read(begin + static_cast<int64_t>(pick), sample, label);
  }

 private:
  static Facts Limited(Facts facts, int64_t limit) {
    facts.size = limit;
    facts.fingerprint = Hash(absl::StrCat("limit ", limit), facts.fingerprint);
    return facts;
  }

  SourcePtr whole_;
};

absl::StatusOr<SourcePtr> OpenWhole(const pb::Source& spec, const SourceContext& context) {
  switch (spec.kind_case()) {
    case pb::Source::kIdx:
      return OpenIdx(spec.idx(), context);
    case pb::Source::kSynthetic:
      return OpenSynthetic(spec.synthetic(), context);
    case pb::Source::KIND_NOT_SET:
      break;
  }
  return BadInput("%s names no data. Add it to the job, or give it with --job or --set.",
                  context.key);
}

}  // namespace

absl::StatusOr<SourcePtr> OpenSource(const pb::Source& spec, const SourceContext& context) {
  ASSIGN_OR_RETURN(SourcePtr source, OpenWhole(spec, context));
  if (!spec.has_limit() || spec.limit() >= source->size()) return source;
  return std::make_shared<LimitedSource>(std::move(source), spec.limit());
}

bool FitsInput(const Shape& stored, const Shape& input) {
  Shape grey = stored;
  grey.push_back(1);
  return stored == input || grey == input || Shape{Elements(stored)} == input;
}

}  // namespace octavo
