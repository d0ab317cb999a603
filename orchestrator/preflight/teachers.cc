#include "orchestrator/preflight/teachers.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "formats/description.h"
#include "formats/units.h"
#include "graph/ir/serialize.h"
#include "models/anchors.h"
#include "models/model.h"
#include "models/stored_model.h"
#include "orchestrator/inputs.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

std::vector<Shape> OutputsOn(const ModelGraph& model, const Shape& sample) {
  const absl::StatusOr<ModelGraph> sized =
      InputShape(model).size() == sample.size() ? WithInput(model, sample) : BadInput("");
  std::vector<Shape> shapes;
  for (const ValueId id : sized.ok() ? sized->outputs() : Values())
    shapes.push_back(sized->shape(id));
  return shapes;
}

// Weights that have learned to be rounded to a few bits make a poor float model.
void WarnOfFewBits(const Workload& teacher, int stages_before, std::vector<std::string>& warnings) {
  const auto& stages = teacher.spec().train().stages();
  if (std::none_of(stages.begin(), stages.begin() + stages_before,
                   [](const pb::Stage& stage) { return ModeOf(stage).trains_quantized(); }) ||
      std::ranges::none_of(teacher.quantized_model.layers(),
                           [](const FusedLayer& layer) { return layer.weight_bits < 8; }))
    return;
  warnings.emplace_back(
      "A teacher runs in float, and this one has been trained for weights of under 8 bits. A float "
      "stage's checkpoint teaches better.");
}

// For the job's own model, as it is when that stage begins.
absl::Status CheckOwnTeacher(const Workload& w, int stage, std::vector<std::string>& warnings) {
  const auto& stages = w.spec().train().stages();
  const pb::Model& model = w.spec().model();
  WarnOfFewBits(w, stage, warnings);
  if (std::any_of(stages.begin(), stages.begin() + stage,
                  [&](const pb::Stage& earlier) { return w.StepsOf(earlier) > 0; }))
    return absl::OkStatus();
  if (!model.has_weights() && !model.has_onnx())
    return BadInput(
        "train.stages.%d.distill has no stage before it to learn from. Name a checkpoint as its "
        "teacher.",
        stage);
  if (model.has_cut() || model.has_classes())
    warnings.emplace_back(
        "The teacher is the model as it is loaded. If that has a new head, train it in a float "
        "stage first.");
  return absl::OkStatus();
}

absl::StatusOr<Teacher> ReadTeacher(const Path& path, const Workload& student,
                                    std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(Workload teacher, ReadCheckpointInput(path, {}));
  WarnOfFewBits(
      teacher,
      std::min(StagesBegun(teacher.manifest().progress()), teacher.spec().train().stages_size()),
      warnings);
  RETURN_IF_ERROR(CheckCustomOps(teacher.model, teacher.manifest()));
  const auto& classes = teacher.manifest().classes();
  if (!std::ranges::equal(classes, student.manifest().classes()))
    return BadInput(
        "its classes (%s) are not the job's, in the same order. Set model.classes to them.",
        Listed({classes.begin(), classes.end()}));
  const Json theirs = DescribePreprocessing(teacher.manifest()),
             ours = DescribePreprocessing(student.manifest());
  for (const char* key : {"divide_by", "columns", "categories", "mean", "std"}) {
    if (theirs.value(key, Json()) != ours.value(key, Json()))
      return BadInput(
          "its preprocessing has another '%s' than the job's. Use the same data.normalize and "
          "columns; octavo inspect --json shows them.",
          key);
  }
  if (student.data_version() != DataVersion::kFirst &&
      UnitsOf(teacher.manifest()) != UnitsOf(student.manifest()))
    return BadInput(
        "its outputs are on another scale than the job's. Train both on the same data, or start "
        "from it with model.weights.");
  const Shape& sample = student.train.source->facts().sample.shape;
  if (OutputsOn(teacher.model, sample) != OutputsOn(student.model, sample) ||
      !SameAnchors(teacher.spec(), student.spec()))
    return BadInput(
        "for samples of %s it does not give outputs like the job's model. Use one with the same "
        "model.input, anchors, regions and loss.",
        ToString(sample));
  std::erase_if(teacher.checkpoint.tensors,
                [&](const auto& entry) { return teacher.model.Find(entry.first) == kNone; });
  return Teacher{std::move(teacher.model), std::move(teacher.checkpoint.tensors)};
}

}  // namespace

absl::Status ReadTeachers(Workload& w, std::vector<std::string>& warnings) {
  const pb::Progress& progress = w.manifest().progress();
  for (int i = progress.finished_size(); i < w.spec().train().stages_size(); ++i) {
    const pb::Stage& stage = w.spec().train().stages(i);
    if (i == progress.finished_size() && progress.has_current()) {
      if (progress.current().has_teacher()) {
        ASSIGN_OR_RETURN(w.teachers[i].model, ModelFromProto(progress.current().teacher()));
      }
    } else if (Distills(stage) && stage.distill().has_teacher()) {
      absl::StatusOr<Teacher> teacher = ReadTeacher(stage.distill().teacher(), w, warnings);
      RETURN_IF_ERROR(At(absl::StrCat("train.stages.", i, ".distill.teacher"), teacher.status()));
      w.teachers[i] = *std::move(teacher);
    } else if (Distills(stage)) {
      RETURN_IF_ERROR(CheckOwnTeacher(w, i, warnings));
    }
  }
  return absl::OkStatus();
}

}  // namespace octavo
