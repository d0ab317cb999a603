// The format of MNIST: two zero bytes, a type, a rank, big-endian sizes, and the values.
#include <zlib.h>

#include <array>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/dataset.h"

namespace octavo {
namespace {

constexpr int64_t kMostBytes = int64_t{16} << 30;

struct IdxFile {
  Shape shape;
  std::string values;
};

// Reads up to `count` bytes. The string grows with the file, not with what its header claims.
absl::StatusOr<std::string> ReadUpTo(gzFile file, int64_t count) {
  constexpr int64_t kChunk = 1 << 22;
  std::string bytes;
  while (std::ssize(bytes) < count) {
    const int64_t had = std::ssize(bytes), wanted = std::min(kChunk, count - had);
    bytes.resize(had + wanted);
    const int got = gzread(file, bytes.data() + had, wanted);
    int error = Z_OK;
    const char* cause = gzerror(file, &error);
    if (error != Z_OK) return BadInput("%s. The file is damaged: fetch it again.", cause);
    bytes.resize(had + got);
    if (got < wanted) break;
  }
  return bytes;
}

absl::StatusOr<Shape> ReadHeader(gzFile file, const std::string& path) {
  constexpr char kUnsignedByte = 0x08;
  ASSIGN_OR_RETURN(const std::string magic, ReadUpTo(file, 4));
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[3] < 1 || magic[3] > 4) {
    return BadInput("%s is not an IDX file, plain or gzip. Check the path.", path);
  }
  if (magic[2] != kUnsignedByte) {
    return BadInput("%s holds values of IDX type 0x%02X. Save it as unsigned bytes (0x08).", path,
                    magic[2]);
  }
  Shape shape(magic[3]);
  for (int64_t& size : shape) {
    ASSIGN_OR_RETURN(const std::string bytes, ReadUpTo(file, 4));
    if (bytes.size() < 4) return BadInput("%s ends within its header. Fetch it again.", path);
    for (char byte : bytes) size = size << 8 | static_cast<uint8_t>(byte);
  }
  if (!IsSane(shape) || Elements(shape) > kMostBytes || shape[0] > INT32_MAX) {
    return BadInput("%s claims a shape of %s, past the limit of %s. Its sizes must be big-endian.",
                    path, ToString(shape), ByteSize(kMostBytes));
  }
  if (Elements(shape) == 0) return BadInput("%s holds no samples. Check the path.", path);
  return shape;
}

absl::StatusOr<IdxFile> ReadIdx(const std::string& path) {
  RETURN_IF_ERROR(MappedFile::Open(path).status());  // For its better messages.
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return BadInput("Cannot read %s. Check the path.", path);
  const absl::Cleanup closer = [file] { gzclose(file); };
  IdxFile idx;
  ASSIGN_OR_RETURN(idx.shape, ReadHeader(file, path));
  ASSIGN_OR_RETURN(idx.values, ReadUpTo(file, Elements(idx.shape) + 1));
  if (std::ssize(idx.values) == Elements(idx.shape)) return idx;
  return BadInput("%s has %s bytes than its shape of %s needs. Fetch it again.", path,
                  std::ssize(idx.values) < Elements(idx.shape) ? "fewer" : "more",
                  ToString(idx.shape));
}

class IdxDataset final : public Dataset {
 public:
  IdxDataset(Facts facts, std::string pixels, std::string labels)
      : Dataset(std::move(facts)),
        bytes_(this->facts().array->bytes()),
        pixels_(std::move(pixels)),
        labels_(std::move(labels)) {}

  double Label(int64_t index) const override { return static_cast<uint8_t>(labels_[index]); }
  uint64_t Identity(int64_t index) const override {
    return Hash(std::string_view(pixels_).substr(index * bytes_, bytes_));
  }
  absl::Status Read(int64_t index, char* values) const override {
    pixels_.copy(values, bytes_, index * bytes_);
    return absl::OkStatus();
  }

 private:
  int64_t bytes_;  // Of a sample.
  std::string pixels_, labels_;
};

// Replaces each label by its place among the labels that occur, and returns those.
std::vector<std::string> NumberClasses(std::string& labels) {
  std::array<char, 256> places = {};
  std::vector<std::string> classes;
  for (int label : std::set<uint8_t>(labels.begin(), labels.end())) {
    places[label] = static_cast<char>(classes.size());
    classes.push_back(absl::StrCat(label));
  }
  for (char& label : labels) label = places[static_cast<uint8_t>(label)];
  return classes;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenIdx(const pb::Source::Idx& spec, const DataContext& context) {
  const std::string key = context.key + ".idx";
  absl::StatusOr<IdxFile> images = ReadIdx(spec.images());
  RETURN_IF_ERROR(At(key + ".images", images.status()));
  absl::StatusOr<IdxFile> labels = ReadIdx(spec.labels());
  RETURN_IF_ERROR(At(key + ".labels", labels.status()));
  if (images->shape.size() == 1 || Elements(labels->shape) != labels->shape[0]) {
    return BadInput("%s has images of shape %s and labels of shape %s. Are the files swapped?", key,
                    ToString(images->shape), ToString(labels->shape));
  }
  if (images->shape[0] != labels->shape[0]) {
    return BadInput("%s has %s but %s. Name two files of the same set.", key,
                    Counted(images->shape[0], "image"), Counted(labels->shape[0], "label"));
  }
  Shape stored = SampleShape(images->shape);
  const std::optional<Shape> sample = FitToInput({DType::kUint8, stored}, context.input);
  if (!sample) {
    if (stored.size() == 2) stored.push_back(1);
    return BadInput("%s.images holds samples of %s, but model.input is %s. Make them agree.", key,
                    ToString(stored), ToString(context.input));
  }
  Dataset::Facts facts = {.size = images->shape[0],
                          .array = TensorType{DType::kUint8, *sample},
                          .fingerprint = Hash(images->values, Hash(labels->values))};
  facts.classes = NumberClasses(labels->values);
  return std::make_shared<IdxDataset>(std::move(facts), std::move(images->values),
                                      std::move(labels->values));
}

}  // namespace octavo
