// Samples along the first axis of a NumPy array, or of one for each of the model's inputs.
#include <algorithm>
#include <cfloat>
#include <span>

#include "base/hash.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/sources/npy_file.h"
#include "data/sources/npy_labels.h"
#include "data/sources/npz.h"
#include "data/time_order.h"

namespace octavo {
namespace {

struct NpySamples {
  int64_t size() const {
    int64_t values = 0;
    for (const NpyFile& array : arrays) values += Elements(array.shape());
    return values / type.elements();
  }

  int64_t file_bytes() const {
    int64_t bytes = 0;
    for (const NpyFile& array : arrays) bytes += std::ssize(array.file().bytes());
    return bytes;
  }

  // Returns the sample's identity.
  absl::StatusOr<uint64_t> Read(int64_t index, char* out) const {
    const int64_t count = type.elements();
    if (type.dtype == DType::kUint8) {
      arrays[0].Read(index * count, count, reinterpret_cast<uint8_t*>(out));
      return Hash({out, static_cast<size_t>(count)});
    }
    const std::span values(reinterpret_cast<double*>(out), count);
    for (double* next = values.data(); const NpyFile& array : arrays) {
      const int64_t own = Elements(array.shape()) / size();
      array.Read(index * own, own, std::exchange(next, next + own));
    }
    if (std::ranges::all_of(values, [](double value) { return std::abs(value) <= FLT_MAX; }))
      return RoundAndHash(values, version);
    return BadInput("%s: sample %d (from 0) holds NaN or infinity. Replace those values.", path,
                    index);
  }

  std::string path;
  std::vector<NpyFile> arrays;  // Their samples lie side by side.
  TensorType type;
  DataVersion version;
};

class NpyDataset final : public IndexedDataset {
 public:
  NpyDataset(NpySamples samples, NpyTargets targets, IndexPtr index)
      : IndexedDataset({.array = samples.type, .target = targets.shape()}, std::move(index)),
        samples_(std::move(samples)),
        targets_(std::move(targets)) {}

  void ReadTarget(int64_t i, std::span<double> values) const override { targets_.Read(i, values); }
  absl::Status Read(int64_t i, char* values) const override {
    ASSIGN_OR_RETURN(const uint64_t identity, samples_.Read(i, values));
    return CheckIdentity(i, identity);
  }
  Path File(int64_t /*index*/) const override { return samples_.path; }

