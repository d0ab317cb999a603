#include "orchestrator/teachers.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "formats/export.h"
#include "graph/model.h"
#include "graph/serialize.h"
#include "orchestrator/inputs.h"

namespace octavo {
namespace {

Shape OutputFor(const Graph& model, const Shape& sample) {
  const absl::StatusOr<Graph> sized =
      InputShape(model).size() == sample.size() ? WithInput(model, sample) : BadInput("");
  return sized.ok() ? sized->shape(sized->outputs()[0]) : Shape();
}

absl::StatusOr<Teacher> ReadTeacher(const Path& path, const Workload& student) {
  ASSIGN_OR_RETURN(Workload teacher, ReadCheckpointInput(path, {}));
  RETURN_IF_ERROR(CheckCustomOps(teacher.model, Listed({teacher.manifest().plugins().begin(),
                                                        teacher.manifest().plugins().end()})));
  const auto& classes = teacher.manifest().classes();
  if (!std::ranges::equal(classes, student.manifest().classes()))
    return BadInput(
        "its classes (%s) are not the job's, in the same order. Set model.classes to them.",
        Listed({classes.begin(), classes.end()}));
  const Json theirs = DescribePreprocessing(teacher.manifest()),
             ours = DescribePreprocessing(student.manifest());
  for (const char* key : {"divide_by", "columns", "mean", "std"}) {
    if (theirs.value(key, Json()) != ours.value(key, Json()))
      return BadInput(
          "its preprocessing has another '%s' than the job's. Use the same data.normalize and "
          "columns; octavo inspect --json shows them.",
          key);
  }
  const Shape& sample = student.train.source->facts().sample.shape;
  if (OutputFor(teacher.model, sample) != OutputFor(student.model, sample))
    return BadInput(
        "for samples of %s it does not give outputs like the job's model. Use one with the same "
        "model.input and loss.",
        ToString(sample));
  std::erase_if(teacher.checkpoint.tensors,
                [&](const auto& entry) { return teacher.model.Find(entry.first) == kNone; });
  return Teacher{std::move(teacher.model), std::move(teacher.checkpoint.tensors)};
}

}  // namespace

absl::Status ReadTeachers(Workload& w) {
  const pb::Progress& progress = w.manifest().progress();
  for (int i = progress.finished_size(); i < w.spec().train().stages_size(); ++i) {
    const pb::Stage& stage = w.spec().train().stages(i);
    if (i == progress.finished_size() && progress.has_current()) {
      if (progress.current().has_teacher()) {
        ASSIGN_OR_RETURN(w.teachers[i].model, ModelFromProto(progress.current().teacher()));
      }
    } else if (Distills(stage) && stage.distill().has_teacher()) {
      absl::StatusOr<Teacher> teacher = ReadTeacher(stage.distill().teacher(), w);
      RETURN_IF_ERROR(At(absl::StrCat("train.stages.", i, ".distill.teacher"), teacher.status()));
      w.teachers[i] = *std::move(teacher);
    } else if (Distills(stage) && i == 0 && !w.spec().model().has_weights() &&
               !w.spec().model().has_onnx()) {
      return BadInput(
          "train.stages.0.distill has no stage before it to learn from. Name a checkpoint as its "
          "teacher.");
    }
  }
  return absl::OkStatus();
}

absl::Status SeatTeacher(Coordinator& coordinator, Workload& w, int stage) {
  State& state = coordinator.worker().state;
  TensorMap tensors, renamed;
  if (!w.spec().train().stages(stage).distill().has_teacher()) {
    ASSIGN_OR_RETURN(
        tensors, state.Save([&](const std::string& name) { return w.model.Find(name) != kNone; }));
  } else {
    if (coordinator.world().leads()) {
      tensors = std::exchange(w.teachers.at(stage).tensors, {});
      *w.manifest().mutable_progress()->mutable_current()->mutable_teacher() =
          ToProto(w.teachers.at(stage).model);
    }
    RETURN_IF_ERROR(coordinator.Share(tensors));
  }
  for (auto& [name, tensor] : tensors) renamed[kTeacherPrefix + name] = std::move(tensor);
  return coordinator.world().Agree(state.Load(renamed));
}

}  // namespace octavo
