#include "data/input_checks.h"

#include <algorithm>

#include "data/images/image_file.h"
#include "data/moments.h"
#include "data/statistics.h"
#include "data/subset.h"
#include "data/tables/columns.h"

namespace octavo {
namespace {

absl::Status CheckPixelScale(const pb::Preprocessing& scale) {
  constexpr double kLargestDeviation = 10;
  const auto any_above = [](const auto& numbers, double limit) {
    return std::ranges::any_of(numbers, [&](double number) { return number > limit; });
  };
  if (!scale.pixels() ||
      (!any_above(scale.mean(), 1) && !any_above(scale.std(), kLargestDeviation)))
    return absl::OkStatus();
  return BadInput(
      "data.normalize has numbers for pixels of 0 to %1$d, but it applies after pixels are divided "
      "by that. Divide its mean and its std by %1$d; a std that is left out counts as 1.",
      scale.wide_pixels() ? UINT16_MAX : UINT8_MAX);
}

absl::Status CheckResize(const DatasetPtr& training, const Pipeline& pipeline) {
  constexpr int64_t kEnoughImages = 64;
  if (!pipeline.data.has_resize() || pipeline.input.size() != 3) return absl::OkStatus();
  const Size input = SizeOfImage(pipeline.input);
  const int64_t resize = pipeline.data.resize();
  const DatasetPtr some = Limited(training, kEnoughImages);
  std::string buffer;
  for (int64_t i = 0; i < some->size(); ++i) {
    Size image = some->facts().array ? SizeOfImage(some->facts().array->shape) : Size();
    if (image == Size()) {
      const absl::StatusOr<ImageFile> file = ImageFile::Open(some->PlaceOfImage(i), buffer);
      if (!file.ok()) continue;
      image = file->size();
    }
    const int64_t shorter = std::min(image.width, image.height);
    if (image.width * resize / shorter >= input.width &&
        image.height * resize / shorter >= input.height)
      continue;
    return BadInput(
        "data.resize is %d, which leaves %s smaller than model.input of %s, with black around it. "
        "Set it to %d or more, or remove it to stretch the images.",
        resize, some->Where(i), ToString(pipeline.input), std::max(input.width, input.height));
  }
  return absl::OkStatus();
}

absl::StatusOr<SourcePtr> PlainSamples(const DatasetPtr& training, Pipeline pipeline) {
  constexpr int64_t kEnoughSamples = 10'000;
  pipeline.data.clear_augment();
  pipeline.data.set_on_error(pb::Data::SKIP);  // Training reports the broken ones.
  pipeline.budget = nullptr;
  return NewSource(Limited(training, kEnoughSamples), pipeline);
}

}  // namespace

absl::Status CheckInputs(const DatasetPtr& training, Pipeline pipeline) {
  const bool pixels = pipeline.preprocessing.pixels();
  RETURN_IF_ERROR(CheckPixelScale(pipeline.preprocessing));
  RETURN_IF_ERROR(CheckResize(training, pipeline));
  ASSIGN_OR_RETURN(const SourcePtr source, PlainSamples(training, std::move(pipeline)));
  Tensor first;
  int64_t count = 0;
  bool alike = true;
  RETURN_IF_ERROR(ForEachSample(*source, [&](const Tensor& sample) {
    if (count++ == 0) first = sample;
    return alike = sample == first;
  }));
  if (!alike || count < 2) return absl::OkStatus();
  return BadInput("data.train gives the model the same input for every sample. %s",
                  pixels ? "Check the files. If they differ only in transparency, give model.input "
                           "4 channels, and if only near their edges, remove data.resize."
                         : "Check the features. If they differ by little beside a large offset, "
                           "data.normalize must take that off.");
}

absl::Status CheckSameScale(const DatasetPtr& samples, Pipeline pipeline, const std::string& name) {
  constexpr int64_t kEnoughImages = 16;
  constexpr float kFarDeviations = 20;
  if (samples->facts().pixels() || pipeline.input.size() != 3 ||
      pipeline.preprocessing.std().empty() || !Standardizes(pipeline.data.normalize()))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const SourcePtr source,
                   PlainSamples(Limited(samples, kEnoughImages), std::move(pipeline)));
  int64_t far = 0, all = 0;
  RETURN_IF_ERROR(ForEachSample(*source, [&](const Tensor& sample) {
    far += std::ranges::count_if(sample.values<float>(),
                                 [](float value) { return std::abs(value) > kFarDeviations; });
    all += sample.type().elements();
    return true;
  }));
  if (10 * far <= all) return absl::OkStatus();
  return BadInput(
      "%s is on another scale than the training data: many of its values lie over %g deviations "
      "from that mean. Scale it as the training data was, such as from 0 to 1.",
      name, kFarDeviations);
}

absl::StatusOr<std::string> FindFlattenedFeature(const DatasetPtr& training, Pipeline pipeline) {
  constexpr int64_t kEnoughValues = 10'000'000;
  if (training->facts().pixels() || pipeline.input.size() > 2 || TakesRawValues(pipeline.inputs))
    return "";
  const std::vector<std::string> names = FeatureNames(pipeline.preprocessing);
  std::vector<std::vector<float>> features(names.empty() ? pipeline.input.back() : names.size());
  const int64_t samples = CeilDivide(kEnoughValues, Elements(pipeline.input));
  ASSIGN_OR_RETURN(const SourcePtr source,
                   PlainSamples(Limited(training, samples), std::move(pipeline)));
  Moments all;
  all.Add(0);  // An int8 range always holds it.
  RETURN_IF_ERROR(ForEachSample(*source, [&](const Tensor& sample) {
    for (size_t i = 0; const float value : sample.values<float>()) {
      features[i++ % features.size()].push_back(value);
      all.Add(value);
    }
    return true;
  }));
  const double step = (all.greatest() - all.least()) / UINT8_MAX;
  for (size_t i = 0; i < features.size() && !features[i].empty(); ++i) {
    std::ranges::sort(features[i]);
    const size_t tail = features[i].size() / 20;
    const double span = features[i][features[i].size() - 1 - tail] - features[i][tail];
    if (span > 0 && span < 4 * step) return names.empty() ? absl::StrCat("feature ", i) : names[i];
  }
  return "";
}

}  // namespace octavo
