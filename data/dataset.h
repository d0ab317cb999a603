// Samples as they are stored.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/boxes.h"
#include "base/files.h"
#include "base/model_input.h"
#include "base/runs.h"
#include "base/tensor.h"
#include "data/cache.h"
#include "data/images/image_file.h"
#include "data/images/mask.h"
#include "data/version.h"
#include "proto/checkpoint.pb.h"
#include "proto/index.pb.h"
#include "proto/job.pb.h"

namespace octavo {

// Any number of threads may use one at once.
class Dataset {
 public:
  static constexpr int64_t kMostSamples = 30'000'000;  // That an index holds.

  struct Facts {
    int64_t size = 0;  // At least 1.
    // Of each sample, unless they are image files. Bytes are pixels, and all else is float64.
    std::optional<TensorType> array;
    bool parsed = false;  // Whether Read is slow enough for a cache.
    // In their order; see ClassCollector. Empty if the labels are values, or if there are none.
    std::vector<std::string> classes;
    pb::Preprocessing table;     // Of a table: the fields that say how its columns become features.
    bool in_time_order = false;  // Known only if the data is to be split.
    bool has_empty_rows = false;  // They are broken samples that are always skipped.
    // If the samples have masks: each class's value and look in them, and its count of pixels.
    std::vector<int32_t> mask_values, mask_colours;
    std::vector<int64_t> class_counts;
    // If they have boxes: each class's id as JSON text, and the most boxes of one sample.
    std::vector<std::string> category_ids;
    int64_t most_boxes = 0;
    int64_t most_mask_words = 0;  // Of one sample, if its objects have masks.
    bool made_up = false;         // Its labels suit any task.
    // Unless it is empty, each sample's label is an array of this shape. `table` names its columns.
    Shape target;
    int64_t overlap = 0;  // Samples that are at most so far apart may share rows of a table.
    // Changes with the samples, but not with where or when they were stored.
    uint64_t fingerprint = 0;
    std::vector<std::string> notices;

    bool pixels() const { return !array || array->dtype == DType::kUint8; }
  };

  struct Annotated {
    std::string image_id;       // As JSON text.
    int width = 0, height = 0;  // As the annotations state them, or 0.
    std::vector<Annotation> annotations;
    bool in_shares = false;        // Whether the boxes are shares of the width and the height.
    std::vector<PixelRuns> masks;  // One for each annotation, if they were asked for.
  };

  explicit Dataset(Facts facts) : facts_(std::move(facts)) {}
  virtual ~Dataset() = default;

  const Facts& facts() const { return facts_; }
  int64_t size() const { return facts_.size; }

  // A place in `classes`, or a value. NaN if the sample has no label.
  virtual double Label(int64_t index) const = 0;
  // If its label is an array. Label is then the first of these values.
  virtual void ReadTarget(int64_t /*index*/, std::span<double> /*values*/) const {}
  // What predictions call the sample.
  virtual std::string Name(int64_t index) const { return absl::StrCat(index); }
  // A hash that equal samples share.
  virtual uint64_t Identity(int64_t index) const = 0;
  // The hash from which a hold-out draws the sample's side. It does not depend on the choice of
  // features. Under `by: {column}` it is that of the sample's group.
  virtual uint64_t SplitKey(int64_t index) const { return Identity(index); }
  // The places in `classes` of the sample's label, pixels or boxes.
  virtual std::vector<int> ClassesIn(int64_t index) const;

  // For arrays. NaN marks a value that is to be filled with its column's mean.
  virtual absl::Status Read(int64_t /*index*/, char* /*values*/) const {
    return absl::UnimplementedError("no array");
  }
  // For image files: refuses one that is not as it was listed.
  virtual absl::Status CheckFile(int64_t /*index*/) const { return absl::OkStatus(); }
  // The image file, or the file that holds the array.
  virtual Path File(int64_t /*index*/) const { return {}; }
  virtual ImagePlace PlaceOfImage(int64_t index) const { return {File(index)}; }
  virtual Path MaskFile(int64_t /*index*/) const { return {}; }
  virtual absl::StatusOr<Mask> ReadMask(int64_t /*index*/) const {
    return absl::UnimplementedError("no mask");
  }
  virtual Annotated Boxes(int64_t /*index*/) const { return {}; }
  // For messages.
  std::string Where(int64_t index) const;

 private:
  Facts facts_;
};

using DatasetPtr = std::shared_ptr<const Dataset>;
using IndexPtr = std::shared_ptr<const pb::Index>;

// A data set whose labels, names and identities are in an index.
class IndexedDataset : public Dataset {
 public:
  // Completes `facts` from the index.
  IndexedDataset(Facts facts, IndexPtr index);

