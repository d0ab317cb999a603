#include "data/subset.h"

#include <algorithm>
#include <functional>

#include "base/hash.h"
#include "base/random.h"

namespace octavo {
namespace {

class Subset final : public Dataset {
 public:
  // `how` tells it from other subsets of `whole`.
  Subset(DatasetPtr whole, int64_t size, const std::string& how,
         std::function<int64_t(int64_t)> pick)
      : Dataset(Narrowed(whole->facts(), size, how)),
        whole_(std::move(whole)),
        pick_(std::move(pick)) {}

  double Label(int64_t i) const override { return whole_->Label(pick_(i)); }
  std::string Name(int64_t i) const override { return whole_->Name(pick_(i)); }
  uint64_t Identity(int64_t i) const override { return whole_->Identity(pick_(i)); }
  absl::Status Read(int64_t i, char* values) const override {
    return whole_->Read(pick_(i), values);
  }
  absl::Status CheckFile(int64_t i) const override { return whole_->CheckFile(pick_(i)); }
  Path MaskFile(int64_t i) const override { return whole_->MaskFile(pick_(i)); }
  Annotated Boxes(int64_t i) const override { return whole_->Boxes(pick_(i)); }
  Path File(int64_t i) const override { return whole_->File(pick_(i)); }

 private:
  static Facts Narrowed(Facts facts, int64_t size, const std::string& how) {
    facts.size = size;
    facts.fingerprint = Hash(how, facts.fingerprint);
    return facts;
  }

  DatasetPtr whole_;
  std::function<int64_t(int64_t)> pick_;
};

// A number in [0, 1) for each sample. Equal samples draw one after another.
std::vector<float> Lots(const Dataset& dataset) {
  std::vector<std::pair<uint64_t, int64_t>> order(dataset.size());
  for (int64_t i = 0; i < dataset.size(); ++i) order[i] = {dataset.Identity(i), i};
  std::ranges::sort(order);
  std::vector<float> lots(order.size());
  for (size_t i = 0, first = 0; i < order.size(); ++i) {
    if (order[i].first != order[first].first) first = i;
    lots[order[i].second] = Random(order[i].first, RandomUse::kHoldout).Uniform(i - first);
  }
  return lots;
}

}  // namespace

// One sample from each of `limit` equal stretches. It is drawn, since a fixed stride could fall in
// step with labels that take turns.
DatasetPtr Limited(DatasetPtr whole, int64_t limit) {
  const int64_t size = whole->size();
  if (limit >= size) return whole;
  return std::make_shared<Subset>(
      std::move(whole), limit, absl::StrCat("limit ", limit), [=](int64_t i) {
        const int64_t begin = i * size / limit, end = (i + 1) * size / limit;
        return begin + static_cast<int64_t>(Random(0, RandomUse::kOrder).Bits(i) % (end - begin));
      });
}

Holdout HoldOut(const DatasetPtr& whole, double fraction) {
  std::vector<float> lots = Lots(*whole);
  const bool has_classes = !whole->facts().classes.empty();
  std::vector<float*> highest(std::max<size_t>(whole->facts().classes.size(), 1));
  for (int64_t i = 0; i < whole->size(); ++i) {
    if (std::isnan(whole->Label(i))) continue;
    float*& of_class = highest[has_classes ? static_cast<size_t>(whole->Label(i)) : 0];
    if (of_class == nullptr || lots[i] > *of_class) of_class = &lots[i];
  }
  for (float* lot : highest) {
    if (lot != nullptr) *lot = 1;
  }
  const auto side = [&](bool held) -> DatasetPtr {
    std::vector<int64_t> picks;
    for (int64_t i = 0; i < whole->size(); ++i) {
      if ((lots[i] < fraction) == held) picks.push_back(i);
    }
    const int64_t size = std::ssize(picks);
    if (size == 0) return nullptr;
    return std::make_shared<Subset>(whole, size, absl::StrCat(held ? "held " : "kept ", fraction),
                                    [picks = std::move(picks)](int64_t i) { return picks[i]; });
  };
  return {side(false), side(true)};
}

}  // namespace octavo
