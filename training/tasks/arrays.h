// For the tasks whose label is an array. Several outputs give its values one after another.
#pragma once

#include "training/tasks/task.h"

namespace octavo {

// Refuses a model whose outputs do not make an array of that shape, which `because` explains.
absl::Status CheckGivesArray(const ModelGraph& model, const Shape& shape,
                             const std::string& because);
// As one row for each sample.
ValueId JoinedOutputs(StepGraph& step, const Values& outputs);
std::vector<float> JoinedOutputs(const SampleOutputs& outputs);
// Adds the labels to a step, as rows like those.
ValueId LabelRows(StepGraph& step, ValueId rows, const Shape& label);

}  // namespace octavo