  double Label(int64_t i) const override { return index_->labels(static_cast<int>(i)); }
  std::string Name(int64_t i) const override {
    return index_->names().empty() ? Dataset::Name(i) : index_->names(static_cast<int>(i));
  }
  void ReadTarget(int64_t i, std::span<double> values) const override {
    std::copy_n(index_->targets().begin() + i * std::ssize(values), values.size(), values.begin());
  }
  uint64_t Identity(int64_t i) const override { return index_->identities(static_cast<int>(i)); }
  uint64_t SplitKey(int64_t i) const override {
    return index_->split_keys().empty() ? Identity(i) : index_->split_keys(static_cast<int>(i));
  }

 protected:
  const pb::Index& index() const { return *index_; }
  // The error, which is never skipped, for a file that is not what the index was made from.
  absl::Status Changed(int64_t i) const;
  // Refuses a sample that no longer has its identity.
  absl::Status CheckIdentity(int64_t i, uint64_t identity) const;

 private:
  IndexPtr index_;
};

// What a data set needs to know of the job.
struct DataContext {
  std::string key;  // Such as "data.train". Error messages begin with it, unless it is empty.
  Shape input;      // Empty if any will do.
  std::vector<ModelInput> inputs;  // What that is made of.
  uint64_t seed = 0;
  // The model's classes. Empty if the job does not say.
  std::vector<std::string> classes;
  // What the model has learned from its training data, by which any other is read. It is empty for
  // a new model.
  pb::Preprocessing known;
  bool regression = false;
  bool binary = false;        // Whether the loss lets a sample have any number of classes.
  bool labelled = true;       // If not, any labels are left aside, and images may lie at any depth.
  bool object_masks = false;  // Whether the model learns a mask for each box.
  bool skip = false;          // Whether broken samples are left for their readers to find.
  std::optional<pb::Data::Holdout> holdout;  // If the data is to be split.
  DataVersion version = DataVersion::kLatest;
  CacheBudget budget;
  // Those made so far, here or by the leader.
  std::shared_ptr<pb::Indexes> indexes = std::make_shared<pb::Indexes>();

  // The index of this key, for which `scan` is called if there is none yet.
  absl::StatusOr<IndexPtr> Index(absl::FunctionRef<absl::StatusOr<pb::Index>()> scan) const;
  // The same for one file, which must have the size that it had when it was scanned.
  absl::StatusOr<IndexPtr> Index(const Path& file, int64_t bytes,
                                 absl::FunctionRef<absl::StatusOr<pb::Index>()> scan) const;
  // Puts the key, and `part` under it, before an error.
  absl::Status Blame(const std::string& part, const absl::Status& status) const;
};

inline bool HasBoxes(const pb::Source& spec) {
  return spec.has_coco() || spec.has_yolo() || spec.has_voc();
}

// Applies the source's `limit` too.
absl::StatusOr<DatasetPtr> OpenDataset(const pb::Source& spec, const DataContext& context);

// One for each kind of pb::Source. Without a label column or file, the samples have no labels.
absl::StatusOr<DatasetPtr> OpenIdx(const pb::Source::Idx& spec, const DataContext& context);
absl::StatusOr<DatasetPtr> OpenSynthetic(const pb::Source::Synthetic& spec,
                                         const DataContext& context);
absl::StatusOr<DatasetPtr> OpenImageFolder(const pb::Source::ImageFolder& spec,
                                           const DataContext& context);
absl::StatusOr<DatasetPtr> OpenCsv(const pb::Source::Csv& spec, const DataContext& context);
absl::StatusOr<DatasetPtr> OpenNpy(const pb::Source::Npy& spec, const DataContext& context);
absl::StatusOr<DatasetPtr> OpenSegmentation(const pb::Source::Segmentation& spec,
                                            const DataContext& context);
absl::StatusOr<DatasetPtr> OpenCoco(const pb::Source::Coco& spec, const DataContext& context);
absl::StatusOr<DatasetPtr> OpenYolo(const pb::Source::Yolo& spec, const DataContext& context);
absl::StatusOr<DatasetPtr> OpenVoc(const pb::Source::Voc& spec, const DataContext& context);
absl::StatusOr<DatasetPtr> OpenShards(const pb::Source::Shards& spec, const DataContext& context);
// An array without labels, whose values are to be read as that type: kUint8 or kFloat64.
absl::StatusOr<DatasetPtr> OpenNpyAs(const Path& path, DType dtype, const DataContext& context);
// One image, or all under a folder, without labels.
absl::StatusOr<DatasetPtr> OpenImages(const Path& path, const DataContext& context);

// Brings a sample's values to the precision that the run keeps, and returns their hash.
uint64_t RoundAndHash(std::span<double> values, DataVersion version);

// The shape under which arrays stored as `stored` are samples for `input`: that itself if they are
// the same in memory, or that of an image if they are pixels that can be resized to it. Without an
// input, a matrix is a grey image if it is square or of bytes, and else a sequence.
std::optional<Shape> FitToInput(const TensorType& stored, const Shape& input);

}  // namespace octavo
