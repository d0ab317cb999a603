// Opens a workload's data. The leader's opening leaves the indexes that spare the others a scan.
#pragma once

#include "orchestrator/new_model.h"
#include "orchestrator/workload.h"

namespace octavo {

// For a job at its start: opens the training data, and gives the manifest the classes, their
// weights and the preprocessing that follow from it. The workload has the draft of `model`.
absl::Status LearnFromData(Workload& workload, const ModelSource& model);

// These do nothing if the data is open already, or if the job has none.
absl::Status OpenTrainingData(Workload& workload);
absl::Status OpenValidationData(Workload& workload);

// Samples without labels, from an image, a folder, a CSV or a NumPy file.
absl::StatusOr<OpenData> OpenInput(const Workload& workload, const Path& path);

}  // namespace octavo
