#include "training/distillation.h"

#include "graph/ir/serialize.h"
#include "graph/passes/lower.h"

namespace octavo {

absl::Status LoadTeacher(Session& session, TrainingJob& job, int stage) {
  State& state = session.state();
  TensorMap tensors, renamed;
  if (!job.spec().train().stages(stage).distill().has_teacher()) {
    ASSIGN_OR_RETURN(tensors, state.Save([&](const std::string& name) {
      return job.model.Find(name) != kNone;
    }));
  } else {
    if (session.communicator().leads()) {
      tensors = std::exchange(job.teachers.at(stage).tensors, {});
      *job.manifest().mutable_progress()->mutable_current()->mutable_teacher() =
          ToProto(job.teachers.at(stage).model);
    }
    RETURN_IF_ERROR(session.Share(tensors));
  }
  for (auto& [name, tensor] : tensors) renamed[kTeacherPrefix + name] = std::move(tensor);
  return session.communicator().Agree(state.Load(renamed));
}

ValueId DistillationLoss(StepGraph& step, const StepRecipe& recipe, const Values& inputs,
                         const Values& outputs, DType precision) {
  ModelGraph teacher;
  for (Value value : recipe.teacher->values()) {
    if (value.persistent()) value = {value.type, Role::kState, kTeacherPrefix + value.name};
    teacher.AddValue(std::move(value));
  }
  for (Node node : recipe.teacher->nodes()) {
    node.layer = step.layer();
    teacher.AddCopy(std::move(node));
  }
  for (const ValueId id : recipe.teacher->outputs()) teacher.AddOutput(id);
  const Values taught = LowerFloat(teacher, {step}, inputs, precision);
  return recipe.task.DistanceFromTeacher(step, outputs, taught, recipe.distill);
}

}  // namespace octavo
