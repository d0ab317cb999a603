// Writes a model's outputs as NumPy arrays.
#include <cmath>

#include "formats/description.h"
#include "formats/npy_writer.h"
#include "formats/units.h"
#include "training/predictions/predictions.h"

namespace octavo {

namespace {

// One sample's outputs as bytes: in the user's units if there are any, and NaN if it was skipped.
class OutputBytes {
 public:
  OutputBytes(const Predictor& predictor, bool raw)
      : model_(predictor.model), units_(raw ? std::nullopt : UnitsOf(predictor.manifest)) {}

  std::vector<std::string> Of(const SampleOutputs& outputs) const {
    std::vector<std::string> all;
    for (int64_t place = 0; const ValueId id : model_.outputs()) {
      std::vector<float> values(model_.type(id).elements(), NAN);
      if (!outputs.empty()) std::ranges::copy(outputs[all.size()], values.begin());
      for (size_t i = 0; units_ && i < values.size(); ++i)
        values[i] = static_cast<float>(units_->Of(place++, values[i]));
      all.emplace_back(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    }
    return all;
  }

 private:
  const ModelGraph& model_;
  std::optional<Units> units_;
};

class JoinedArray final : public OneFile {
 public:
  JoinedArray(std::unique_ptr<AtomicFile> file, OutputBytes bytes)
      : OneFile(std::move(file)), bytes_(std::move(bytes)) {}

  absl::Status Add(int64_t /*index*/, const SampleOutputs& outputs) override {
    for (const std::string& output : bytes_.Of(outputs)) RETURN_IF_ERROR(Write(output));
    return absl::OkStatus();
  }

 private:
  OutputBytes bytes_;
};

// They are held in memory until all are there.
class NamedArrays final : public Predictions {
 public:
  NamedArrays(Path path, const ModelGraph& model, int64_t samples, OutputBytes bytes)
      : path_(std::move(path)), bytes_(std::move(bytes)) {
    for (const ValueId id : model.outputs()) {
      arrays_.emplace_back(PlainNameOfOutput(model, arrays_.size()),
                           NpyHeader(Batched(samples, SampleShape(model.shape(id)))));
    }
  }

  absl::Status Add(int64_t /*index*/, const SampleOutputs& outputs) override {
    for (size_t i = 0; const std::string& output : bytes_.Of(outputs))
      arrays_[i++].second += output;
    return absl::OkStatus();
  }

  absl::Status Commit() override { return WriteNpz(path_, arrays_); }

 private:
  Path path_;
  OutputBytes bytes_;
  std::vector<std::pair<std::string, std::string>> arrays_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Predictions>> BeginArrays(const Path& path,
                                                         const Predictor& predictor,
                                                         int64_t samples, bool raw) {
  const ModelGraph& model = predictor.model;
  if (HasExtension(path, ".npz")) {
    RETURN_IF_ERROR(AtomicFile::Create(path).status());  // For a message before the work.
    return std::make_unique<NamedArrays>(path, model, samples, OutputBytes(predictor, raw));
  }
  int64_t width = 0;
  for (const ValueId id : model.outputs()) width += model.type(id).elements();
  const Shape row =
      model.outputs().size() > 1 ? Shape{width} : SampleShape(model.shape(model.outputs()[0]));
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, BeginNpy(path, Batched(samples, row)));
  return std::make_unique<JoinedArray>(std::move(file), OutputBytes(predictor, raw));
}

}  // namespace octavo
