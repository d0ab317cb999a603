// Samples along the first axis of one NumPy file, and their labels in another.
#include <algorithm>
#include <cfloat>
#include <span>

#include "base/hash.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/labels/classes.h"
#include "data/sources/npy_file.h"
#include "data/sources/npz.h"
#include "data/time_order.h"

namespace octavo {
namespace {

struct NpySamples {
  int64_t size() const { return Elements(array.shape()) / type.elements(); }

  // Returns the sample's identity.
  absl::StatusOr<uint64_t> Read(int64_t index, char* out) const {
    const int64_t count = type.elements();
    if (type.dtype == DType::kUint8) {
      array.Read(index * count, count, reinterpret_cast<uint8_t*>(out));
      return Hash({out, static_cast<size_t>(count)});
    }
    const std::span values(reinterpret_cast<double*>(out), count);
    array.Read(index * count, count, values.data());
    if (std::ranges::all_of(values, [](double value) { return std::abs(value) <= FLT_MAX; }))
      return RoundAndHash(values, version);
    return BadInput("%s: sample %d (from 0) holds NaN or infinity. Replace those values.", path,
                    index);
  }

  std::string path;
  NpyFile array;
  TensorType type;
  DataVersion version;
};

class NpyDataset final : public IndexedDataset {
 public:
  NpyDataset(NpySamples samples, IndexPtr index)
      : IndexedDataset({.array = samples.type}, std::move(index)), samples_(std::move(samples)) {}
  absl::Status Read(int64_t i, char* values) const override {
    ASSIGN_OR_RETURN(const uint64_t identity, samples_.Read(i, values));
    return CheckIdentity(i, identity);
  }
  Path File(int64_t /*index*/) const override { return samples_.path; }

 private:
  NpySamples samples_;
};

// Without labels, the array may also be one sample.
absl::StatusOr<NpySamples> OpenSamples(const Path& given, const DataContext& context, bool labelled,
                                       std::optional<DType> read_as) {
  const Shape& input = context.input;
  ASSIGN_OR_RETURN(const std::string path, ChooseArray(given, /*labels=*/false));
  ASSIGN_OR_RETURN(NpyFile array, NpyFile::Open(path));
  if (array.is_text())
    return BadInput("%s holds text, not samples. Save numbers, or name it as the labels.", path);
  // To a model that was not trained on pixels, bytes are values like any others.
  const bool pixels =
      array.dtype() == "uint8" && (context.known.pixels() || !context.known.has_pixels());
  const DType dtype = read_as.value_or(pixels ? DType::kUint8 : DType::kFloat64);
  const Shape shape = array.shape();
  std::optional<Shape> sample;
  if (!shape.empty()) sample = FitToInput({dtype, SampleShape(shape)}, input);
  if (sample != input && !labelled && shape.size() <= 3) {
    const std::optional<Shape> alone = FitToInput({dtype, shape}, input);
    if (alone) sample = alone;
  }
  if (!sample) {
    return BadInput(
        "%s has the shape %s, but the model takes samples of %s. Put samples along the first axis, "
        "and channels along the last.",
        path, ToString(shape), ToString(input));
  }
  NpySamples samples = {path, std::move(array), {dtype, *sample}, context.version};
  if (samples.size() <= Dataset::kMostSamples) return samples;
  return BadInput("%s is past the limit of %s. Split it.", path,
                  Counted(Dataset::kMostSamples, "sample"));
}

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

absl::Status ScanLabels(const Path& given, int64_t count, const DataContext& context,
                        pb::Index& index) {
  ASSIGN_OR_RETURN(const std::string path, ChooseArray(given, /*labels=*/true));
  ASSIGN_OR_RETURN(const NpyFile labels, NpyFile::Open(path));
  const int64_t width = Elements(labels.shape()) / count;
  if (labels.shape().empty() || labels.shape()[0] != count ||
      (width > 1 && (labels.is_text() || context.regression))) {
    return BadInput(
        "%s has the shape %s, but must hold one label for each of %s. Name two files of the same "
        "set.",
        path, ToString(labels.shape()), Counted(count, "sample"));
  }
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
                      width > 1 ? "not one 1 among zeros. Give each sample one class."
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

absl::StatusOr<pb::Index> ScanNpy(const NpySamples& samples, const std::string& labels,
                                  const DataContext& context) {
  constexpr int64_t kResidentBytes = 16 << 20;
  pb::Index index;
  if (!labels.empty()) RETURN_IF_ERROR(ScanLabels(labels, samples.size(), context, index));
  while (index.labels_size() < samples.size()) index.add_labels(NAN);
  Tensor sample(samples.type);
  TimeOrderTest time_order(context.regression);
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
    if (i % CeilDivide(kResidentBytes, samples.type.bytes()) == 0) samples.array.file().Release();
  }
  index.set_in_time_order(time_order.Passes());
  return index;
}

absl::StatusOr<DatasetPtr> OpenArrays(const pb::Source::Npy& spec, const DataContext& context,
                                      std::optional<DType> read_as) {
  absl::StatusOr<NpySamples> samples =
      OpenSamples(spec.inputs(), context, spec.has_labels(), read_as);
  RETURN_IF_ERROR(context.Blame("npy", samples.status()));
  const absl::StatusOr<IndexPtr> index =
      context.Index(spec.inputs(), std::ssize(samples->array.file().bytes()),
                    [&] { return ScanNpy(*samples, spec.labels(), context); });
  RETURN_IF_ERROR(context.Blame("npy", index.status()));
  return std::make_shared<NpyDataset>(*std::move(samples), *index);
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
