#include "training/distillation.h"

#include "graph/ir/serialize.h"
#include "graph/passes/lower.h"

namespace octavo {

namespace {

absl::Status LoadUnder(Session& session, const std::string& prefix, TensorMap&& tensors) {
  TensorMap renamed;
  for (auto& [name, tensor] : tensors) renamed[prefix + name] = std::move(tensor);
  return session.communicator().Agree(session.state().Load(renamed));
}

// The model's tensors as they are now or, if the job keeps those, as they were at first.
absl::StatusOr<TensorMap> FloatWeights(Session& session, const TrainingJob& job) {
  const std::string prefix = job.manifest().keeps_reference() ? kReferencePrefix : "";
  ASSIGN_OR_RETURN(TensorMap stored, session.state().Save([&](const std::string& name) {
    return name.starts_with(prefix) && job.model.Find(name.substr(prefix.size())) != kNone;
  }));
  TensorMap tensors;
  for (auto& [name, tensor] : stored) tensors[name.substr(prefix.size())] = std::move(tensor);
  return tensors;
}

}  // namespace

absl::Status LoadTeacher(Session& session, TrainingJob& job, int stage) {
  TensorMap tensors;
  if (!job.spec().train().stages(stage).distill().has_teacher()) {
    ASSIGN_OR_RETURN(tensors, FloatWeights(session, job));
  } else {
    if (session.communicator().leads()) {
      tensors = std::exchange(job.teachers.at(stage).tensors, {});
      *job.manifest().mutable_progress()->mutable_current()->mutable_teacher() =
          ToProto(job.teachers.at(stage).model);
    }
    RETURN_IF_ERROR(session.Share(tensors));
  }
  return LoadUnder(session, kTeacherPrefix, std::move(tensors));
}

absl::Status KeepReference(Session& session, TrainingJob& job) {
  ASSIGN_OR_RETURN(TensorMap tensors, FloatWeights(session, job));
  job.manifest().set_keeps_reference(true);
  return LoadUnder(session, kReferencePrefix, std::move(tensors));
}

Values LowerCopy(const ModelGraph& model, const std::string& prefix, StepGraph& step,
                 const Values& inputs, DType precision) {
  ModelGraph copy;
  for (Value value : model.values()) {
    if (value.persistent() && !prefix.empty())
      value = {value.type, Role::kState, prefix + value.name};
    copy.AddValue(std::move(value));
  }
  for (Node node : model.nodes()) {
    node.layer = step.layer();
    copy.AddCopy(std::move(node));
  }
  for (const ValueId id : model.outputs()) copy.AddOutput(id);
  return LowerFloat(copy, {step}, inputs, precision);
}

ValueId DistillationLoss(StepGraph& step, const StepRecipe& recipe, const Values& inputs,
                         const Values& outputs, DType precision) {
  const Values taught = LowerCopy(*recipe.teacher, kTeacherPrefix, step, inputs, precision);
  return recipe.task.DistanceFromTeacher(step, outputs, taught, recipe.distill);
}

}  // namespace octavo
