#include "data/pipeline.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "data/images/colour.h"
#include "data/images/framing.h"
#include "data/images/image_file.h"
#include "data/images/mosaic.h"
#include "data/images/resample.h"
#include "data/labels/labeller.h"

namespace octavo {
namespace {

// Adds the labels to a kind of sample.
class LabelledSource : public Source {
 public:
  LabelledSource(Facts facts, DatasetPtr dataset, std::unique_ptr<Labeller> labeller)
      : Source(std::move(facts)), dataset_(std::move(dataset)), labeller_(std::move(labeller)) {}

  absl::Status Read(int64_t index, int64_t position, char* sample, char* label) const final {
    ASSIGN_OR_RETURN(const View view, ReadSample(index, position, sample));
    return labeller_->Write(index, view, label);
  }
  std::string Where(int64_t index) const final { return dataset_->Where(index); }

 protected:
  const Dataset& dataset() const { return *dataset_; }

 private:
  // Returns where the sample lies in its image, if it was framed.
  virtual absl::StatusOr<View> ReadSample(int64_t index, int64_t position, char* sample) const = 0;

  DatasetPtr dataset_;
  std::unique_ptr<Labeller> labeller_;
};

// Fills and standardizes values in double precision, since a reading may have a large offset.
class Standardizer {
 public:
  explicit Standardizer(const Pipeline& pipeline)
      : rounds_each_step_(pipeline.version == DataVersion::kFirst),
        fill_(Numbers(pipeline.preprocessing.column_means(), NAN)),
        mean_(Numbers(pipeline.preprocessing.mean(), 0)),
        std_(Numbers(pipeline.preprocessing.std(), 1)) {}

  void Write(std::span<const double> values, float* out) const {
    for (size_t i = 0, at_mean = 0, at_std = 0; i < values.size(); ++i) {
      const double value = std::isnan(values[i]) ? fill_[i % fill_.size()] : values[i];
      out[i] = static_cast<float>(Rounded(value - mean_[at_mean]) / std_[at_std]);
      if (++at_mean == mean_.size()) at_mean = 0;
      if (++at_std == std_.size()) at_std = 0;
    }
  }

 private:
  double Rounded(double value) const {
    return rounds_each_step_ ? static_cast<float>(value) : value;
  }

  std::vector<double> Numbers(const google::protobuf::RepeatedField<double>& given,
                              double otherwise) const {
    std::vector<double> numbers(std::max(given.size(), 1), otherwise);
    for (int i = 0; i < given.size(); ++i) numbers[i] = Rounded(given[i]);
    return numbers;
  }

  bool rounds_each_step_;
  std::vector<double> fill_, mean_, std_;  // Each repeats along a sample.
};

// Arrays that have the model's shape.
class ArraySource final : public LabelledSource {
 public:
  ArraySource(Facts facts, const DatasetPtr& dataset, const Pipeline& pipeline,
              std::unique_ptr<Labeller> labeller)
      : LabelledSource(std::move(facts), dataset, std::move(labeller)),
        standardizer_(pipeline),
        inputs_(pipeline.inputs),
        cache_(size(), dataset->facts().parsed ? pipeline.budget : nullptr) {}

 private:
  absl::StatusOr<View> ReadSample(int64_t index, int64_t /*position*/,
                                  char* sample) const override {
    if (const std::string* kept = cache_.Find(index)) {
      kept->copy(sample, kept->size());
      return View();
    }
    thread_local std::vector<double> values;
    values.resize(dataset().facts().pixels() ? 0 : facts().sample.elements());
    RETURN_IF_ERROR(
        dataset().Read(index, values.empty() ? sample : reinterpret_cast<char*>(values.data())));
    RETURN_IF_ERROR(CheckIndices(index, values));
    standardizer_.Write(values, reinterpret_cast<float*>(sample));
    const int64_t bytes = facts().sample.bytes();
    if (cache_.Reserve(bytes)) cache_.Keep(index, std::string(sample, bytes));
    return View();
  }

  absl::Status CheckIndices(int64_t index, std::span<const double> values) const {
    for (size_t i = 0; i < inputs_.size() && !values.empty(); ++i) {
      const ModelInput& input = inputs_[i];
      for (const double value : values.first(input.entries > 0 ? Elements(input.sample) : 0)) {
        if (value >= 0 && value < static_cast<double>(input.entries) && value == std::trunc(value))
          continue;
        return BadInput(
            "%s has %.9g in '%s', which takes whole numbers from 0 to %d. Encode it as in the "
            "model's training.",
            Where(index), value, Shown(input.name), input.entries - 1);
      }
      values = values.subspan(Elements(input.sample));
    }
    return absl::OkStatus();
  }

