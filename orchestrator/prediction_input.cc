#include "orchestrator/prediction_input.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "data/images/image_file.h"
#include "data/moments.h"
#include "data/sources/listing.h"
#include "data/sources/npy_file.h"
#include "data/sources/npz.h"
#include "data/sources/shard_list.h"
#include "orchestrator/datasets.h"

namespace octavo {
namespace {

// One of the numbers that repeat along a sample.
double NumberFor(const google::protobuf::RepeatedField<double>& numbers, int64_t element,
                 double otherwise) {
  return numbers.empty() ? otherwise : numbers[static_cast<int>(element % numbers.size())];
}

// Compares how likely the array's first values are as standard normal ones, and as ones with the
// training data's means and deviations.
bool LooksNormalized(const NpyFile& array, const pb::Preprocessing& scale) {
  constexpr int64_t kEnoughValues = 1'000'000;
  constexpr double kEvidence = 10, kWidestNormal = 25;
  const int64_t count = std::min(Elements(array.shape()), kEnoughValues);
  double log_ratio = 0, mean_square = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = array.Number(i), deviation = NumberFor(scale.std(), i, 1);
    const double standardized = (value - NumberFor(scale.mean(), i, 0)) / deviation;
    log_ratio += (standardized * standardized - value * value) / 2 + std::log(deviation);
    mean_square += value * value / static_cast<double>(count);
  }
  // The samples of one class may lie anywhere, so it takes more unless the spread is just right.
  const double needed_per_value = std::abs(mean_square - 1) < 0.25 ? 0.15 : 1;
  return mean_square < kWidestNormal &&
         log_ratio > std::max(kEvidence, needed_per_value * static_cast<double>(count));
}

// Returns the type to read an array as that is not of bytes, for a model of pixels. It is read as
// values if `scale` is then set to suit them.
absl::StatusOr<DType> SettlePixelScale(const NpyFile& array, const Path& path,
                                       pb::Preprocessing& scale) {
  Moments values;
  bool whole = true;
  for (int64_t i = 0, count = Elements(array.shape()); i < count; ++i) {
    values.Add(array.Number(i));
    whole &= array.Number(i) == std::trunc(array.Number(i));
  }
  const bool is_float = array.dtype().starts_with("float");
  const double white = scale.wide_pixels() ? UINT16_MAX : UINT8_MAX;
  const bool are_levels = whole && values.least() >= 0 && values.greatest() <= white &&
                          (values.greatest() > 1 || !is_float);
  if (are_levels && !scale.wide_pixels()) return DType::kUint8;
  const auto all_are = [](const auto& numbers, double wanted) {
    return std::ranges::count(numbers, wanted) == numbers.size();
  };
  // Shares of white are then the model's input too, so either reading gives the same.
  const bool are_shares = values.least() >= 0 && values.greatest() <= 1 &&
                          all_are(scale.mean(), 0) && all_are(scale.std(), 1);
  if (!are_levels && !are_shares) {
    return BadInput(
        "%s holds %s values from %.4g to %.4g, and the scale of such pixels cannot be known. If "
        "they are the model's input, normalized already, add --raw. Else save them as whole "
        "numbers from 0 to %d.",
        path.string(), array.dtype(), values.least(), values.greatest(), static_cast<int>(white));
  }
  scale.set_pixels(false);
  if (!are_levels) return DType::kFloat64;
  if (scale.std().empty()) scale.add_std(1);
  for (double& mean : *scale.mutable_mean()) mean *= white;
  for (double& deviation : *scale.mutable_std()) deviation *= white;
  return DType::kFloat64;
}

absl::StatusOr<OpenData> OpenArrayInput(const Workload& w, const Path& given, bool raw) {
  OpenData data;
  if (TakesRawValues(InputsOf(w.model))) {
    ASSIGN_OR_RETURN(data.set, OpenNpyAs(given, DType::kFloat64, ContextFor(w, "")));
    RETURN_IF_ERROR(Connect(data, PipelineFor(w, "")));
    return data;
  }
  ASSIGN_OR_RETURN(const Path path, ChooseArray(given, /*labels=*/false));
  ASSIGN_OR_RETURN(const NpyFile array, NpyFile::Open(path));
  Pipeline pipeline = PipelineFor(w, "");
  pb::Preprocessing& scale = pipeline.preprocessing;
  DType read_as = DType::kFloat64;
  if (array.is_text() || (scale.pixels() && array.dtype() == "uint8")) {
    read_as = DType::kUint8;
  } else if (raw) {
    scale.Clear();
  } else if (scale.pixels()) {
    ASSIGN_OR_RETURN(read_as, SettlePixelScale(array, path, scale));
  } else if (array.dtype() == "float32" && LooksNormalized(array, scale)) {
    return BadInput(
        "%s looks normalized already: its values fit a mean of 0 and a deviation of 1 far better "
        "than those of the training data. If so, add --raw. If they are in the data's own units, "
        "save them as float64.",
        path.string());
  }
  if (read_as != DType::kUint8) {
    pipeline.data.clear_resize();
    pipeline.data.clear_letterbox();
  }

  ASSIGN_OR_RETURN(data.set, OpenNpyAs(path, read_as, ContextFor(w, "")));
  RETURN_IF_ERROR(Connect(data, pipeline));
  return data;
}

}  // namespace

absl::StatusOr<OpenData> OpenInput(const Workload& w, const Path& path, bool raw) {
  if (IsNpz(path.parent_path())) return OpenArrayInput(w, path, raw);
  std::string start;
  if (!IsFolder(path)) {
    ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
    RETURN_IF_ERROR(file.Read(0, std::min<int64_t>(file.size(), 16), start));
  }
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (!IsFolder(path) && (start.starts_with("\x93NUMPY") || extension.starts_with(".np")))
    return OpenArrayInput(w, path, raw);
  const bool images = IsFolder(path) || FormatOf(start) != ImageFormat::kNone ||
                      (w.manifest().preprocessing().pixels() && extension != ".csv");
  pb::Source::Csv table;
  table.set_path(path);
  table = ReadLikeTraining(w.spec().data().train().csv(), table);
  pb::Source::Shards shards;
  shards.set_files(path);
  const bool is_sharded = IsFolder(path)
                              ? w.spec().data().train().has_shards() && !ListImages(path).ok()
                              : IsShard(path);
  DataContext context = ContextFor(w, "");
  if (is_sharded) context.labelled = false;
  OpenData data;
  ASSIGN_OR_RETURN(data.set, is_sharded ? OpenShards(shards, context)
                             : images   ? OpenImages(path, context)
                                        : OpenCsv(table, context));
  RETURN_IF_ERROR(Connect(data, PipelineFor(w, "")));
  return data;
}

}  // namespace octavo
