#include "data/picked_source.h"

namespace octavo {
namespace {

class SourceOfPicks final : public Source {
 public:
  SourceOfPicks(const Facts& facts, SourcePtr whole, std::vector<int64_t> picks)
      : Source(facts), whole_(std::move(whole)), picks_(std::move(picks)) {}

  absl::Status Read(int64_t index, int64_t position, char* sample, char* label) const override {
    return whole_->Read(picks_[index], position, sample, label);
  }
  std::string Where(int64_t index) const override { return whole_->Where(picks_[index]); }

 private:
  SourcePtr whole_;
  std::vector<int64_t> picks_;
};

}  // namespace

SourcePtr PickedSource(SourcePtr whole, std::vector<int64_t> picks) {
  Source::Facts facts = whole->facts();
  facts.size = std::ssize(picks);
  return std::make_shared<SourceOfPicks>(facts, std::move(whole), std::move(picks));
}

SourcePtr EvenSpreadOf(const SourcePtr& whole, int64_t count) {
  std::vector<int64_t> picks(std::min(whole->size(), count));
  for (int64_t i = 0; i < std::ssize(picks); ++i)
    picks[i] = (2 * i + 1) * whole->size() / (2 * std::ssize(picks));
  return PickedSource(whole, std::move(picks));
}

}  // namespace octavo
