#include "data/images/colour.h"
#include "data/images/drawing.h"
#include "data/images/framing.h"
#include "data/images/image_file.h"
#include "data/labels/classes.h"
#include "formats/description.h"
#include "formats/json.h"
#include "formats/png_writer.h"
#include "models/model.h"
#include "models/regions.h"
#include "training/predictions/predictions.h"

namespace octavo {
namespace {

// What a model has found in one image. It has masks for all of them, or for none.
struct Findings {
  Findings() = default;
  Findings(const Frame& frame, const ModelGraph& model, const SampleOutputs& outputs,
           float least_score = 0)
      : image(frame.image) {
    const std::span rows = DetectionRowsOf(model, outputs);
    detections = DetectionsIn(frame, rows);
    std::erase_if(detections, [&](const Detection& one) { return one.score < least_score; });
    if (HasRegions(model)) masks = MasksIn(frame, detections, rows, RegionOutputs(outputs).masks);
  }

  Box image = {};
  std::vector<Detection> detections;
  std::vector<PixelRuns> masks;
};

Frame FrameOf(Size image, const Predictor& predictor) {
  const Framing framing(SizeOfImage(InputShape(predictor.model)), FramingOf(predictor.manifest));
  return framing.Choose(image).frame();
}

// Images and classes have the ids of the samples' own annotations, where they have some.
class CocoResults final : public OneFile {
 public:
  CocoResults(std::unique_ptr<AtomicFile> file, const Predictor& predictor, const Dataset& samples)
      : OneFile(std::move(file)),
        predictor_(predictor),
        samples_(samples),
        category_ids_(predictor.manifest.preprocessing().category_ids().begin(),
                      predictor.manifest.preprocessing().category_ids().end()) {
    const Dataset::Facts& facts = samples.facts();
    const auto places = PlacesAmong(
        facts.classes, {predictor.manifest.classes().begin(), predictor.manifest.classes().end()},
        "", !predictor.job.model().classes().names().empty());
    // A class that they lack may have the id of one that they have.
    if (!facts.category_ids.empty()) std::ranges::fill(category_ids_, "");
    for (size_t i = 0; places.ok() && i < facts.category_ids.size(); ++i)
      category_ids_[static_cast<size_t>((*places)[i])] = facts.category_ids[i];
  }

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    std::string text = index == 0 ? "[" : "";
    ASSIGN_OR_RETURN(const Findings found, Found(index, outputs));
    const std::string id = samples_.Boxes(index).image_id, name = samples_.Name(index);
    for (size_t i = 0; i < found.detections.size(); ++i) {
      const auto& [box, score, label, row] = found.detections[i];
      if (category_ids_[label].empty()) continue;
      Json entry = {
          {"image_id", id.empty() ? Json(name) : Json::parse(id)},
          {"category_id", Json::parse(category_ids_[label], nullptr, /*allow_exceptions=*/false)},
          {"bbox", {box.left, box.top, box.width, box.height}},
          {"score", score},
          {"file_name", name},
          {"class", predictor_.manifest.classes(label)}};
      if (!found.masks.empty()) {
        const int64_t height = std::lround(found.image.height),
                      width = std::lround(found.image.width);
        entry["segmentation"] = {{"size", {height, width}},
                                 {"counts", TextOfRuns(found.masks[i], height * width)}};
      }
      absl::StrAppend(&text, std::exchange(separator_, ",\n"), JsonText(entry));
      text.pop_back();
    }
    return Write(index + 1 == samples_.size() ? text + "\n]\n" : text);
  }

