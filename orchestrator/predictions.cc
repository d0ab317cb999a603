#include "orchestrator/predictions.h"

#include "absl/strings/ascii.h"
#include "formats/csv_writer.h"
#include "formats/npy_writer.h"

namespace octavo {
namespace {

class OneFile : public Predictions {
 public:
  explicit OneFile(std::unique_ptr<AtomicFile> file) : file_(std::move(file)) {}

  absl::Status Commit() final {
    RETURN_IF_ERROR(file_->Write(unwritten_));
    return file_->Commit();
  }

 protected:
  absl::Status Write(std::string_view bytes) {
    constexpr size_t kStretch = 1 << 16;
    unwritten_ += bytes;
    return unwritten_.size() < kStretch ? absl::OkStatus()
                                        : file_->Write(std::exchange(unwritten_, {}));
  }

 private:
  std::unique_ptr<AtomicFile> file_;
  std::string unwritten_;
};

class OutputArray final : public OneFile {
 public:
  OutputArray(std::unique_ptr<AtomicFile> file, int64_t width)
      : OneFile(std::move(file)), skipped_(width, NAN) {}

  absl::Status Add(int64_t /*index*/, const SampleOutputs& outputs) override {
    const std::span<const float> row = outputs.empty() ? skipped_ : outputs[0];
    return Write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  }

 private:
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

}  // namespace

absl::StatusOr<std::unique_ptr<Predictions>> BeginPredictions(const Path& path,
                                                              const Workload& workload,
                                                              const Dataset& samples, int top) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  const Task& task = *workload.task;
  if (top > 1 && (extension != ".csv" || task.Columns(top) == task.Columns(1)))
    return BadInput("--top is for the classes of a .csv file. Leave it out.");
  const bool masks = IsSegmentation(workload.manifest());
  if (masks && (extension.empty() || IsFolder(path))) return BeginMasks(path, workload, samples);
  if (extension == ".csv" && !masks) {
    ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
    return std::make_unique<AnswerTable>(std::move(file), task, samples, top);
  }
  if (extension != ".npy")
    return BadInput("%s: name %s, or a .npy file for the model's outputs.", path.string(),
                    masks ? "a folder for masks" : "a .csv file for answers");
  const Shape output = SampleShape(workload.model.shape(workload.model.outputs()[0]));
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file,
                   BeginNpy(path, Batched(samples.size(), output)));
  return std::make_unique<OutputArray>(std::move(file), Elements(output));
}

}  // namespace octavo
