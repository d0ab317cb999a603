#include "data/images/colour.h"
#include "data/images/drawing.h"
#include "data/images/framing.h"
#include "data/images/image_file.h"
#include "data/labels/classes.h"
#include "formats/description.h"
#include "formats/json.h"
#include "formats/png_writer.h"
#include "models/model.h"
#include "training/predictions/predictions.h"

namespace octavo {
namespace {

std::vector<Detection> DetectionsOn(Size image, const Predictor& predictor,
                                    const SampleOutputs& outputs) {
  const Framing framing(SizeOfImage(InputShape(predictor.model)), FramingOf(predictor.manifest));
  return DetectionsIn(framing.Choose(image).frame(), outputs.back());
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
    ASSIGN_OR_RETURN(const std::vector<Detection> found, Found(index, outputs));
    const std::string id = samples_.Boxes(index).image_id, name = samples_.Name(index);
    for (const auto& [box, score, label] : found) {
      if (category_ids_[label].empty()) continue;
      const Json entry = {
          {"image_id", id.empty() ? Json(name) : Json::parse(id)},
          {"category_id", Json::parse(category_ids_[label], nullptr, /*allow_exceptions=*/false)},
          {"bbox", {box.left, box.top, box.width, box.height}},
          {"score", score},
          {"file_name", name},
          {"class", predictor_.manifest.classes(label)}};
      absl::StrAppend(&text, std::exchange(separator_, ",\n"), JsonText(entry));
      text.pop_back();
    }
    return Write(index + 1 == samples_.size() ? text + "\n]\n" : text);
  }

 private:
  absl::StatusOr<std::vector<Detection>> Found(int64_t index, const SampleOutputs& outputs) const {
    if (outputs.empty()) return std::vector<Detection>();
    if (const std::optional<TensorType>& array = samples_.facts().array) {
      if (samples_.facts().pixels() && array->shape.size() == 3)
        return DetectionsOn(SizeOfImage(array->shape), predictor_, outputs);
      return DetectionsIn(View::Whole(SizeOfImage(InputShape(predictor_.model))).frame(),
                          outputs.back());
    }
    std::string buffer;
    ASSIGN_OR_RETURN(const ImageFile file, ImageFile::Open(samples_.File(index), buffer));
    return DetectionsOn(file.size(), predictor_, outputs);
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
    ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open(samples().File(index), buffer));
    Picture picture;
    RETURN_IF_ERROR(file.Decode(AllOf(file.size()), picture));
    ConvertChannels(picture, 3);
    std::vector<Detection> found = DetectionsOn(file.size(), predictor_, outputs);
    std::erase_if(found, [](const Detection& one) { return one.score < kWorthDrawing; });
    for (const Detection& one : found) DrawBox(picture, one.box, one.label);
    for (auto last = found.rbegin(); last != found.rend(); ++last) {
      DrawCaption(picture, last->box, last->label,
                  absl::StrFormat("%.24s %.0f%%", predictor_.manifest.classes(last->label),
                                  100 * last->score));
    }
    return WriteRgb(PathFor(index), file.size().width, file.size().height, picture.data());
  }

 private:
  static constexpr float kWorthDrawing = 0.4F;

  Predictor predictor_;
};

}  // namespace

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
