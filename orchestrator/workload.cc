#include "orchestrator/workload.h"

#include <cmath>

#include "data/classes.h"
#include "graph/layers.h"
#include "graph/model.h"
#include "graph/serialize.h"
#include "orchestrator/datasets.h"
#include "quant/units.h"

namespace octavo {
namespace {

// The classes that a job implies without its data, or none.
std::vector<std::string> StatedClasses(const pb::Model& spec) {
  if (!spec.classes().names().empty())
    return {spec.classes().names().begin(), spec.classes().names().end()};
  if (spec.classes().has_count() || spec.has_zoo()) return NumberedClasses(spec.classes().count());
  const absl::StatusOr<NewModel> model = BuildModel(spec, 0);
  return NumberedClasses(
      std::max<int64_t>(2, model->graph.type(model->graph.outputs()[0]).columns()));
}

absl::Status CheckTensors(const Graph& model, const TensorMap& tensors) {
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
  Workload workload = {std::move(job), std::move(checkpoint)};
  *workload.manifest().mutable_job() = workload.spec();
  workload.cache_budget =
      std::make_shared<std::atomic<int64_t>>(workload.spec().data().cache_mb() << 20);
  return workload;
}

// Fills in what follows from the manifest.
absl::StatusOr<Workload> WithModel(Workload workload) {
  ASSIGN_OR_RETURN(workload.model, ModelFromProto(workload.manifest().graph()));
  MarkFloatLayers(workload.model, workload.spec().quantization());
  RETURN_IF_ERROR(CheckTensors(workload.model, workload.checkpoint.tensors));
  ASSIGN_OR_RETURN(workload.target, FindTarget(workload.spec().target()));
  workload.task = NewTask(workload.manifest());
  RETURN_IF_ERROR(workload.job.Locate(workload.task->CheckModel(workload.model)));
  return workload;
}

}  // namespace

std::string OpenData::Fingerprint() const {
  return set != nullptr ? absl::StrFormat("%016x", set->facts().fingerprint) : "";
}

void OpenData::AddNotices(std::vector<std::string>& warnings) const {
  std::vector<std::string> all = set != nullptr ? set->facts().notices : std::vector<std::string>();
  if (!notice.empty()) all.push_back(notice);
  std::ranges::copy_if(all, std::back_inserter(warnings), [&](const std::string& text) {
    return std::ranges::count(warnings, text) == 0;
  });
}

StepRecipe Workload::Recipe(bool quantized) const {
  const int micro_batch = manifest().micro_batch();
  const TensorType samples = train.source != nullptr
                                 ? train.source->facts().sample
                                 : TensorType{DType::kFloat32, InputShape(model)};
  return {model,   manifest(), *task,       target,
          samples, quantized,  micro_batch, spec().train().batch() / micro_batch};
}

int64_t Workload::StepsOf(const pb::Stage& stage) const {
  if (!stage.has_epochs()) return stage.steps();
  // 0.07 epochs of 100 samples are 7 samples, though the product is a hair more.
  const double samples = stage.epochs() * static_cast<double>(train.size()) * (1 - 1e-14);
  return static_cast<int64_t>(std::ceil(samples / spec().train().batch()));
}

std::set<bool> Workload::KindsOfStagesLeft() const {
  std::set<bool> kinds;
  for (int i = manifest().progress().finished_size(); i < spec().train().stages_size(); ++i)
    kinds.insert(spec().train().stages(i).mode() != pb::Stage::FLOAT);
  return kinds;
}

DType PrecisionOf(const pb::Manifest& manifest) {
  return manifest.precision() == pb::Train::BF16 ? DType::kBFloat16 : DType::kFloat32;
}

absl::StatusOr<Workload> ContinuedWorkload(Job job, Checkpoint checkpoint) {
  return WithModel(WithoutModel(std::move(job), std::move(checkpoint)));
}

absl::StatusOr<Workload> NewWorkload(Job job) {
  Workload w = WithoutModel(std::move(job), {});
  RETURN_IF_ERROR(LearnFromData(w, StatedClasses(w.spec().model())));
  RETURN_IF_ERROR(OpenTrainingData(w));
  const absl::StatusOr<NewModel> model = BuildModel(w.spec().model(), OutputsFor(w.manifest()));
  RETURN_IF_ERROR(w.job.Locate(model.status()));
  w.checkpoint.tensors = model->InitialTensors(w.spec().seed());
  *w.manifest().mutable_graph() = ToProto(model->graph);
  for (const std::string& plugin : w.spec().plugins())
    w.manifest().add_plugins(Path(plugin).filename());
  w.manifest().mutable_progress()->set_step(0);
  return WithModel(std::move(w));
}

}  // namespace octavo
