#include "data/sources/npy_labels.h"

#include <cmath>

#include "base/hash.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/labels/targets.h"
#include "data/sources/npz.h"

namespace octavo {

namespace {

// The label of one row: its number, or the place of its one 1 among zeros. Else NaN.
double NumericLabel(const NpyFile& labels, int64_t row, int64_t width) {
  if (width == 1) return labels.Number(row);
  double place = NAN;
  for (int64_t i = 0; i < width; ++i) {
    const double value = labels.Number(row * width + i);
    if (value == 0) continue;
    if (value != 1 || !std::isnan(place)) return NAN;
    place = static_cast<double>(i);
  }
  return place;
}

absl::Status ScanTargets(const Path& path, int64_t count, const DataContext& context,
                         pb::Index& index) {
  ASSIGN_OR_RETURN(const NpyTargets targets, NpyTargets::Open(path, context));
  index.set_target_arrays(true);
  std::vector<double> values(Elements(targets.shape()));
  for (int64_t i = 0; i < count; ++i) {
    targets.Read(i, values);
    const bool fits =
        std::ranges::all_of(values, [&](double value) { return IsTarget(value, context); });
    if (!fits && !context.skip)
      return BadInput("%s: label %d (from 0) holds what is %s. Correct it, or remove the sample.",
                      path.string(), i, TargetKind(context));
    index.add_labels(fits ? values[0] : NAN);
    index.set_fingerprint(
        Hash({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)},
             index.fingerprint()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ScanLabels(const Path& given, int64_t count, const DataContext& context,
                        pb::Index& index) {
  ASSIGN_OR_RETURN(const std::string path, ChooseArray(given, /*labels=*/true));
  ASSIGN_OR_RETURN(const NpyFile labels, NpyFile::Open(path));
  const int64_t width = Elements(labels.shape()) / count;
  if (labels.shape().empty() || labels.shape()[0] != count || (width > 1 && labels.is_text())) {
    return BadInput(
        "%s has the shape %s, but must hold one label for each of %s. Name two files of the same "
        "set.",
        path, ToString(labels.shape()), Counted(count, "sample"));
  }
  const bool is_multi_label =
      context.binary && (!context.known.target_shape().empty() || HasSeveralClasses(labels));
  if (width > 1 && (context.regression || is_multi_label))
    return ScanTargets(path, count, context, index);
  ClassCollector classes(context.version);
  for (int64_t i = 0; i < count; ++i) {
    const double number = labels.is_text() ? NAN : NumericLabel(labels, i, width);
    const bool whole = number == std::trunc(number) && std::abs(number) < 0x1p53;
    std::string name = labels.is_text() ? labels.Text(i)
                       : whole          ? absl::StrCat(static_cast<int64_t>(number))
                                        : "";
    if (IsMissingLabel(name, context)) name.clear();
    const bool is_value = context.regression && !labels.is_text();
    if (context.skip && width == 1 && name.empty() && !std::isfinite(number)) {
      index.add_labels(NAN);
      continue;
    }
    if (is_value ? !(std::abs(number) < 1e30) : name.empty()) {
      return BadInput("%s: label %d (from 0) is %s", path, i,
                      width > 1 ? "not one 1 among zeros. Give each sample one class, or set "
                                  "train.loss to binary_cross_entropy or mse."
                      : std::isfinite(number) && !is_value
                          ? "not a whole number. To predict values, set train.loss to mse."
                          : "missing or out of range. Give it a value, or remove the sample.");
    }
    index.add_labels(is_value ? number : classes.Add(name));
    index.set_fingerprint(
        Hash(is_value ? absl::StrFormat("%a", number) : name, index.fingerprint()));
  }
  std::move(classes).Finish(index);
  return absl::OkStatus();
}

absl::StatusOr<NpyTargets> NpyTargets::Open(const Path& given, const DataContext& context) {
  ASSIGN_OR_RETURN(const Path path, ChooseArray(given, /*labels=*/true));
  NpyTargets targets;
  ASSIGN_OR_RETURN(targets.array_, NpyFile::Open(path));
  if (targets.array_.shape().empty()) return BadInput("%s has changed. Run again.", path.string());
  targets.shape_ = SampleShape(targets.array_.shape());
  if (targets.shape_.size() == 2 && context.input.size() == 3) targets.shape_.push_back(1);
  return targets;
}

void NpyTargets::Read(int64_t index, std::span<double> values) const {
  array_.Read(index * std::ssize(values), std::ssize(values), values.data());
  if (shape_.size() < 3 || array_.dtype() != "uint8") return;
  for (double& value : values) value /= UINT8_MAX;
}

bool HasSeveralClasses(const NpyFile& labels) {
  if (labels.shape().empty()) return false;
  const int64_t rows = labels.shape()[0], width = Elements(labels.shape()) / rows;
  for (int64_t row = 0; width > 1 && !labels.is_text() && row < rows; ++row) {
    if (std::isnan(NumericLabel(labels, row, width))) return true;
  }
  return false;
}

}  // namespace octavo
