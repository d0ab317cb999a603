#include <algorithm>

#include "data/images/framing.h"
#include "data/images/image_file.h"
#include "formats/description.h"
#include "formats/png_writer.h"
#include "models/model.h"
#include "training/predictions/predictions.h"
#include "training/tasks/logits.h"

namespace octavo {
namespace {

class MaskFolder final : public PngFolder {
 public:
  MaskFolder(Path folder, const Predictor& predictor, const Dataset& samples)
      : PngFolder(std::move(folder), samples),
        size_(SizeOfImage(InputShape(predictor.model))),
        framing_(size_, FramingOf(predictor.manifest)),
        values_(predictor.manifest.preprocessing().mask_values().begin(),
                predictor.manifest.preprocessing().mask_values().end()) {}

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    if (outputs.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const View view, ViewOf(index));
    const size_t logits = outputs[0].size() / size_.pixels();
    std::vector<int32_t> seen(size_.pixels()), mask;
    for (size_t pixel = 0; pixel < seen.size(); ++pixel)
      seen[pixel] = values_[BestClass(outputs[0].subspan(pixel * logits, logits))];
    for (int y = 0; y < view.image.height; ++y) {
      for (int x = 0; x < view.image.width; ++x) {
        const double row = std::floor(view.y.FromImage(y + 0.5)),
                     column = std::floor(view.x.FromImage(x + 0.5));
        const bool inside = row >= 0 && row < size_.height && column >= 0 && column < size_.width;
        mask.push_back(inside ? seen[static_cast<size_t>(row * size_.width + column)] : values_[0]);
      }
    }
    return WriteMask(PathFor(index), view.image.width, mask, values_);
  }

 private:
  absl::StatusOr<View> ViewOf(int64_t index) const {
    if (samples().facts().array) return View::Whole(size_);
    std::string buffer;
    ASSIGN_OR_RETURN(const ImageFile file, ImageFile::Open(samples().PlaceOfImage(index), buffer));
    return framing_.Choose(file.size());
  }

  Size size_;
  Framing framing_;
  std::vector<int32_t> values_;  // Per class.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Predictions>> BeginMasks(const Path& path,
                                                        const Predictor& predictor,
                                                        const Dataset& samples) {
  if (!NamesFolder(path)) return UnknownFormat(path, "a folder for masks");
  RETURN_IF_ERROR(MakeEmptyFolder(path, "masks"));
  return std::make_unique<MaskFolder>(path, predictor, samples);
}

}  // namespace octavo
