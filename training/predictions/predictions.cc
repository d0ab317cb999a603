#include "training/predictions/predictions.h"

#include "absl/strings/ascii.h"
#include "data/labels/classes.h"
#include "formats/csv_writer.h"

namespace octavo {
namespace {

class AnswerTable final : public OneFile {
 public:
  // `labels` has the model's name for each of the samples' classes.
  AnswerTable(std::unique_ptr<AtomicFile> file, const Task& task, const Dataset& samples,
              PredictionOptions options, std::vector<std::string> labels)
      : OneFile(std::move(file)),
        task_(task),
        samples_(samples),
        options_(options),
        columns_(task.Columns(options.top)),
        labels_(std::move(labels)) {}

  absl::Status Add(int64_t index, const SampleOutputs& outputs) override {
    if (index == 0) RETURN_IF_ERROR(WriteRow("name", columns_, LabelColumns()));
    return WriteRow(samples_.Name(index),
                    outputs.empty() ? std::vector<std::string>(columns_.size())
                                    : task_.Predict(outputs, options_.top),
                    LabelCells(samples_, index, labels_));
  }

 private:
  std::vector<std::string> LabelColumns() const {
    if (samples_.facts().target.empty()) return {"label"};
    std::vector<std::string> names = columns_;
    for (std::string& name : names) name.insert(0, "label_");
    return names;
  }

  absl::Status WriteRow(const std::string& name, std::vector<std::string> cells,
                        const std::vector<std::string>& labels) {
    cells.insert(cells.begin(), name);
    if (options_.with_labels) cells.insert(cells.end(), labels.begin(), labels.end());
    return Write(CsvLine(cells));
  }

  const Task& task_;
  const Dataset& samples_;
  PredictionOptions options_;
  std::vector<std::string> columns_, labels_;
};

absl::StatusOr<std::vector<std::string>> LabelNames(const Predictor& predictor,
                                                    const Dataset& samples) {
  const std::vector<std::string> classes(predictor.manifest.classes().begin(),
                                         predictor.manifest.classes().end());
  std::vector<std::string> names = samples.facts().classes;
  if (classes.empty()) return names;
  ASSIGN_OR_RETURN(const std::vector<double> places,
                   PlacesAmong(names, classes, "data.validation",
                               /*listed=*/!predictor.job.model().classes().names().empty()));
  for (size_t i = 0; i < names.size(); ++i) names[i] = classes[static_cast<size_t>(places[i])];
  return names;
}

}  // namespace

std::vector<std::string> LabelCells(const Dataset& samples, int64_t index,
                                    const std::vector<std::string>& classes) {
  std::vector<double> labels(Elements(samples.facts().target), samples.Label(index));
  if (!samples.facts().target.empty()) samples.ReadTarget(index, labels);
  std::vector<std::string> cells;
  cells.reserve(labels.size());
  for (const double label : labels)
    cells.push_back(std::isnan(label) ? ""
                    : classes.empty() ? absl::StrFormat("%.15g", label)
                                      : classes[static_cast<size_t>(label)]);
  return cells;
}

Path PngFolder::PathFor(int64_t index, const char* extension) {
  Path given;
  for (const Path& part : Path(samples_.Name(index)).relative_path()) {
    if (part != "..") given /= part;
  }
  Path name = Path(given).replace_extension(extension);
  while (!names_.insert(name).second) name = given += extension;
  return folder_ / name;
}

bool HasExtension(const Path& path, std::string_view extension) {
  return absl::AsciiStrToLower(path.extension().string()) == extension;
}

absl::Status MakeEmptyFolder(const Path& folder, const char* contents) {
  std::error_code error;
  if (Exists(folder) && !std::filesystem::is_empty(folder, error))
    return BadInput("%s is not empty, and %s could replace its files. Name a new folder.",
                    folder.string(), contents);
  return MakeFolders(folder);
}

absl::Status UnknownFormat(const Path& path, const char* choices) {
  return BadInput("%s: name %s, or a .npy file for the model's outputs.", path.string(), choices);
}

absl::StatusOr<std::unique_ptr<Predictions>> BeginTable(const Path& path,
                                                        const Predictor& predictor,
                                                        const Dataset& samples,
                                                        const PredictionOptions& options) {
  if (predictor.task.Columns(options.top).empty())
    return BadInput("%s: the model's outputs make no table. Name a .npy file for them.",
                    path.string());
  if (!HasExtension(path, ".csv")) return UnknownFormat(path, "a .csv file for answers");
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  ASSIGN_OR_RETURN(std::vector<std::string> labels, LabelNames(predictor, samples));
  return std::make_unique<AnswerTable>(std::move(file), predictor.task, samples, options,
                                       std::move(labels));
}

absl::StatusOr<std::unique_ptr<Predictions>> BeginPredictions(const Path& path,
                                                              const Predictor& predictor,
                                                              const Dataset& samples,
                                                              PredictionOptions options) {
  const Task& task = predictor.task;
  if (options.top > 1 &&
      (!HasExtension(path, ".csv") || task.Columns(options.top) == task.Columns(1)))
    return BadInput("--top is for the classes of a .csv file. Leave it out.");
  if (HasExtension(path, ".npy") || HasExtension(path, ".npz"))
    return BeginArrays(path, predictor, samples.size(), options.raw);
  return task.BeginAnswers(path, predictor, samples, options);
}

}  // namespace octavo
