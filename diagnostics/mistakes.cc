#include "diagnostics/mistakes.h"

#include <algorithm>

#include "base/text.h"
#include "data/images/colour.h"
#include "data/images/resample.h"
#include "formats/png_writer.h"
#include "training/predictions/predictions.h"
#include "training/tasks/logits.h"

namespace octavo {
namespace {

// Numbers that are no bytes are stretched from their least to their greatest.
std::optional<Picture> AsRgbPicture(const Tensor& sample) {
  constexpr int kMostChannels = 4;
  if (sample.shape().size() != 3 || sample.shape()[2] > kMostChannels) return std::nullopt;
  Picture picture;
  picture.Reset(SizeOfImage(sample.shape()), static_cast<int>(sample.shape()[2]));
  if (sample.type().dtype == DType::kUint8) {
    std::ranges::copy(sample.values<uint8_t>(), picture.data());
  } else {
    const std::ranges::minmax_result<float> range = std::ranges::minmax(sample.values<float>());
    std::ranges::transform(sample.values<float>(), picture.data(), [&](float value) {
      return range.max > range.min
                 ? std::lround((value - range.min) / (range.max - range.min) * 255)
                 : 0;
    });
  }
  ConvertChannels(picture, 3);
  return picture;
}

absl::StatusOr<std::string> Thumbnail(const Picture& picture) {
  constexpr double kLongestSide = 200;
  const Size whole = picture.whole();
  const double factor = std::min(1.0, kLongestSide / std::max(whole.width, whole.height));
  View view = View::Whole(whole);
  for (ViewAxis* axis : {&view.x, &view.y})
    axis->Resize(static_cast<int>(std::ceil(axis->size * factor)));
  Picture small;
  small.Reset(view.size(), 3);
  Resample(picture, view, small.data());
  return RgbAsPng(view.x.size, view.y.size, small.data());
}

// Returns whether the class is wrong.
bool CompareClass(const TrainingJob& job, const SampleOutputs& outputs, int32_t label,
                  Mistake& mistake) {
  const std::vector<std::string> cells = job.task->Predict(outputs, /*top=*/1);
  mistake.truth = job.manifest().classes(label);
  mistake.answer = absl::StrFormat("%s (%.0f%%)", cells[0], 100 * std::stod(cells[1]));
  return cells[0] != mistake.truth;
}

// Values, or the probabilities of any number of classes.
void CompareValues(const TrainingJob& job, int64_t index, const SampleOutputs& outputs,
                   Mistake& mistake) {
  const Dataset& samples = *job.validation.set;
  const std::vector<std::string> columns = job.task->Columns(/*top=*/1);
  if (columns.empty()) return;
  mistake.answer = Listed(job.task->Predict(outputs, /*top=*/1));
  if (!job.task->reads_labels()) return void(mistake.answer = columns[0] + " " + mistake.answer);
  mistake.truth = Listed(LabelCells(samples, index, samples.facts().classes));
}

void ComparePixels(std::span<const float> logits, std::span<const int32_t> labels, Picture* picture,
                   Mistake& mistake) {
  const size_t width = logits.size() / labels.size();
  int64_t wrong = 0;
  for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
    if (labels[pixel] < 0 || BestClass(logits.subspan(pixel * width, width)) == labels[pixel])
      continue;
    ++wrong;
    if (picture == nullptr) continue;
    uint8_t* rgb = picture->data() + 3 * pixel;
    for (int c = 0; c < 3; ++c) rgb[c] = rgb[c] / 3 + (c == 0 ? 170 : 0);
  }
  mistake.answer = absl::StrFormat("the wrong class for %.1f%% of the pixels, in red",
                                   100 * Ratio(wrong, std::ssize(labels)));
}

void CompareBoxes(const ModelGraph& model, const SampleOutputs& outputs, const BoxLabel& label,
                  Mistake& mistake) {
  for (const Annotation& object : label.annotations())
    mistake.true_boxes.push_back(label.frame.ToSample(object.box));
  for (const DetectionRow& row : DetectionRow::AllIn(DetectionRowsOf(model, outputs))) {
    if (row.score >= kScoreWorthDrawing) mistake.found_boxes.push_back(row.box());
  }
  mistake.truth = Counted(std::ssize(mistake.true_boxes), "object") + ", in green";
  mistake.answer = Counted(std::ssize(mistake.found_boxes), "object") + ", in red";
}

}  // namespace

absl::StatusOr<std::optional<Mistake>> DescribeMistake(const TrainingJob& job, int64_t index,
                                                       const SampleOutputs& outputs) {
  const Source& source = *job.validation.source;
  Tensor sample(source.facts().sample), label(source.facts().label);
  RETURN_IF_ERROR(source.Read(index, index, sample.data(), label.data()));
  std::optional<Picture> picture = AsRgbPicture(sample);
  const Dataset& samples = *job.validation.set;
  Mistake mistake = {.name = (samples.facts().array ? "sample " : "") + samples.Name(index)};
  const LabelKind kind = job.task->labels();
  if (kind == LabelKind::kBoxes) {
    CompareBoxes(job.model, outputs, *reinterpret_cast<const BoxLabel*>(label.data()), mistake);
  } else if (kind == LabelKind::kMask) {
    ComparePixels(outputs[0], label.values<int32_t>(), picture ? &*picture : nullptr, mistake);
  } else if (kind != LabelKind::kClass || !samples.facts().target.empty()) {
    CompareValues(job, index, outputs, mistake);
  } else if (!CompareClass(job, outputs, label.values<int32_t>()[0], mistake)) {
    return std::nullopt;
  }
  if (!picture) return mistake;
  mistake.size = picture->whole();
  ASSIGN_OR_RETURN(mistake.png, Thumbnail(*picture));
  return mistake;
}

}  // namespace octavo
