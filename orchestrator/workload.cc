#include "orchestrator/workload.h"

#include <cmath>

#include "data/classes.h"
#include "graph/layers.h"
#include "graph/model.h"
#include "graph/serialize.h"
#include "quant/units.h"

namespace octavo {
namespace {

std::vector<std::string> ClassesOf(const pb::Manifest& manifest) {
  return {manifest.classes().begin(), manifest.classes().end()};
}

absl::StatusOr<SourcePtr> Open(const Job& job, const pb::Source& source, const std::string& key,
                               std::vector<std::string> classes) {
  const Shape input(job.spec.model().input().begin(), job.spec.model().input().end());
  absl::StatusOr<SourcePtr> opened =
      OpenSource(source, {key, input, static_cast<uint64_t>(job.spec.seed()), std::move(classes)});
  if (opened.ok()) return opened;
  const bool stored = job.PlaceOf(key).ends_with(".safetensors");
  return job.Locate(BadInput("%s%s", opened.status().message(),
                             stored ? " If the data has moved, give it with --job or --set." : ""));
}

absl::Status OpenInto(const Workload& workload, const pb::Source& source, const std::string& key,
                      SourcePtr& into) {
  const std::vector<std::string> classes = ClassesOf(workload.manifest());
  if (into == nullptr) {
    ASSIGN_OR_RETURN(into, Open(workload.job, source, key, classes));
  }
  absl::StatusOr<SourcePtr> mapped = WithClasses(into, classes, key);
  if (mapped.ok()) into = *mapped;
  return workload.job.Locate(mapped.status());
}

// The classes that a job implies without its data, or none.
std::vector<std::string> StatedClasses(const pb::Model& spec) {
  if (!spec.classes().names().empty())
    return {spec.classes().names().begin(), spec.classes().names().end()};
  if (spec.classes().has_count() || spec.has_zoo()) return NumberedClasses(spec.classes().count());
  const absl::StatusOr<NewModel> model = BuildModel(spec, 0);
  return NumberedClasses(model->graph.type(model->graph.outputs()[0]).columns());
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

}  // namespace

StepRecipe Workload::Recipe(bool quantized) const {
  const int micro_batch = manifest().micro_batch();
  const DType samples = train != nullptr ? train->facts().sample.dtype : DType::kUint8;
  return {model,   spec(),    *task,       target,
          samples, quantized, micro_batch, spec().train().batch() / micro_batch};
}

int64_t Workload::StepsOf(const pb::Stage& stage) const {
  if (!stage.has_epochs()) return stage.steps();
  // 0.07 epochs of 100 samples are 7 samples, though the product is a hair more.
  const double samples = stage.epochs() * static_cast<double>(train->size()) * (1 - 1e-14);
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
  Workload workload = {std::move(job), std::move(checkpoint)};
  *workload.manifest().mutable_job() = workload.spec();
  ASSIGN_OR_RETURN(workload.model, ModelFromProto(workload.manifest().graph()));
  MarkFloatLayers(workload.model, workload.spec().quantization());
  RETURN_IF_ERROR(CheckTensors(workload.model, workload.checkpoint.tensors));
  ASSIGN_OR_RETURN(workload.target, FindTarget(workload.spec().target()));
  workload.task = NewTask(workload.spec().train().loss(), ClassesOf(workload.manifest()));
  RETURN_IF_ERROR(workload.job.Locate(workload.task->CheckModel(workload.model)));
  return workload;
}

absl::StatusOr<Workload> NewWorkload(Job job) {
  const pb::JobSpec& spec = job.spec;
  ASSIGN_OR_RETURN(SourcePtr train,
                   Open(job, spec.data().train(), "data.train", StatedClasses(spec.model())));
  const auto classes = ChooseClasses(spec.model().classes(), train->facts().classes);
  RETURN_IF_ERROR(job.Locate(classes.status()));
  const absl::StatusOr<NewModel> model = BuildModel(spec.model(), std::ssize(*classes));
  RETURN_IF_ERROR(job.Locate(model.status()));

  Checkpoint start = {.tensors = model->InitialTensors(spec.seed())};
  *start.manifest.mutable_graph() = ToProto(model->graph);
  start.manifest.mutable_classes()->Add(classes->begin(), classes->end());
  for (const std::string& plugin : spec.plugins())
    start.manifest.add_plugins(Path(plugin).filename());
  start.manifest.mutable_progress()->set_step(0);
  ASSIGN_OR_RETURN(Workload workload, ContinuedWorkload(std::move(job), std::move(start)));
  workload.train = std::move(train);
  RETURN_IF_ERROR(OpenTrainingData(workload));
  return workload;
}

std::string DataFingerprint(const Source& source) {
  return absl::StrFormat("%016x", source.facts().fingerprint);
}

absl::Status OpenTrainingData(Workload& workload) {
  return OpenInto(workload, workload.spec().data().train(), "data.train", workload.train);
}

absl::Status OpenValidationData(Workload& workload) {
  if (!workload.spec().data().has_validation()) return absl::OkStatus();
  return OpenInto(workload, workload.spec().data().validation(), "data.validation",
                  workload.validation);
}

}  // namespace octavo
