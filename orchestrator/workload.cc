#include "orchestrator/workload.h"

#include "base/text.h"
#include "data/statistics.h"
#include "formats/checkpoint.h"
#include "graph/ir/serialize.h"
#include "models/model.h"
#include "models/regions.h"
#include "models/stored_model.h"
#include "orchestrator/datasets.h"
#include "orchestrator/model/conventions.h"
#include "orchestrator/model/hub_model.h"
#include "quant/quantized_model.h"
#include "training/calibration/calibration.h"

namespace octavo {
namespace {

absl::Status CheckTensors(const ModelGraph& model, const TensorMap& tensors) {
  for (const Value& value : model.values()) {
    if (!value.persistent() ||
        (tensors.contains(value.name) && tensors.at(value.name).type() == value.type))
      continue;
    return BadInput("The checkpoint has no tensor '%s' of shape %s, which its graph needs.",
                    value.name, ToString(value.type.shape));
  }
  return absl::OkStatus();
}

Workload WithoutModel(Job job, Checkpoint checkpoint) {
  Workload workload = {{std::move(checkpoint)}, std::move(job)};
  *workload.manifest().mutable_job() = workload.job.spec;
  workload.cache_budget =
      std::make_shared<std::atomic<int64_t>>(workload.spec().data().cache_mb() << 20);
  return workload;
}

// Fills in what follows from the manifest.
absl::StatusOr<Workload> WithModel(Workload workload) {
  ASSIGN_OR_RETURN(workload.model, ModelFromProto(workload.manifest().graph()));
  if (HasRegions(workload.model)) {
    ASSIGN_OR_RETURN(workload.model, WithSettings(std::move(workload.model),
                                                  OutputLoss(workload.manifest()).detection()));
    *workload.manifest().mutable_graph() = ToProto(workload.model);
  }
  RETURN_IF_ERROR(CheckTensors(workload.model, workload.checkpoint.tensors));
  ASSIGN_OR_RETURN(Scheme scheme, SchemeOf(workload.manifest()));
  workload.quantized_model = QuantizedModel(workload.model, std::move(scheme));
  workload.task = NewTask(workload.manifest());
  RETURN_IF_ERROR(workload.job.Locate(workload.task->CheckModel(workload.model)));
  return workload;
}

// The names of what an earlier run's calibration has made, as far as this job can go on from it.
std::set<std::string> UsableCalibration(Workload& w, const pb::Manifest& earlier,
                                        bool has_new_layers) {
  std::set<std::string> names;
  const bool is_same =
      !has_new_layers && earlier.job().target() == w.spec().target() &&
      earlier.job().quantization().SerializeAsString() ==
          w.spec().quantization().SerializeAsString() &&
      earlier.graph().SerializeAsString() == w.manifest().graph().SerializeAsString();
  if (is_same) {
    w.SetQuantizationChoices(earlier.choices());
    std::ranges::copy_if(Keys(w.checkpoint.tensors), std::inserter(names, names.end()),
                         IsQuantizationState);
  }
  if (is_same || earlier.has_choices() || AsksForMethods(w.spec().quantization())) return names;
  const QuantizedModel before(w.model, {w.target(), earlier.job().quantization()});
  for (const auto& [name, range] : w.quantized_model.ranges()) {
    const pb::Calibration& wanted = range.settings.calibration();
    const auto old = before.ranges().find(name);
    if (range.settings.range().empty() &&
        (wanted.kind_case() == pb::Calibration::KIND_NOT_SET ||
         (old != before.ranges().end() &&
          wanted.SerializeAsString() == old->second.settings.calibration().SerializeAsString())))
      names.insert(name);
  }
  return names;
}

// Of an earlier run's tensors beside the model's, those stay that this job has a use for.
void SettleOtherTensors(Workload& w, const pb::Manifest* earlier, bool has_new_layers) {
  TensorMap own = w.task->InitialTensors(w.model, w.spec().seed());
  const std::set<std::string> calibrated =
      earlier != nullptr ? UsableCalibration(w, *earlier, has_new_layers) : std::set<std::string>();
  const bool same_classes =
      earlier != nullptr && std::ranges::equal(earlier->classes(), w.manifest().classes());
  std::erase_if(w.checkpoint.tensors, [&](const auto& entry) {
    const bool of_task =
        same_classes && own.contains(entry.first) && own[entry.first].type() == entry.second.type();
    return w.model.Find(entry.first) == kNone && !calibrated.contains(entry.first) && !of_task;
  });
  w.checkpoint.tensors.merge(own);
}

// Weights that were trained to be rounded may do worse in float than the model that they came from,
// which so stays the standard wherever the same samples are scored.
void KeepBestFloatScore(Workload& w, const ModelSource& source) {
  const pb::Manifest* earlier = source.earlier();
  if (earlier == nullptr || !earlier->comparison().has_float_score() || !w.task->has_labels() ||
      !source.KeepsInputShape() ||
      !std::ranges::equal(earlier->classes(), w.manifest().classes()) ||
      OutputLoss(*earlier).kind_case() != w.spec().train().loss().kind_case())
    return;
  *w.manifest().mutable_comparison()->mutable_float_score() = earlier->comparison().float_score();
  w.manifest().mutable_comparison()->set_fingerprint(earlier->comparison().fingerprint());
}

}  // namespace

absl::StatusOr<Workload> ContinuedWorkload(Job job, Checkpoint checkpoint) {
  return WithModel(WithoutModel(std::move(job), std::move(checkpoint)));
}

absl::StatusOr<Workload> NewWorkload(Job job) {
  RETURN_IF_ERROR(job.Locate(ResolveHubModel(*job.spec.mutable_model())));
  Workload w = WithoutModel(std::move(job), {});
  absl::StatusOr<ModelSource> source = ModelSource::Open(w.spec());
  RETURN_IF_ERROR(w.job.Locate(source.status()));
  w.model = source->draft();
  w.decoding_layers = source->decoding_layers();
  w.task = NewTask(w.spec());
  w.manifest().set_data_version(static_cast<int>(DataVersion::kLatest));
  w.manifest().set_calibration_version(kLatestCalibration);
  if (source->box_coding() != nullptr) *w.manifest().mutable_box_coding() = *source->box_coding();
  RETURN_IF_ERROR(LearnFromData(w, *source));
  RETURN_IF_ERROR(w.job.Locate(KeepInputConventions(w, *source)));
  if (w.task->labels() == LabelKind::kInput) {
    ASSIGN_OR_RETURN(const double deviation,
                     DeviationOfInputs(w.train.set, PipelineFor(w, "data.train")));
    w.manifest().mutable_preprocessing()->set_loss_unit(deviation);
  }
  if (source->GivesSigmoids(w.manifest())) w.manifest().set_sigmoid_outputs(true);
  if (!w.task->has_labels()) KeepMeaningOfOutputs(w, *source);
  w.task = NewTask(w.manifest());
  absl::StatusOr<ModelSource::Start> start = source->Make(w.manifest());
  RETURN_IF_ERROR(w.job.Locate(start.status()));
  w.checkpoint.tensors = std::move(start->tensors);
  w.untrained_layers = start->untrained_layers;
  std::ranges::copy(start->notices, std::back_inserter(w.notices));
  RETURN_IF_ERROR(w.job.Locate(KeepOutputConventions(w, *source, *start)));
  RETURN_IF_ERROR(OpenTrainingData(w));
  *w.manifest().mutable_graph() = ToProto(start->model);
  for (const std::string& plugin : w.spec().plugins())
    w.manifest().add_plugins(Path(plugin).filename());
  w.manifest().mutable_progress()->set_step(0);
  ASSIGN_OR_RETURN(w, WithModel(std::move(w)));
  if (start->untrained_layers.empty()) KeepBestFloatScore(w, *source);
  SettleOtherTensors(w, source->earlier(), !start->untrained_layers.empty());
  return w;
}

}  // namespace octavo
