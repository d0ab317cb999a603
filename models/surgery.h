// Changes to a finished model.
#pragma once

#include "models/builder.h"

namespace octavo {

// Only what `outputs` depend on, with those as its outputs.
NewModel EndingAt(const NewModel& model, const Values& outputs);

// The output of the last layer that `pattern` covers, or kNone.
ValueId OutputOf(const ModelGraph& model, const std::string& pattern);

// The head is the last conv or dense layer, with what follows it; a detector has one before each of
// its class outputs. These are their tensors.
Values HeadOf(const ModelGraph& model);

// Has a detector's new heads start out sure that there is no object, or the background would swamp
// its loss.
void ExpectFewObjects(NewModel& model);

// The model with a new head of so many outputs, whose tensors have initializers.
absl::StatusOr<NewModel> WithNewHead(NewModel model, int64_t outputs);

}  // namespace octavo
