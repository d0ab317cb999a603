#include "data/labels/labeller.h"

#include <algorithm>

#include "data/labels/classes.h"

namespace octavo {

Labeller::Labeller(DatasetPtr dataset, const Pipeline& pipeline, std::vector<double> places)
    : dataset_(std::move(dataset)),
      places_(std::move(places)),
      type_{pipeline.classes.empty() ? DType::kFloat32 : DType::kInt32, {}},
      labelled_(pipeline.labelled),
      object_masks_(pipeline.object_masks),
      mean_(pipeline.preprocessing.label_mean()),
      deviation_(pipeline.preprocessing.label_std()),
      target_means_(pipeline.preprocessing.target_means().begin(),
                    pipeline.preprocessing.target_means().end()),
      target_deviations_(pipeline.preprocessing.target_stds().begin(),
                         pipeline.preprocessing.target_stds().end()),
      masks_(dataset_->size(), dataset_->facts().mask_values.empty() ? nullptr : pipeline.budget) {
  if (!dataset_->facts().mask_values.empty()) pixel_labels_.assign(places_.begin(), places_.end());
}

absl::StatusOr<std::unique_ptr<Labeller>> Labeller::Create(DatasetPtr dataset,
                                                           const Pipeline& pipeline,
                                                           const Shape& sample) {
  const Dataset::Facts& stored = dataset->facts();
  if (pipeline.labelled && !stored.made_up && pipeline.boxes == stored.category_ids.empty()) {
    return BadInput(
        "%s has %s. The sources coco, yolo and voc go with the loss detection.", pipeline.key,
        pipeline.boxes ? "no boxes, but the model finds them" : "boxes, but the model finds none");
  }
  if (pipeline.labelled && !stored.made_up && pipeline.per_pixel == stored.mask_values.empty()) {
    return BadInput(
        "%s has %s, but the model gives a class for each %s. Give it the same kind of data.",
        pipeline.key, pipeline.per_pixel ? "no masks" : "masks",
        pipeline.per_pixel ? "pixel" : "sample");
  }
  const Shape target(pipeline.preprocessing.target_shape().begin(),
                     pipeline.preprocessing.target_shape().end());
  if (pipeline.labelled && stored.target != target) {
    const auto described = [](const Shape& shape) {
      return shape.empty() ? "one label" : "labels of " + ToString(shape);
    };
    return BadInput(
        "%s has %s for each sample, but the model learns %s. Give it the same kind of labels.",
        pipeline.key, described(stored.target), described(target));
  }
  ASSIGN_OR_RETURN(std::vector<double> places,
                   pipeline.classes.empty() ? ValuesOf(stored.classes, pipeline.key)
                                            : PlacesAmong(stored.classes, pipeline.classes,
                                                          pipeline.key, pipeline.classes_listed));
  std::unique_ptr<Labeller> labeller(new Labeller(std::move(dataset), pipeline, std::move(places)));
  if (!target.empty() && pipeline.labelled) labeller->type_ = {DType::kFloat32, target};
  if (pipeline.per_pixel && pipeline.labelled)
    labeller->type_.shape = {sample.begin(), sample.end() - 1};
  if (pipeline.boxes && pipeline.labelled && sample.size() == 3) {
    if (pipeline.object_masks && !stored.made_up && stored.most_mask_words == 0)
      return BadInput(
          "%s has only boxes, but the model learns masks. Use the source coco with a "
          "'segmentation' for each annotation, or a detector of boxes.",
          pipeline.key);
    // An even number keeps the next sample's label aligned.
    const int64_t of_masks = pipeline.object_masks ? RoundUp(stored.most_mask_words + 1, 2) : 0;
    labeller->type_.shape = {BoxLabel::Words(std::max<int64_t>(stored.most_boxes, 1)) + of_masks};
    labeller->boxed_ = SizeOfImage(sample);
  }
  return labeller;
}

absl::Status Labeller::Write(int64_t index, const View& view, char* label) const {
  if (boxed_) return WriteBoxes(index, view.image == Size() ? View::Whole(*boxed_) : view, label);
  if (!pixel_labels_.empty()) return WriteMask(index, view, reinterpret_cast<int32_t*>(label));
  double value = labelled_ ? dataset_->Label(index) : 0;
  if (std::isnan(value)) return BadInput("%s has no label. Remove it.", dataset_->Where(index));
  if (!places_.empty()) value = places_[static_cast<size_t>(value)];
  if (labelled_ && !dataset_->facts().target.empty()) {
    WriteTarget(index, reinterpret_cast<float*>(label));
  } else if (type_.dtype == DType::kInt32) {
    std::fill_n(reinterpret_cast<int32_t*>(label), type_.elements(), static_cast<int32_t>(value));
  } else {
    *reinterpret_cast<float*>(label) = static_cast<float>((value - mean_) / deviation_);
  }
  return absl::OkStatus();
}

void Labeller::WriteTarget(int64_t index, float* label) const {
  thread_local std::vector<double> values;
  values.resize(type_.elements());
  dataset_->ReadTarget(index, values);
  for (size_t i = 0, width = target_means_.size(); i < values.size(); ++i)
    label[i] = static_cast<float>(width == 0 ? values[i]
                                             : (values[i] - target_means_[i % width]) /
                                                   target_deviations_[i % width]);
}

absl::Status Labeller::WriteMask(int64_t index, const View& view, int32_t* labels) const {
  Mask fresh;
  const Mask* mask = masks_.Find(index);
  if (mask == nullptr) {
    ASSIGN_OR_RETURN(fresh, dataset_->ReadMask(index));
    RETURN_IF_ERROR(CheckMaskSize(dataset_->MaskFile(index), fresh.size, view.image));
    mask = masks_.Reserve(2 * fresh.size.pixels()) ? &masks_.Keep(index, std::move(fresh)) : &fresh;
  }
  SampleMask(*mask, view, pixel_labels_, labels);
  return absl::OkStatus();
}

absl::Status Labeller::WriteBoxes(int64_t index, const View& view, char* label) const {
  auto [id, width, height, annotations, in_shares, masks] = dataset_->Boxes(index);
  if (width > 0 && height > 0 && view.image != Size{width, height}) {
    return BadInput(
        "%s is %d wide and %d high%s, but its annotations are for %d and %d. Scale or turn the one "
        "to fit the other.",
        dataset_->Where(index), view.image.width, view.image.height,
        view.image == Size{height, width} ? " once it is upright" : "", width, height);
  }
  const Frame frame = view.frame();
  if (dataset_->facts().made_up) {
    const Box& all = frame.image;
    annotations = {{{all.width / 4, all.height / 4, all.width / 2, all.height / 2},
                    static_cast<int32_t>(dataset_->Label(index))}};
  }
  const Frame shares = {.x = {0, frame.image.width}, .y = {0, frame.image.height}};
  for (Annotation& annotation : annotations) {
    annotation.label = static_cast<int32_t>(places_[annotation.label]);
    if (in_shares) annotation.box = shares.ToImage(annotation.box);
  }
  BoxLabel::Write(index, frame, annotations, label);
  if (object_masks_) WriteMasksOf(*reinterpret_cast<BoxLabel*>(label), masks);
  return absl::OkStatus();
}

}  // namespace octavo