  Standardizer standardizer_;
  std::vector<ModelInput> inputs_;
  Cache<std::string> cache_;
};

// Image files for a model that keeps 16 bits. They are normalized here, and not in the step.
class WideImageSource final : public LabelledSource {
 public:
  WideImageSource(Facts facts, const DatasetPtr& dataset, const Pipeline& pipeline,
                  std::unique_ptr<Labeller> labeller, Framing framing)
      : LabelledSource(std::move(facts), dataset, std::move(labeller)),
        framing_(std::move(framing)),
        random_(pipeline.seed, RandomUse::kAugment),
        channels_(static_cast<int>(pipeline.input[2])),
        standardizer_(pipeline),
        cache_(size(), pipeline.budget) {}

 private:
  absl::StatusOr<View> ReadSample(int64_t index, int64_t position, char* sample) const override {
    WidePicture fresh;
    const WidePicture* picture = cache_.Find(index);
    if (picture == nullptr) {
      RETURN_IF_ERROR(dataset().CheckFile(index));
      ASSIGN_OR_RETURN(fresh, ReadWidePicture(dataset().PlaceOfImage(index), channels_));
      picture = cache_.Reserve(Floats(std::ssize(fresh.values)).bytes())
                    ? &cache_.Keep(index, std::move(fresh))
                    : &fresh;
    }
    const Random random = random_.Fork(position);
    const View view = framing_.Choose(picture->size, random);
    auto* levels = reinterpret_cast<float*>(sample);
    Resample(*picture, view, levels);
    framing_.Recolour(random, view.size(), channels_, levels);
    std::vector<double> shares(levels, levels + facts().sample.elements());
    for (double& share : shares) share /= UINT8_MAX;
    standardizer_.Write(shares, levels);
    return view;
  }

  Framing framing_;
  Random random_;
  int channels_;
  Standardizer standardizer_;
  Cache<WidePicture> cache_;
};

// Image files, and arrays of pixels that need framing. The bytes of a sample do not depend on what
// is in the cache, which differs from rank to rank.
class FramedSource final : public LabelledSource {
 public:
  FramedSource(Facts facts, const DatasetPtr& dataset, const Pipeline& pipeline,
               std::unique_ptr<Labeller> labeller, Framing framing)
      : LabelledSource(std::move(facts), dataset, std::move(labeller)),
        framing_(std::move(framing)),
        random_(pipeline.seed, RandomUse::kAugment),
        channels_(static_cast<int>(pipeline.input[2])),
        cache_(size(), dataset->facts().array ? nullptr : pipeline.budget) {}

 private:
  // An image at any scale; or its sample, if that is always the same.
  struct Decoded {
    Size image;
    Picture picture;
  };

  absl::StatusOr<View> ReadSample(int64_t index, int64_t position, char* sample) const override {
    const Random random = random_.Fork(position);
    auto* pixels = reinterpret_cast<uint8_t*>(sample);
    const Decoded* decoded = cache_.Find(index);
    if (decoded != nullptr && !framing_.augments()) {
      std::memcpy(pixels, decoded->picture.data(), decoded->picture.bytes());
      return framing_.Choose(decoded->image, random);
    }
    if (decoded == nullptr) {
      ASSIGN_OR_RETURN(decoded,
                       dataset().facts().array ? FromArray(index) : FromFile(index, random));
    }
    const View view = framing_.Choose(decoded->image, random);
    Resample(decoded->picture, view, pixels);
    framing_.Recolour(random, view.size(), channels_, pixels);
    if (!framing_.augments() && cache_.Reserve(facts().sample.bytes()))
      cache_.Keep(index, Copy(decoded->image, view.size(), pixels));
    return view;
  }

  Decoded Copy(Size image, Size size, const uint8_t* pixels) const {
    Decoded copy = {image};
    copy.picture.Reset(size, channels_);
    std::memcpy(copy.picture.data(), pixels, copy.picture.bytes());
    return copy;
  }

  // These give memory that is the thread's or the cache's.
  absl::StatusOr<const Decoded*> FromArray(int64_t index) const {
    thread_local Decoded decoded;
    const Shape& shape = dataset().facts().array->shape;
    decoded.image = SizeOfImage(shape);
    decoded.picture.Reset(decoded.image, static_cast<int>(shape[2]));
    RETURN_IF_ERROR(dataset().Read(index, reinterpret_cast<char*>(decoded.picture.data())));
    ConvertChannels(decoded.picture, channels_);
    return &decoded;
  }

