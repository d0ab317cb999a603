// Opens a workload's data. The leader's opening leaves the indexes that spare the others a scan.
#pragma once

#include "data/pipeline.h"
#include "orchestrator/model/new_model.h"
#include "orchestrator/workload.h"

namespace octavo {

// For a job at its start: opens the training data, and gives the manifest the classes, their
// weights and the preprocessing that follow from it. The workload has the draft of `model`.
absl::Status LearnFromData(Workload& workload, const ModelSource& model);

// These do nothing if the data is open already, or if the job has none.
absl::Status OpenTrainingData(Workload& workload);
absl::Status OpenValidationData(Workload& workload);
// After both: see TrainingJob::probe.
absl::Status OpenProbe(Workload& workload);

// For a job at its start: refuses preprocessing that would destroy its inputs.
absl::Status CheckPreprocessing(Workload& workload);

// How the workload reads the data under a job key, or with an empty key samples without labels.
DataContext ContextFor(const Workload& workload, const std::string& key);
Pipeline PipelineFor(const Workload& workload, const std::string& key);
// A second table is read like the first, where it does not say otherwise.
pb::Source::Csv ReadLikeTraining(const pb::Source::Csv& training, const pb::Source::Csv& own);

// The file or folder with a source's samples. It is empty for masks, boxes and synthetic data.
std::string SamplesPath(const pb::Source& source);
// Gives `data` its source.
absl::Status Connect(OpenData& data, const Pipeline& pipeline);

}  // namespace octavo
