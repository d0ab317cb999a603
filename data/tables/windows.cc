#include "data/tables/windows.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"

namespace octavo {

namespace {

// The last row of a window gives it its label, its name and its group.
class WindowSet final : public Dataset {
 public:
  WindowSet(Facts facts, DatasetPtr rows, std::vector<int64_t> last_rows, int64_t length,
            CacheBudget budget)
      : Dataset(std::move(facts)),
        rows_(std::move(rows)),
        last_rows_(std::move(last_rows)),
        length_(length),
        cache_(rows_->size(), std::move(budget)) {}

  double Label(int64_t i) const override { return rows_->Label(last_rows_[i]); }
  void ReadTarget(int64_t i, std::span<double> values) const override {
    rows_->ReadTarget(last_rows_[i], values);
  }
  std::string Name(int64_t i) const override { return rows_->Name(last_rows_[i]); }
  uint64_t SplitKey(int64_t i) const override { return rows_->SplitKey(last_rows_[i]); }
  Path File(int64_t i) const override { return rows_->File(last_rows_[i]); }

  uint64_t Identity(int64_t i) const override {
    uint64_t identity = 0;
    for (int64_t row = FirstRow(i); row <= last_rows_[i]; ++row)
      identity = Hash({}, identity + rows_->Identity(row));
    return identity;
  }

  // Rows are cached here, since whole windows would hold each many times.
  absl::Status Read(int64_t i, char* values) const override {
    const int64_t bytes = rows_->facts().array->bytes();
    for (int64_t row = FirstRow(i); row <= last_rows_[i]; ++row, values += bytes) {
      if (const std::string* kept = cache_.Find(row)) {
        kept->copy(values, bytes);
        continue;
      }
      RETURN_IF_ERROR(rows_->Read(row, values));
      if (cache_.Reserve(bytes)) cache_.Keep(row, std::string(values, bytes));
    }
    return absl::OkStatus();
  }

 private:
  int64_t FirstRow(int64_t i) const { return last_rows_[i] - length_ + 1; }

  DatasetPtr rows_;
  std::vector<int64_t> last_rows_;
  int64_t length_;
  Cache<std::string> cache_;
};

}  // namespace

absl::StatusOr<DatasetPtr> InWindows(DatasetPtr rows, const pb::Index& index,
                                     const pb::Source::Csv::Window& window,
                                     const DataContext& context) {
  std::vector<int64_t> last_rows;
  int64_t run = 0, longest = 0, broken = 0;
  for (int64_t row = 0; row < rows->size(); ++row) {
    if (std::ranges::binary_search(index.recording_starts(), row)) run = 0;
    run = rows->Identity(row) == kBrokenRow ? 0 : run + 1;
    broken += run == 0 ? 1 : 0;
    longest = std::max(longest, run);
    if (run >= window.rows() && (run - window.rows()) % window.step() == 0)
      last_rows.push_back(row);
  }
  if (last_rows.empty())
    return BadInput(
        "%s has at most %s that follow one another%s, and a window takes %d. Give it more, or use "
        "a shorter window.",
        rows->File(0).string(), Counted(longest, "row"),
        index.recording_starts().empty() ? "" : " in one recording", window.rows());
  Dataset::Facts facts = rows->facts();
  facts.size = std::ssize(last_rows);
  facts.array->shape =
      context.input.empty() ? Batched(window.rows(), facts.array->shape) : context.input;
  facts.parsed = facts.has_empty_rows = false;
  facts.in_time_order = true;
  facts.overlap = (window.rows() - 1) / window.step();
  facts.fingerprint =
      Hash({reinterpret_cast<const char*>(last_rows.data()), last_rows.size() * sizeof(int64_t)},
           facts.fingerprint + window.rows());
  if (broken > 0)
    facts.notices.push_back(absl::StrFormat("%s has %s that cannot be read, which no window holds.",
                                            rows->File(0).string(), Counted(broken, "row")));
  return std::make_shared<WindowSet>(std::move(facts), std::move(rows), std::move(last_rows),
                                     window.rows(), context.budget);
}

}  // namespace octavo
