// Changes to a finished model.
#pragma once

#include "graph/builder.h"

namespace octavo {

// Only what `output` depends on, with that as the one output.
NewModel EndingAt(const NewModel& model, ValueId output);

// The output of the last layer that `pattern` covers, or kNone.
ValueId OutputOf(const Graph& model, const std::string& pattern);

// The head is the last conv or dense layer, with what follows it. These are its tensors.
Values HeadOf(const Graph& model);

// The model with a new head of so many outputs, whose tensors have initializers.
absl::StatusOr<NewModel> WithNewHead(NewModel model, int64_t outputs);

}  // namespace octavo