 private:
  NpySamples samples_;
  NpyTargets targets_;
};

absl::StatusOr<NpySamples> OpenSeveralInputs(const Path& archive, const DataContext& context) {
  ASSIGN_OR_RETURN(const std::vector<Path> held, ArraysIn(archive));
  NpySamples samples = {archive, {}, {DType::kFloat64, context.input}, context.version};
  for (const ModelInput& input : context.inputs) {
    const Path path = archive / input.name;
    if (std::ranges::count(held, path) == 0)
      return BadInput(
          "%s has no array called '%s', which is an input of the model. It has %s. Save it with "
          "numpy.savez(file, %s=...).",
          archive.string(), Shown(input.name), Listed({held.begin(), held.end()}),
          Shown(input.name));
    ASSIGN_OR_RETURN(NpyFile array, NpyFile::Open(path));
    const Shape shape = array.shape();
    const Shape& first = samples.arrays.empty() ? shape : samples.arrays[0].shape();
    const Shape wanted = Batched(first.empty() ? 1 : first[0], input.sample);
    if (array.is_text() || shape.empty() || shape[0] != wanted[0] ||
        FitToInput({DType::kFloat64, SampleShape(shape)}, input.sample) != input.sample)
      return BadInput(
          "%s has the shape %s, and must hold numbers in the shape %s. Put samples along the first "
          "axis, and channels along the last.",
          path.string(), ToString(shape), ToString(wanted));
    samples.arrays.push_back(std::move(array));
  }
  return samples;
}

// Without labels, the array may also be one sample.
absl::StatusOr<NpySamples> OpenSamples(const Path& given, const DataContext& context, bool labelled,
                                       std::optional<DType> read_as) {
  if (context.inputs.size() > 1 && IsNpz(given)) return OpenSeveralInputs(given, context);
  const Shape& input = context.input;
  ASSIGN_OR_RETURN(const std::string path, ChooseArray(given, /*labels=*/false));
  ASSIGN_OR_RETURN(NpyFile array, NpyFile::Open(path));
  if (array.is_text())
    return BadInput("%s holds text, not samples. Save numbers, or name it as the labels.", path);
  // To a model that was not trained on pixels, bytes are values like any others.
  const bool pixels = array.dtype() == "uint8" && !TakesRawValues(context.inputs) &&
                      (context.known.pixels() || !context.known.has_pixels());
  const DType dtype = read_as.value_or(pixels ? DType::kUint8 : DType::kFloat64);
  const Shape shape = array.shape();
  std::optional<Shape> sample;
  if (!shape.empty()) sample = FitToInput({dtype, SampleShape(shape)}, input);
  if (sample != input && !labelled && shape.size() <= 3) {
    const std::optional<Shape> alone = FitToInput({dtype, shape}, input);
    if (alone) sample = alone;
  }
  if (!sample && context.inputs.size() > 1) {
    return BadInput(
        "%s is one array, but the model has %d inputs. Name an .npz file with an array for each, "
        "under its name.",
        path, context.inputs.size());
  }
  if (!sample) {
    return BadInput(
        "%s has the shape %s, but the model takes samples of %s. Put samples along the first axis, "
        "and channels along the last.",
        path, ToString(shape), ToString(input));
  }
  NpySamples samples = {path, {}, {dtype, *sample}, context.version};
  samples.arrays.push_back(std::move(array));
  return samples;
}

absl::StatusOr<pb::Index> ScanNpy(const NpySamples& samples, const std::string& labels,
                                  const DataContext& context) {
  constexpr int64_t kResidentBytes = 16 << 20;
  pb::Index index;
  if (samples.size() > Dataset::kMostSamples)
    return BadInput("%s is past the limit of %s. Split it.", samples.path,
                    Counted(Dataset::kMostSamples, "sample"));
  if (!labels.empty() && context.labelled)
    RETURN_IF_ERROR(ScanLabels(labels, samples.size(), context, index));
  while (index.labels_size() < samples.size()) index.add_labels(NAN);
  Tensor sample(samples.type);
  TimeOrderTest time_order(context.regression || index.target_arrays());
  for (int64_t i = 0; i < samples.size(); ++i) {
    const absl::StatusOr<uint64_t> identity = samples.Read(i, sample.data());
    if (!context.skip) RETURN_IF_ERROR(identity.status());
    index.add_identities(identity.ok() ? *identity
                                       : RoundAndHash(sample.values<double>(), context.version));
    if (context.holdout && identity.ok() && time_order.WantsMore()) {
      const std::span<const uint8_t> pixels = sample.values<uint8_t>();
      const double label = index.labels(static_cast<int>(i));
      if (sample.type().dtype == DType::kUint8) {
        time_order.Add(label, std::vector<double>(pixels.begin(), pixels.end()));
      } else {
        time_order.Add(label, sample.values<double>());
      }
    }
    index.set_fingerprint(Hash(absl::StrCat(*index.identities().rbegin()), index.fingerprint()));
    if (i % CeilDivide(kResidentBytes, samples.type.bytes()) == 0)
      samples.arrays[0].file().Release();
  }
  index.set_in_time_order(time_order.Passes());
  return index;
}

absl::StatusOr<DatasetPtr> OpenArrays(const pb::Source::Npy& spec, const DataContext& context,
                                      std::optional<DType> read_as) {
  absl::StatusOr<NpySamples> samples =
      OpenSamples(spec.inputs(), context, spec.has_labels(), read_as);
  RETURN_IF_ERROR(context.Blame("npy", samples.status()));
  const absl::StatusOr<IndexPtr> index = context.Index(spec.inputs(), samples->file_bytes(), [&] {
    return ScanNpy(*samples, spec.labels(), context);
  });
  RETURN_IF_ERROR(context.Blame("npy", index.status()));
  absl::StatusOr<NpyTargets> targets =
      (*index)->target_arrays() ? NpyTargets::Open(spec.labels(), context) : NpyTargets();
  RETURN_IF_ERROR(context.Blame("npy", targets.status()));
  return std::make_shared<NpyDataset>(*std::move(samples), *std::move(targets), *index);
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenNpy(const pb::Source::Npy& spec, const DataContext& context) {
  return OpenArrays(spec, context, std::nullopt);
}

absl::StatusOr<DatasetPtr> OpenNpyAs(const Path& path, DType dtype, const DataContext& context) {
  pb::Source::Npy spec;
  spec.set_inputs(path);
  return OpenArrays(spec, context, dtype);
}

}  // namespace octavo
