#pragma once

#include <memory>
#include <set>
#include <utility>

#include "base/files.h"
#include "data/dataset.h"
#include "training/tasks/task.h"

namespace octavo {

// The model whose outputs are written. Its parts must outlive the predictions.
struct Predictor {
  const pb::JobSpec& job;
  const pb::Manifest& manifest;
  const ModelGraph& model;
  const Task& task;
};

struct PredictionOptions {
  int top = 1;               // The best answers for each sample, in a table.
  bool raw = false;          // Whether an array gets a regression's outputs as they are.
  bool with_labels = false;  // Whether a table gets the true labels too.
};

// A file of predictions, which appears only when it is complete.
class Predictions {
 public:
  virtual ~Predictions() = default;
  // For each sample in order. A skipped one has no outputs, and keeps its row.
  virtual absl::Status Add(int64_t index, const SampleOutputs& outputs) = 0;
  virtual absl::Status Commit() = 0;
};

class OneFile : public Predictions {
 public:
  explicit OneFile(std::unique_ptr<AtomicFile> file) : file_(std::move(file)) {}

  absl::Status Commit() final {
    RETURN_IF_ERROR(file_->Write(unwritten_));
    return file_->Commit();
  }

 protected:
  absl::Status Write(std::string_view bytes) {
    constexpr size_t kChunk = 1 << 16;
    unwritten_ += bytes;
    return unwritten_.size() < kChunk ? absl::OkStatus()
                                      : file_->Write(std::exchange(unwritten_, {}));
  }

 private:
  std::unique_ptr<AtomicFile> file_;
  std::string unwritten_;
};

// A PNG file for each image, under its name. Each appears once it is complete.
class PngFolder : public Predictions {
 public:
  PngFolder(Path folder, const Dataset& samples) : folder_(std::move(folder)), samples_(samples) {}
  absl::Status Commit() final { return absl::OkStatus(); }

 protected:
  const Dataset& samples() const { return samples_; }
  // One that no other sample has, inside the folder.
  Path PathFor(int64_t index, const char* extension = ".png");

 private:
  Path folder_;
  const Dataset& samples_;
  std::set<Path> names_;
};

// In the format that the path's extension names.
absl::StatusOr<std::unique_ptr<Predictions>> BeginPredictions(const Path& path,
                                                              const Predictor& predictor,
                                                              const Dataset& samples,
                                                              PredictionOptions options);

// The model's outputs: joined into rows in a .npy file, or under their names in an .npz file.
absl::StatusOr<std::unique_ptr<Predictions>> BeginArrays(const Path& path,
                                                         const Predictor& predictor,
                                                         int64_t samples, bool raw);

// For Task::BeginAnswers: a .csv file; a folder of masks; and COCO results or a folder of pictures.
absl::StatusOr<std::unique_ptr<Predictions>> BeginTable(const Path& path,
                                                        const Predictor& predictor,
                                                        const Dataset& samples,
                                                        const PredictionOptions& options);
absl::StatusOr<std::unique_ptr<Predictions>> BeginMasks(const Path& path,
                                                        const Predictor& predictor,
                                                        const Dataset& samples);
absl::StatusOr<std::unique_ptr<Predictions>> BeginBoxes(const Path& path,
                                                        const Predictor& predictor,
                                                        const Dataset& samples);

// A sample's true label, or each of its values. `classes` names those of `samples`, if it has any.
std::vector<std::string> LabelCells(const Dataset& samples, int64_t index,
                                    const std::vector<std::string>& classes);

// Of a detector's scored outputs, the one that holds its DetectionRows.
std::span<const float> DetectionRowsOf(const ModelGraph& model, const SampleOutputs& outputs);
inline constexpr float kScoreWorthDrawing = 0.4F;

// For those that begin a file.
bool HasExtension(const Path& path, std::string_view extension);
inline bool NamesFolder(const Path& path) { return !path.has_extension() || IsFolder(path); }
// Refuses a folder that has files, which `contents` could replace.
absl::Status MakeEmptyFolder(const Path& folder, const char* contents);
// The error for a path that is none of the task's `choices`.
absl::Status UnknownFormat(const Path& path, const char* choices);

}  // namespace octavo
