#include "data/statistics.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "data/images/image_file.h"
#include "data/labels/classes.h"
#include "data/moments.h"
#include "data/subset.h"
#include "data/tables/columns.h"

namespace octavo {
namespace {

// A stray 16-bit file among photographs does not count: its low bytes could tell a model nothing.
bool HasWideImages(const DatasetPtr& training) {
  constexpr int64_t kEnoughImages = 64;
  if (training->facts().array) return false;
  const DatasetPtr some = Limited(training, kEnoughImages);
  std::string buffer;
  int64_t wide = 0;
  for (int64_t i = 0; i < some->size(); ++i) {
    const absl::StatusOr<ImageFile> file = ImageFile::Open(some->PlaceOfImage(i), buffer);
    wide += file.ok() && file->bits() > 8 ? 1 : 0;
  }
  return 4 * wide > some->size();
}

// Values are measured as they are stored, before float32 can round them.
absl::Status MeasureValues(const Dataset& training, bool skips,
                           absl::FunctionRef<void(size_t, double)> add) {
  Tensor sample(*training.facts().array);
  for (int64_t i = 0; i < training.size(); ++i) {
    const absl::Status read = training.Read(i, sample.data());
    if (!skips || !absl::IsInvalidArgument(read)) RETURN_IF_ERROR(read);
    if (!read.ok() || std::isnan(training.Label(i))) continue;
    for (size_t at = 0; const double value : sample.values<double>()) add(at++, value);
  }
  return absl::OkStatus();
}

absl::Status MeasurePixels(const DatasetPtr& training, const Pipeline& pipeline,
                           absl::FunctionRef<void(size_t, double)> add) {
  constexpr int64_t kEnoughImages = 1000;
  ASSIGN_OR_RETURN(const SourcePtr source, NewSource(Limited(training, kEnoughImages), pipeline));
  return ForEachSample(*source, [&](const Tensor& sample) {
    if (sample.type().dtype == DType::kUint8) {
      for (size_t at = 0; const uint8_t pixel : sample.values<uint8_t>()) add(at++, pixel / 255.0);
    } else {
      for (size_t at = 0; const float share : sample.values<float>()) add(at++, share);
    }
    return true;
  });
}

absl::Status LearnInputs(const DatasetPtr& training, const Pipeline& pipeline, bool standardize,
                         pb::Preprocessing& learned) {
  const bool pixels = learned.pixels();
  if (!standardize && learned.columns().empty()) return absl::OkStatus();
  std::vector<Moments> features(FeatureNames(learned).size());
  const bool has_windows = !features.empty() && std::ssize(features) < Elements(pipeline.input);
  std::vector<Moments> channels(!standardize                           ? 0
                                : has_windows                          ? features.size()
                                : pixels && pipeline.input.size() == 1 ? 1
                                                                       : pipeline.input.back());
  const auto add = [&](size_t at, double value) {
    if (!features.empty()) features[at % features.size()].Add(value);
    if (!channels.empty()) channels[at % channels.size()].Add(value);
  };
  RETURN_IF_ERROR(pixels
                      ? MeasurePixels(training, pipeline, add)
                      : MeasureValues(*training, pipeline.data.on_error() == pb::Data::SKIP, add));
  for (const Moments& feature : features) learned.add_column_means(feature.mean());
  for (const Moments& channel : channels) {
    learned.add_mean(channel.mean());
    learned.add_std(channel.deviation());
  }
  return absl::OkStatus();
}

// Gives `learned` the numbers that the job states or names.
absl::Status TakeStatedScale(const pb::Normalize& stated, pb::Preprocessing& learned) {
  using Numbers = std::vector<double>;
  static const std::map<pb::Normalize::Method, std::pair<Numbers, Numbers>> kNamed = {
      {pb::Normalize::IMAGENET, {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}},
      {pb::Normalize::UNIT, {{0}, {1}}},
      {pb::Normalize::SIGNED, {{0.5}, {0.5}}},
      {pb::Normalize::BYTES, {{0}, {1 / 255.0}}}};
  *learned.mutable_mean() = stated.mean();
  *learned.mutable_std() = stated.std();
  if (!stated.has_method() || !kNamed.contains(stated.method())) return absl::OkStatus();
  if (!learned.pixels())
    return BadInput(
        "data.normalize names a scale for pixels, but data.train holds other numbers. Save images "
        "as uint8, or give 'mean' and 'std' in the data's own units.");
  const auto& [mean, deviation] = kNamed.at(stated.method());
  learned.mutable_mean()->Add(mean.begin(), mean.end());
  learned.mutable_std()->Add(deviation.begin(), deviation.end());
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

void LearnTargets(const Dataset& training, pb::Preprocessing& learned) {
  std::vector<Moments> channels(training.facts().target.back());
  std::vector<double> values(Elements(training.facts().target));
  for (int64_t i = 0; i < training.size(); ++i) {
    if (std::isnan(training.Label(i))) continue;
    training.ReadTarget(i, values);
    for (size_t at = 0; at < values.size(); ++at) channels[at % channels.size()].Add(values[at]);
  }
  for (const Moments& channel : channels) {
    learned.add_target_means(channel.mean());
    learned.add_target_stds(channel.deviation());
  }
}

// A class that no mask has goes by its number.
absl::Status LearnMaskValues(const Dataset::Facts& training, const Pipeline& pipeline,
                             pb::Preprocessing& learned) {
  ASSIGN_OR_RETURN(
      const std::vector<double> places,
      PlacesAmong(training.classes, pipeline.classes, pipeline.key, pipeline.classes_listed));
  for (int i = 0; i < std::ssize(pipeline.classes); ++i) {
    learned.add_mask_values(i);
    learned.add_mask_colours(-1);
  }
  for (size_t i = 0; i < training.mask_values.size(); ++i) {
    learned.set_mask_values(static_cast<int>(places[i]), training.mask_values[i]);
    learned.set_mask_colours(static_cast<int>(places[i]), training.mask_colours[i]);
  }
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

absl::Status ForEachSample(const Source& source, absl::FunctionRef<bool(const Tensor&)> see) {
  Tensor sample(source.facts().sample), label(source.facts().label);
  for (int64_t i = 0; i < source.size(); ++i) {
    const absl::Status read = source.Read(i, i, sample.data(), label.data());
    if (!source.facts().skips || !absl::IsInvalidArgument(read)) RETURN_IF_ERROR(read);
    if (read.ok() && !see(sample)) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<pb::Preprocessing> LearnPreprocessing(const DatasetPtr& training,
                                                     Pipeline pipeline) {
  pipeline.data.clear_augment();
  pipeline.budget = nullptr;
  pb::Preprocessing learned = training->facts().table;
  learned.set_pixels(training->facts().pixels());
  if (HasWideImages(training)) learned.set_wide_pixels(true);
  const Shape& target = training->facts().target;
  learned.mutable_target_shape()->Add(target.begin(), target.end());
  pipeline.preprocessing = learned;
  const pb::Normalize& stated = pipeline.data.normalize();
  RETURN_IF_ERROR(TakeStatedScale(stated, learned));
  RETURN_IF_ERROR(LearnInputs(training, pipeline, Standardizes(stated), learned));
  if (pipeline.per_pixel) RETURN_IF_ERROR(LearnMaskValues(training->facts(), pipeline, learned));
  if (pipeline.boxes) RETURN_IF_ERROR(LearnCategoryIds(training->facts(), pipeline, learned));
  if (!pipeline.labelled || !pipeline.classes.empty()) return learned;
  if (!target.empty()) LearnTargets(*training, learned);
  if (target.empty()) RETURN_IF_ERROR(LearnLabels(*training, pipeline.key, learned));
  return learned;
}

absl::StatusOr<double> DeviationOfInputs(const DatasetPtr& training, Pipeline pipeline) {
  constexpr int64_t kEnoughSamples = 1000;
  pipeline.data.clear_augment();
  pipeline.data.set_on_error(pb::Data::SKIP);  // Training reports the broken ones.
  pipeline.budget = nullptr;
  const auto& divisors = pipeline.preprocessing.std();
  std::vector<Moments> channels(
      pipeline.preprocessing.pixels() && pipeline.input.size() == 1 ? 1 : pipeline.input.back());
  ASSIGN_OR_RETURN(const SourcePtr source, NewSource(Limited(training, kEnoughSamples), pipeline));
  RETURN_IF_ERROR(ForEachSample(*source, [&](const Tensor& sample) {
    for (int at = 0; at < sample.type().elements(); ++at) {
      channels[at % channels.size()].Add(
          sample.type().dtype != DType::kUint8
              ? sample.values<float>()[at]
              : sample.values<uint8_t>()[at] / 255.0 /
                    (divisors.empty() ? 1 : divisors[at % divisors.size()]));
    }
    return true;
  }));
  double variance = 0;
  for (const Moments& channel : channels)
    variance += channel.variance() / static_cast<double>(channels.size());
  return variance > 1e-60 ? std::sqrt(variance) : 1;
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
    auto place = std::ranges::find(classes, entry.key());
    if (place == classes.end()) place = std::ranges::find(classes, ClassKey(entry.key()), ClassKey);
    if (place == classes.end())
      return BadInput("train.class_weights names '%s', which is no class. The classes are %s.",
                      entry.key(), Listed(classes));
    weights[place - classes.begin()] = entry.value();
  }
  return weights;
}

}  // namespace octavo
