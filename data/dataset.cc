#include "data/dataset.h"

#include <utility>

#include "base/hash.h"
#include "data/subset.h"

namespace octavo {
namespace {

Dataset::Facts Completed(Dataset::Facts facts, const pb::Index& index) {
  facts.size = index.labels_size();
  facts.classes = {index.classes().begin(), index.classes().end()};
  if (!index.targets().empty()) {
    facts.target = {index.classes_size()};
    *facts.table.mutable_target_columns() = index.classes();
    facts.classes.clear();
  }
  facts.mask_values = {index.mask_values().begin(), index.mask_values().end()};
  facts.mask_colours = {index.mask_colours().begin(), index.mask_colours().end()};
  facts.in_time_order = index.in_time_order();
  facts.has_empty_rows = index.has_empty_rows();
  facts.class_counts = {index.class_counts().begin(), index.class_counts().end()};
  facts.category_ids = {index.boxes().category_ids().begin(), index.boxes().category_ids().end()};
  int64_t begin = 0;
  for (const int64_t end : index.boxes().ends())
    facts.most_boxes = std::max(facts.most_boxes, end - std::exchange(begin, end));
  facts.most_mask_words = index.boxes().most_mask_words();
  facts.fingerprint = index.fingerprint();
  facts.notices = {index.notices().begin(), index.notices().end()};
  return facts;
}

absl::Status NotAsScanned(const Path& file) {
  return absl::DataLossError(file.string() +
                             " is not the same here as rank 0 found it at the start. Give every "
                             "host the same data, and leave it alone during a run.");
}

absl::StatusOr<DatasetPtr> OpenWhole(const pb::Source& spec, const DataContext& context) {
  switch (spec.kind_case()) {
    case pb::Source::kIdx:
      return OpenIdx(spec.idx(), context);
    case pb::Source::kSynthetic:
      return OpenSynthetic(spec.synthetic(), context);
    case pb::Source::kImageFolder:
      return OpenImageFolder(spec.image_folder(), context);
    case pb::Source::kCsv:
      return OpenCsv(spec.csv(), context);
    case pb::Source::kNpy:
      return OpenNpy(spec.npy(), context);
    case pb::Source::kSegmentation:
      return OpenSegmentation(spec.segmentation(), context);
    case pb::Source::kCoco:
      return OpenCoco(spec.coco(), context);
    case pb::Source::kYolo:
      return OpenYolo(spec.yolo(), context);
    case pb::Source::kVoc:
      return OpenVoc(spec.voc(), context);
    case pb::Source::kShards:
      return OpenShards(spec.shards(), context);
    case pb::Source::KIND_NOT_SET:
      break;
  }
  return BadInput("%s names no data. Add it to the job, or give it with --job or --set.",
                  context.key);
}

}  // namespace

std::string Dataset::Where(int64_t index) const {
  const std::string file = File(index);
  return facts().array ? absl::StrCat("sample ", Name(index), file.empty() ? "" : " of ", file)
                       : file;
}

std::vector<int> Dataset::ClassesIn(int64_t index) const {
  if (std::isnan(Label(index)) || facts().classes.empty()) return {};
  return {static_cast<int>(Label(index))};
}

IndexedDataset::IndexedDataset(Facts facts, IndexPtr index)
    : Dataset(Completed(std::move(facts), *index)), index_(std::move(index)) {}

absl::Status IndexedDataset::Changed(int64_t i) const { return NotAsScanned(File(i)); }

absl::Status IndexedDataset::CheckIdentity(int64_t i, uint64_t identity) const {
  return identity == Identity(i) ? absl::OkStatus() : Changed(i);
}

absl::StatusOr<IndexPtr> DataContext::Index(
    absl::FunctionRef<absl::StatusOr<pb::Index>()> scan) const {
  if (!indexes->of().contains(key)) {
    constexpr size_t kMostBytes = 1'000'000'000;  // Two go into one message.
    ASSIGN_OR_RETURN(pb::Index index, scan());
    if (index.ByteSizeLong() > kMostBytes)
      return BadInput("its index is past the limit of 1 GB. Use fewer samples, or shorter names.");
    (*indexes->mutable_of())[key] = std::move(index);
  }
  return IndexPtr(indexes, &indexes->of().at(key));
}

absl::StatusOr<IndexPtr> DataContext::Index(
    const Path& file, int64_t bytes, absl::FunctionRef<absl::StatusOr<pb::Index>()> scan) const {
  ASSIGN_OR_RETURN(IndexPtr index, Index([&] {
                     absl::StatusOr<pb::Index> scanned = scan();
                     if (scanned.ok()) scanned->set_file_bytes(bytes);
                     return scanned;
                   }));
  if (index->file_bytes() == bytes) return index;
  return NotAsScanned(file);
}

absl::Status DataContext::Blame(const std::string& part, const absl::Status& status) const {
  return key.empty() ? status : At(key + "." + part, status);
}

absl::StatusOr<DatasetPtr> OpenDataset(const pb::Source& spec, const DataContext& context) {
  ASSIGN_OR_RETURN(DatasetPtr dataset, OpenWhole(spec, context));
  if (!context.labelled) dataset = WithoutLabels(std::move(dataset));
  return spec.has_limit() ? Limited(std::move(dataset), spec.limit()) : dataset;
}

uint64_t RoundAndHash(std::span<double> values, DataVersion version) {
  if (version != DataVersion::kFirst)
    return Hash({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  const std::vector<float> rounded(values.begin(), values.end());
  std::ranges::copy(rounded, values.begin());
  return Hash(FloatVector(rounded).bytes());
}

std::optional<Shape> FitToInput(const TensorType& stored, const Shape& input) {
  Shape image = stored.shape;
  if (image.size() == 2) image.push_back(1);
  if (stored.shape == input) return input;
  if (input.empty() && stored.shape.size() == 2 && stored.dtype != DType::kUint8 &&
      image[0] != image[1])
    return image[0] > 1 ? stored.shape : Shape{image[1]};
  if (input.empty()) return image.size() == 3 ? image : Shape{stored.elements()};
  if (image == input ||
      (stored.elements() == Elements(input) && (input.size() == 1 || image.size() == 1)))
    return input;
  if (stored.dtype != DType::kUint8 || image.size() != 3 || input.size() != 3) return std::nullopt;
  const bool converts = image[2] == input[2] || std::max(image[2], input[2]) <= 4;
  return converts && std::max(image[0], image[1]) <= 1'000'000 ? std::optional(image)
                                                               : std::nullopt;
}

}  // namespace octavo
