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
  void ReadTarget(int64_t i, std::span<double> values) const override {
    whole_->ReadTarget(pick_(i), values);
  }
  std::string Name(int64_t i) const override { return whole_->Name(pick_(i)); }
  uint64_t Identity(int64_t i) const override { return whole_->Identity(pick_(i)); }
  uint64_t SplitKey(int64_t i) const override { return whole_->SplitKey(pick_(i)); }
  std::vector<int> ClassesIn(int64_t i) const override { return whole_->ClassesIn(pick_(i)); }
  absl::Status Read(int64_t i, char* values) const override {
    return whole_->Read(pick_(i), values);
  }
  absl::Status CheckFile(int64_t i) const override { return whole_->CheckFile(pick_(i)); }
  Path MaskFile(int64_t i) const override { return whole_->MaskFile(pick_(i)); }
  absl::StatusOr<Mask> ReadMask(int64_t i) const override { return whole_->ReadMask(pick_(i)); }
  Annotated Boxes(int64_t i) const override { return whole_->Boxes(pick_(i)); }
  Path File(int64_t i) const override { return whole_->File(pick_(i)); }
  ImagePlace PlaceOfImage(int64_t i) const override { return whole_->PlaceOfImage(pick_(i)); }

 private:
  static Facts Narrowed(Facts facts, int64_t size, const std::string& how) {
    facts.overlap = CeilDivide(facts.overlap * size, facts.size);
    facts.size = size;
    facts.fingerprint = Hash(how, facts.fingerprint);
    return facts;
  }

  DatasetPtr whole_;
  std::function<int64_t(int64_t)> pick_;
};

class UnlabelledSet final : public Dataset {
 public:
  explicit UnlabelledSet(DatasetPtr whole)
      : Dataset(Stripped(whole->facts())), whole_(std::move(whole)) {}

  double Label(int64_t /*i*/) const override { return 0; }
  std::string Name(int64_t i) const override { return whole_->Name(i); }
  uint64_t Identity(int64_t i) const override { return whole_->Identity(i); }
  uint64_t SplitKey(int64_t i) const override { return whole_->SplitKey(i); }
  absl::Status Read(int64_t i, char* values) const override { return whole_->Read(i, values); }
  absl::Status CheckFile(int64_t i) const override { return whole_->CheckFile(i); }
  Path File(int64_t i) const override { return whole_->File(i); }
  ImagePlace PlaceOfImage(int64_t i) const override { return whole_->PlaceOfImage(i); }

 private:
  static Facts Stripped(Facts facts) {
    facts.classes = facts.category_ids = {};
    facts.mask_values = facts.mask_colours = {};
    facts.class_counts = facts.target = {};
    facts.table.clear_target_columns();
    return facts;
  }

  DatasetPtr whole_;
};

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

DatasetPtr Picked(DatasetPtr whole, std::vector<int64_t> picks, const std::string& how) {
  const int64_t size = std::ssize(picks);
  if (size == 0) return nullptr;
  return std::make_shared<Subset>(std::move(whole), size, how,
                                  [picks = std::move(picks)](int64_t i) { return picks[i]; });
}

DatasetPtr WithoutLabels(DatasetPtr whole) {
  return std::make_shared<UnlabelledSet>(std::move(whole));
}

}  // namespace octavo
