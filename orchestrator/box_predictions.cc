
#include "data/classes.h"
#include "data/images/colour.h"
#include "data/images/drawing.h"
#include "data/images/framing.h"
#include "data/images/image_file.h"
#include "formats/json.h"
#include "formats/png_writer.h"
#include "graph/model.h"
#include "orchestrator/predictions.h"

namespace octavo {
namespace {

Size SizeOfImage(const Shape& shape) {
  return {static_cast<int>(shape[1]), static_cast<int>(shape[0])};
}

std::vector<Detection> DetectionsOn(Size image, const Workload& w, const SampleOutputs& outputs) {
  const Framing framing(SizeOfImage(InputShape(w.model)), w.spec().data().resize());
  return DetectionsIn(framing.Choose(image, Random(0, RandomUse::kAugment)).frame(),
                      outputs.back());
}

// Images and classes have the ids of the samples' own annotations, where they have some.
class CocoResults final : public OneFile {
 public:
  CocoResults(std::unique_ptr<AtomicFile> file, const Workload& w, const Dataset& samples)
      : OneFile(std::move(file)),
        workload_(w),
        samples_(samples),
        category_ids_(w.manifest().preprocessing().category_ids().begin(),
                      w.manifest().preprocessing().category_ids().end()) {
    const Dataset::Facts& facts = samples.facts();
    const auto places =
        PlacesAmong(facts.classes, {w.manifest().classes().begin(), w.manifest().classes().end()},
                    "", !w.spec().model().classes().names().empty());
    for (size_t i = 0; places.ok() && i < facts.category_ids.size(); ++i)
      category_ids_[static_cast<size_t>((*places)[i])] = facts.category_ids[i];
  }

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    std::string text = index == 0 ? "[" : "";
    ASSIGN_OR_RETURN(const std::vector<Detection> found, Found(index, outputs));
    const std::string id = samples_.Boxes(index).image_id, name = samples_.Name(index);
    for (const auto& [box, score, label] : found) {
      const Json entry = {
          {"image_id", id.empty() ? Json(name) : Json::parse(id)},
          {"category_id", Json::parse(category_ids_[label], nullptr, /*allow_exceptions=*/false)},
          {"bbox", {box.left, box.top, box.width, box.height}},
          {"score", score},
          {"file_name", name},
          {"class", workload_.manifest().classes(label)}};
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
        return DetectionsOn(SizeOfImage(array->shape), workload_, outputs);
      return DetectionsIn(View::Whole(SizeOfImage(InputShape(workload_.model))).frame(),
                          outputs.back());
    }
    std::string buffer;
    ASSIGN_OR_RETURN(const ImageFile file, ImageFile::Open(samples_.File(index), buffer));
    return DetectionsOn(file.size(), workload_, outputs);
  }

  const Workload& workload_;
  const Dataset& samples_;
  std::vector<std::string> category_ids_;
  const char* separator_ = "\n";
};

class BoxPictures final : public PngFolder {
 public:
  BoxPictures(Path folder, const Workload& w, const Dataset& samples)
      : PngFolder(std::move(folder), samples), workload_(w) {}

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    if (outputs.empty()) return absl::OkStatus();
    std::string buffer;
    ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open(samples().File(index), buffer));
    Picture picture;
    RETURN_IF_ERROR(file.Decode(AllOf(file.size()), picture));
    ConvertChannels(picture, 3);
    const bool job_chooses = workload_.spec().train().loss().detection().min_score() !=
                             pb::Loss::Detection().min_score();
    const std::vector<Detection> found = DetectionsOn(file.size(), workload_, outputs);
    for (auto last = found.rbegin(); last != found.rend(); ++last) {
      if (job_chooses || last->score >= kWorthDrawing)
        DrawBox(picture, last->box, last->label,
                absl::StrFormat("%.24s %.0f%%", workload_.manifest().classes(last->label),
                                100 * last->score));
    }
    return WriteRgb(PathFor(index), file.size().width, file.size().height, picture.data());
  }

 private:
  static constexpr float kWorthDrawing = 0.4F;

  const Workload& workload_;
};

}  // namespace

std::unique_ptr<Predictions> NewCocoResults(std::unique_ptr<AtomicFile> file,
                                            const Workload& workload, const Dataset& samples) {
  return std::make_unique<CocoResults>(std::move(file), workload, samples);
}

std::unique_ptr<Predictions> NewBoxPictures(const Path& folder, const Workload& workload,
                                            const Dataset& samples) {
  return std::make_unique<BoxPictures>(folder, workload, samples);
}

}  // namespace octavo