  absl::StatusOr<const Decoded*> FromFile(int64_t index, Random random) const {
    thread_local Decoded decoded;
    thread_local std::string buffer;
    RETURN_IF_ERROR(dataset().CheckFile(index));
    ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open(dataset().PlaceOfImage(index), buffer));
    decoded.image = file.size();
    const Size reduced = file.Reduce(framing_.Spare(file.size()));
    const int64_t bytes = reduced.pixels() * channels_;
    const bool keeps = framing_.augments() && cache_.HasRoom(bytes);
    // Whether a sample is skipped must not depend on the part that is drawn, nor on the cache.
    const bool whole = keeps || facts().skips;
    RETURN_IF_ERROR(file.Decode(
        whole ? AllOf(reduced) : Footprint(framing_.Choose(file.size(), random), reduced),
        decoded.picture));
    ConvertChannels(decoded.picture, channels_);
    return keeps && cache_.Reserve(bytes)
               ? &cache_.Keep(index, Copy(decoded.image, reduced, decoded.picture.data()))
               : &decoded;
  }

  Framing framing_;
  Random random_;
  int channels_;
  Cache<Decoded> cache_;
};

absl::Status CheckFramable(const Dataset::Facts& stored, const Pipeline& pipeline) {
  const std::string data = pipeline.key.empty() ? "The input" : pipeline.key;
  if (!stored.pixels() || (stored.array && stored.array->shape.size() != 3)) {
    return BadInput(
        "data.%s is for images of bytes, which %s does not hold. Remove it, or save the images as "
        "uint8 and give model.input as [height, width, channels].",
        pipeline.data.has_resize()  ? "resize"
        : pipeline.data.letterbox() ? "letterbox"
                                    : "augment",
        data);
  }
  if (stored.array || (pipeline.input.size() == 3 && pipeline.input[2] <= 4))
    return absl::OkStatus();
  return BadInput(
      "%s holds images, but model.input is %s. For images it is [height, width, channels], with 1 "
      "channel for grey, 3 for RGB or 4 for RGBA.",
      data, ToString(pipeline.input));
}

}  // namespace

absl::StatusOr<SourcePtr> NewSource(const DatasetPtr& dataset, const Pipeline& pipeline) {
  const Dataset::Facts& stored = dataset->facts();
  if (stored.pixels() && TakesRawValues(pipeline.inputs))
    return BadInput(
        "%s holds images, but the model takes indices or several inputs. Give it arrays in an .npz "
        "file.",
        pipeline.key.empty() ? "The input" : pipeline.key);
  const bool is_wide = pipeline.preprocessing.wide_pixels() && !stored.array;
  Source::Facts facts = {
      .size = stored.size,
      .sample = {stored.pixels() && !is_wide ? DType::kUint8 : DType::kFloat32, pipeline.input},
      .fingerprint = stored.fingerprint,
      .skips = pipeline.data.on_error() == pb::Data::SKIP || stored.has_empty_rows};
  if (stored.parsed || !stored.array) facts.cache_bytes = stored.size * facts.sample.bytes();
  std::optional<Framing> framing;
  if (!stored.array || stored.array->shape != pipeline.input || pipeline.data.has_resize() ||
      pipeline.data.letterbox() || !pipeline.data.augment().empty()) {
    RETURN_IF_ERROR(CheckFramable(stored, pipeline));
    if (stored.target.size() > 1 && pipeline.labelled)
      return BadInput(
          "%s has an image for each label, which would not move with its sample. Remove "
          "data.resize and data.augment, and save the samples in the size of model.input.",
          pipeline.key);
    framing = Framing(SizeOfImage(pipeline.input), pipeline.data);
    // Augmented images are kept whole, at up to four times the side of a sample.
    if (framing->augments()) facts.cache_bytes *= 16;
    facts.sample.shape = {framing->size().height, framing->size().width, pipeline.input[2]};
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Labeller> labeller,
                   Labeller::Create(dataset, pipeline, facts.sample.shape));
  facts.label = labeller->type();
  if (!framing)
    return std::make_shared<ArraySource>(std::move(facts), dataset, pipeline, std::move(labeller));
  SourcePtr framed;
  if (is_wide) {
    framed = std::make_shared<WideImageSource>(std::move(facts), dataset, pipeline,
                                               std::move(labeller), *std::move(framing));
  } else {
    framed = std::make_shared<FramedSource>(std::move(facts), dataset, pipeline,
                                            std::move(labeller), *std::move(framing));
  }
  for (const pb::Augment& step : pipeline.data.augment()) {
    if (!step.has_mosaic() || !pipeline.boxes || !pipeline.labelled) continue;
    if (pipeline.object_masks)
      return BadInput("data.augment has mosaic, which masks do not follow. Remove it.");
    return NewMosaics(framed, step.mosaic().probability(), pipeline.seed);
  }
  return framed;
}

}  // namespace octavo
