#include "worker/predictions/predictions.h"

#include "absl/strings/ascii.h"
#include "formats/csv_writer.h"
#include "formats/npy_writer.h"

namespace octavo {
namespace {

// Several outputs are joined into one row.
class OutputArray final : public OneFile {
 public:
  OutputArray(std::unique_ptr<AtomicFile> file, size_t outputs, int64_t width)
      : OneFile(std::move(file)), outputs_(outputs), skipped_(width, NAN) {}

  absl::Status Add(int64_t /*index*/, const SampleOutputs& outputs) override {
    if (outputs.empty()) return WriteValues(skipped_);
    for (size_t i = 0; i < outputs_; ++i) RETURN_IF_ERROR(WriteValues(outputs[i]));
    return absl::OkStatus();
  }

 private:
  absl::Status WriteValues(std::span<const float> values) {
    return Write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }

  size_t outputs_;
  std::vector<float> skipped_;
};

class AnswerTable final : public OneFile {
 public:
  AnswerTable(std::unique_ptr<AtomicFile> file, const Task& task, const Dataset& samples, int top)
      : OneFile(std::move(file)),
        task_(task),
        samples_(samples),
        top_(top),
        columns_(task.Columns(top)) {}

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    if (index == 0) RETURN_IF_ERROR(WriteRow("name", columns_));
    return WriteRow(samples_.Name(index), outputs.empty()
                                              ? std::vector<std::string>(columns_.size())
                                              : task_.Predict(outputs, top_));
  }

 private:
  absl::Status WriteRow(const std::string& name, std::vector<std::string> cells) {
    cells.insert(cells.begin(), name);
    return Write(CsvLine(cells));
  }

  const Task& task_;
  const Dataset& samples_;
  int top_;
  std::vector<std::string> columns_;
};

absl::StatusOr<std::unique_ptr<Predictions>> BeginArray(const Path& path, const Graph& model,
                                                        int64_t samples) {
  int64_t width = 0;
  for (const ValueId id : model.outputs()) width += model.type(id).elements();
  const Shape row =
      model.outputs().size() > 1 ? Shape{width} : SampleShape(model.shape(model.outputs()[0]));
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, BeginNpy(path, Batched(samples, row)));
  return std::make_unique<OutputArray>(std::move(file), model.outputs().size(), width);
}

absl::StatusOr<std::unique_ptr<Predictions>> BeginFolder(const Path& folder,
                                                         const Predictor& predictor,
                                                         const Dataset& samples) {
  const bool boxes = IsDetection(predictor.job);
  if (boxes && samples.facts().array)
    return BadInput("%s: boxes are drawn on image files, not on arrays. Name a .json file.",
                    folder.string());
  std::error_code error;
  if (Exists(folder) && !std::filesystem::is_empty(folder, error))
    return BadInput("%s is not empty, and %s could replace its files. Name a new folder.",
                    folder.string(), boxes ? "pictures" : "masks");
  RETURN_IF_ERROR(MakeFolders(folder));
  return (boxes ? NewBoxPictures : NewMasks)(folder, predictor, samples);
}

}  // namespace

Path PngFolder::PathFor(int64_t index) {
  Path given;
  for (const Path& part : Path(samples_.Name(index)).relative_path()) {
    if (part != "..") given /= part;
  }
  Path name = Path(given).replace_extension(".png");
  while (!names_.insert(name).second) name = given += ".png";
  return folder_ / name;
}

absl::StatusOr<std::unique_ptr<Predictions>> BeginPredictions(const Path& path,
                                                              const Predictor& predictor,
                                                              const Dataset& samples, int top) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  const Task& task = predictor.task;
  if (top > 1 && (extension != ".csv" || task.Columns(top) == task.Columns(1)))
    return BadInput("--top is for the classes of a .csv file. Leave it out.");
  const bool masks = IsSegmentation(predictor.manifest), boxes = IsDetection(predictor.job);
  if ((masks || boxes) && (extension.empty() || IsFolder(path)))
    return BeginFolder(path, predictor, samples);
  if (extension == ".npy") return BeginArray(path, predictor.model, samples.size());
  if (masks || extension != (boxes ? ".json" : ".csv"))
    return BadInput("%s: name %s, or a .npy file for the model's outputs.", path.string(),
                    masks   ? "a folder for masks"
                    : boxes ? "a .json file for COCO results, a folder for pictures"
                            : "a .csv file for answers");
  if (const absl::StatusOr<MappedFile> old = MappedFile::Open(path);
      boxes && old.ok() && !old->bytes().empty() && !old->bytes().starts_with('['))
    return BadInput(
        "%s holds something other than results, and would be replaced. Name another file.",
        path.string());
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  if (boxes) return NewCocoResults(std::move(file), predictor, samples);
  return std::make_unique<AnswerTable>(std::move(file), task, samples, top);
}

}  // namespace octavo