 private:
  absl::StatusOr<Findings> Found(int64_t index, const SampleOutputs& outputs) const {
    if (outputs.empty()) return Findings();
    if (const std::optional<TensorType>& array = samples_.facts().array) {
      if (samples_.facts().pixels() && array->shape.size() == 3)
        return Findings(FrameOf(SizeOfImage(array->shape), predictor_), predictor_.model, outputs);
      return Findings(View::Whole(SizeOfImage(InputShape(predictor_.model))).frame(),
                      predictor_.model, outputs);
    }
    std::string buffer;
    ASSIGN_OR_RETURN(const ImageFile file, ImageFile::Open(samples_.PlaceOfImage(index), buffer));
    return Findings(FrameOf(file.size(), predictor_), predictor_.model, outputs);
  }

  Predictor predictor_;
  const Dataset& samples_;
  std::vector<std::string> category_ids_;
  const char* separator_ = "\n";
};

class BoxPictures final : public PngFolder {
 public:
  BoxPictures(Path folder, const Predictor& predictor, const Dataset& samples)
      : PngFolder(std::move(folder), samples), predictor_(predictor) {}

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    if (outputs.empty()) return absl::OkStatus();
    std::string buffer;
    ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open(samples().PlaceOfImage(index), buffer));
    Picture picture;
    RETURN_IF_ERROR(file.Decode(AllOf(file.size()), picture));
    ConvertChannels(picture, 3);
    const Findings findings(FrameOf(file.size(), predictor_), predictor_.model, outputs,
                            kScoreWorthDrawing);
    const std::vector<Detection>& found = findings.detections;
    for (int i = 0; i < std::ssize(findings.masks); ++i) DrawMask(picture, findings.masks[i], i);
    for (const Detection& one : found) DrawBox(picture, one.box, one.label);
    for (auto last = found.rbegin(); last != found.rend(); ++last) {
      DrawCaption(picture, last->box, last->label,
                  absl::StrFormat("%.24s %.0f%%", predictor_.manifest.classes(last->label),
                                  100 * last->score));
    }
    RETURN_IF_ERROR(
        WriteRgb(PathFor(index), file.size().width, file.size().height, picture.data()));
    if (!HasRegions(predictor_.model)) return absl::OkStatus();
    return WriteNumbered(PathFor(index, ".masks.png"), file.size(), findings.masks);
  }

 private:
  // Each pixel has the number of its best object, from 1 and in the order of their scores.
  static absl::Status WriteNumbered(const Path& path, Size size,
                                    const std::vector<PixelRuns>& masks) {
    const auto count = static_cast<int32_t>(masks.size());
    std::vector<int32_t> numbers(size.pixels());
    for (int32_t number = count; number > 0; --number) {
      ForEachPixel(masks[number - 1], size.height,
                   [&](int x, int y) { numbers[int64_t{y} * size.width + x] = number; });
    }
    return WriteMask(path, size.width, numbers, std::array{0, count});
  }

  Predictor predictor_;
};

}  // namespace

std::span<const float> DetectionRowsOf(const ModelGraph& model, const SampleOutputs& outputs) {
  return HasRegions(model) ? RegionOutputs(outputs).detections : outputs.back();
}

absl::StatusOr<std::unique_ptr<Predictions>> BeginBoxes(const Path& path,
                                                        const Predictor& predictor,
                                                        const Dataset& samples) {
  if (NamesFolder(path)) {
    if (samples.facts().array)
      return BadInput("%s: boxes are drawn on image files, not on arrays. Name a .json file.",
                      path.string());
    RETURN_IF_ERROR(MakeEmptyFolder(path, "pictures"));
    return std::make_unique<BoxPictures>(path, predictor, samples);
  }
  if (!HasExtension(path, ".json"))
    return UnknownFormat(path, "a .json file for COCO results, a folder for pictures");
  if (const absl::StatusOr<MappedFile> old = MappedFile::Open(path);
      old.ok() && !old->bytes().empty() && !old->bytes().starts_with('['))
    return BadInput(
        "%s holds something other than results, and would be replaced. Name another file.",
        path.string());
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  return std::make_unique<CocoResults>(std::move(file), predictor, samples);
}

}  // namespace octavo
