#include "data/statistics.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"
#include "data/classes.h"
#include "data/subset.h"

namespace octavo {
namespace {

// Sums are taken from the first value, so that a large mean does not swamp the spread.
class Moments {
 public:
  void Add(double x) {
    if (std::isnan(x)) return;
    if (count_++ == 0) origin_ = x;
    sum_ += x - origin_;
    squares_ += (x - origin_) * (x - origin_);
  }
  double mean() const { return origin_ + offset(); }
  // 1 for a constant, which is then only shifted.
  double deviation() const {
    const double variance = squares_ / std::max(count_, 1.0) - offset() * offset();
    return variance > 1e-60 ? std::sqrt(variance) : 1;
  }

 private:
  double offset() const { return sum_ / std::max(count_, 1.0); }
  double count_ = 0, origin_ = 0, sum_ = 0, squares_ = 0;
};

// Of each value of a sample. Pixels count as a share of 255.
absl::Status Measure(const Source& source, absl::FunctionRef<void(size_t, double)> add) {
  Tensor sample(source.facts().sample), label(source.facts().label);
  for (int64_t i = 0; i < source.size(); ++i) {
    const absl::Status read = source.Read(i, i, sample.data(), label.data());
    if (!source.facts().skips || !absl::IsInvalidArgument(read)) RETURN_IF_ERROR(read);
    if (!read.ok()) continue;
    size_t at = 0;
    if (sample.type().dtype == DType::kUint8) {
      for (const uint8_t pixel : sample.values<uint8_t>()) add(at++, pixel / 255.0);
    } else {
      for (const float value : sample.values<float>()) add(at++, value);
    }
  }
  return absl::OkStatus();
}

absl::Status LearnInputs(const DatasetPtr& training, const Pipeline& pipeline,
                         pb::Preprocessing& learned) {
  constexpr int64_t kEnoughImages = 1000;
  const bool standardize = pipeline.data.normalize().has_method(), pixels = learned.pixels();
  if (!standardize && learned.columns().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const SourcePtr source,
                   NewSource(pixels ? Limited(training, kEnoughImages) : training, pipeline));
  std::vector<Moments> columns(learned.columns_size());
  std::vector<Moments> channels(!standardize                           ? 0
                                : pixels && pipeline.input.size() == 1 ? 1
                                                                       : pipeline.input.back());
  RETURN_IF_ERROR(Measure(*source, [&](size_t at, double value) {
    if (!columns.empty()) columns[at].Add(value);
    if (!channels.empty()) channels[at % channels.size()].Add(value);
  }));
  for (const Moments& column : columns) learned.add_column_means(column.mean());
  for (const Moments& channel : channels) {
    learned.add_mean(channel.mean());
    learned.add_std(channel.deviation());
  }
  return absl::OkStatus();
}

absl::Status LearnLabels(const Dataset& training, const std::string& key,
                         pb::Preprocessing& learned) {
  ASSIGN_OR_RETURN(const std::vector<double> values, ValuesOf(training.facts().classes, key));
  Moments labels;
  for (int64_t i = 0; i < training.size(); ++i) {
    const double label = training.Label(i);
    labels.Add(values.empty() || std::isnan(label) ? label : values[static_cast<size_t>(label)]);
  }
  learned.set_label_mean(labels.mean());
  learned.set_label_std(labels.deviation());
  return absl::OkStatus();
}

// A class that no mask has goes by its number.
absl::Status LearnMaskValues(const Dataset::Facts& training, const Pipeline& pipeline,
                             pb::Preprocessing& learned) {
  ASSIGN_OR_RETURN(
      const std::vector<double> places,
      PlacesAmong(training.classes, pipeline.classes, pipeline.key, pipeline.classes_listed));
  for (int i = 0; i < std::ssize(pipeline.classes); ++i) learned.add_mask_values(i);
  for (size_t i = 0; i < training.mask_values.size(); ++i)
    learned.set_mask_values(static_cast<int>(places[i]), training.mask_values[i]);
  return absl::OkStatus();
}

// A class that the data has no id for gets one that the data does not use.
absl::Status LearnCategoryIds(const Dataset::Facts& training, const Pipeline& pipeline,
                              pb::Preprocessing& learned) {
  ASSIGN_OR_RETURN(
      const std::vector<double> places,
      PlacesAmong(training.classes, pipeline.classes, pipeline.key, pipeline.classes_listed));
  const std::set<std::string> taken(training.category_ids.begin(), training.category_ids.end());
  for (int i = 0; i < std::ssize(pipeline.classes); ++i)
    learned.add_category_ids(absl::StrCat(taken.contains(absl::StrCat(i)) ? -1 - i : i));
  for (size_t i = 0; i < training.category_ids.size(); ++i)
    learned.set_category_ids(static_cast<int>(places[i]), training.category_ids[i]);
  return absl::OkStatus();
}

// Each class that occurs weighs as much in all as any other, and the samples' mean weight is 1.
absl::StatusOr<std::vector<double>> Balanced(const Dataset& training,
                                             const std::vector<std::string>& classes) {
  ASSIGN_OR_RETURN(const std::vector<double> places,
                   PlacesAmong(training.facts().classes, classes, "data.train", /*listed=*/true));
  std::vector<double> counts(classes.size());
  const std::vector<int64_t>& pixels = training.facts().class_counts;
  for (size_t i = 0; i < pixels.size(); ++i)
    counts[static_cast<size_t>(places[i])] += static_cast<double>(pixels[i]);
  for (int64_t i = 0; pixels.empty() && i < training.size(); ++i) {
    if (!std::isnan(training.Label(i)))
      ++counts[static_cast<size_t>(places[static_cast<size_t>(training.Label(i))])];
  }
  const double samples = std::accumulate(counts.begin(), counts.end(), 0.0);
  const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  for (double& count : counts) count = count == 0 ? 1 : samples / (present * count);
  return counts;
}

}  // namespace

absl::StatusOr<pb::Preprocessing> LearnPreprocessing(const DatasetPtr& training,
                                                     Pipeline pipeline) {
  pipeline.data.clear_augment();
  pipeline.budget = nullptr;
  pb::Preprocessing learned;
  learned.set_pixels(training->facts().pixels());
  learned.mutable_columns()->Add(training->facts().columns.begin(),
                                 training->facts().columns.end());
  *learned.mutable_mean() = pipeline.data.normalize().mean();
  *learned.mutable_std() = pipeline.data.normalize().std();
  RETURN_IF_ERROR(LearnInputs(training, pipeline, learned));
  if (pipeline.per_pixel) RETURN_IF_ERROR(LearnMaskValues(training->facts(), pipeline, learned));
  if (pipeline.boxes) RETURN_IF_ERROR(LearnCategoryIds(training->facts(), pipeline, learned));
  if (pipeline.classes.empty()) RETURN_IF_ERROR(LearnLabels(*training, pipeline.key, learned));
  return learned;
}

absl::StatusOr<std::vector<double>> WeighClasses(const pb::Train::ClassWeights& spec,
                                                 const Dataset& training,
                                                 const std::vector<std::string>& classes) {
  if (spec.has_method()) return Balanced(training, classes);
  if (!spec.values().empty()) {
    if (spec.values_size() == std::ssize(classes))
      return std::vector<double>(spec.values().begin(), spec.values().end());
    return BadInput(
        "train.class_weights has %s, but there are %s (%s). Give one for each, or a map from names "
        "to weights.",
        Counted(spec.values_size(), "value"), Counted(std::ssize(classes), "class"),
        Listed(classes));
  }
  std::vector<double> weights(classes.size(), 1);
  for (const auto& entry : spec.by_name()) {
    const auto place = std::ranges::find(classes, entry.key());
    if (place == classes.end())
      return BadInput("train.class_weights names '%s', which is no class. The classes are %s.",
                      entry.key(), Listed(classes));
    weights[place - classes.begin()] = entry.value();
  }
  return weights;
}

}  // namespace octavo
