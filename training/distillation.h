// Stages that learn from a teacher's outputs.
#pragma once

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// A teacher's tensors are in the state under their own names, after this.
inline constexpr char kTeacherPrefix[] = "teacher/";

inline bool IsTeacherState(const std::string& tensor) { return tensor.starts_with(kTeacherPrefix); }

// A job without labels keeps its first weights under this, from the stage that first changes them.
inline constexpr char kReferencePrefix[] = "reference/";

// Does that, unless it has been done.
absl::Status KeepReference(Session& session, TrainingJob& job);

// Emits a float model whose tensors have `prefix` before their names, unless that is empty.
Values LowerCopy(const ModelGraph& model, const std::string& prefix, StepGraph& step,
                 const Values& inputs, DType precision);

// At the start of a stage that distills: puts its teacher into every rank's state, so that a
// checkpoint needs no other file.
absl::Status LoadTeacher(Session& session, TrainingJob& job, int stage);

// Emits the recipe's teacher, and returns how far each sample's outputs are from the teacher's.
ValueId DistillationLoss(StepGraph& step, const StepRecipe& recipe, const Values& inputs,
                         const Values& outputs, DType precision);

}  // namespace octavo
