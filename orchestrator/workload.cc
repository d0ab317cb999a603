#include "orchestrator/workload.h"

#include <cmath>

#include "models/model.h"
#include "models/patterns.h"
#include "graph/ir/serialize.h"
#include "orchestrator/model/conventions.h"
#include "orchestrator/datasets.h"
#include "quant/algorithms/pruning.h"
#include "quant/units.h"

namespace octavo {
namespace {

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
  if (workload.model.outputs().size() > 1 && !IsDetection(workload.spec()))
    return workload.job.Locate(
        BadInput("model has %d outputs, and only a detector has several. Set train.loss to "
                 "detection, or use one output.",
                 workload.model.outputs().size()));
  workload.task = NewTask(workload.manifest(), workload.model);
  RETURN_IF_ERROR(workload.job.Locate(workload.task->CheckModel(workload.model)));
  return workload;
}

// Of an earlier run's tensors beside the model's, those stay that this job has a use for.
void SettleOtherTensors(Workload& w, const pb::Manifest* earlier) {
  TensorMap own = w.task->InitialTensors(w.model, w.spec().seed());
  std::set<std::string> ranges;
  const auto before = RangeSettings(
      w.model, {w.target, earlier != nullptr ? earlier->job().quantization() : pb::Quantization()});
  for (const auto& [name, settings] : RangeSettings(w.model, w.scheme())) {
    const pb::Calibration& wanted = settings.calibration();
    if (wanted.kind_case() == pb::Calibration::KIND_NOT_SET ||
        wanted.SerializeAsString() == before.at(name).calibration().SerializeAsString())
      ranges.insert(name);
  }
  const bool same_classes =
      earlier != nullptr && std::ranges::equal(earlier->classes(), w.manifest().classes());
  std::erase_if(w.checkpoint.tensors, [&](const auto& entry) {
    const bool of_task =
        same_classes && own.contains(entry.first) && own[entry.first].type() == entry.second.type();
    return w.model.Find(entry.first) == kNone && !ranges.contains(entry.first) && !of_task;
  });
  w.checkpoint.tensors.merge(own);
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
  StepRecipe recipe = {model,   manifest(), *task,       scheme(),
                       samples, quantized,  micro_batch, spec().train().batch() / micro_batch,
                       Frozen()};
  if (train.source != nullptr) recipe.label = train.source->facts().label.shape;
  return recipe;
}

StepRecipe Workload::StageRecipe(int index) const {
  const auto& stages = spec().train().stages();
  StepRecipe recipe = Recipe(stages[index].mode() != pb::Stage::FLOAT);
  recipe.frozen = Frozen(stages[index]);
  for (int i = 0; i <= index; ++i) {
    if (stages[i].has_prune())
      recipe.pruned.merge(WeightsToPrune(model, stages[i].prune(), Frozen(stages[i])));
  }
  if (Distills(stages[index]))
    recipe.teacher = teachers.contains(index) ? &teachers.at(index).model : &model;
  recipe.distill = stages[index].distill();
  return recipe;
}

int64_t Workload::StepsOf(const pb::Stage& stage) const {
  if (!stage.has_epochs()) return stage.steps();
  // 0.07 epochs of 100 samples are 7 samples, though the product is a hair more.
  const double samples = stage.epochs() * static_cast<double>(train.size()) * (1 - 1e-14);
  return static_cast<int64_t>(std::ceil(samples / spec().train().batch()));
}

std::vector<pb::Stage> Workload::StagesLeft() const {
  const auto& stages = spec().train().stages();
  return {stages.begin() + std::min(stages.size(), manifest().progress().finished_size()),
          stages.end()};
}

bool Workload::Quantizes() const {
  return std::ranges::any_of(
      StagesLeft(), [](const pb::Stage& stage) { return stage.mode() != pb::Stage::FLOAT; });
}

int64_t Workload::StepsLeft() const {
  const pb::Progress& progress = manifest().progress();
  int64_t steps = progress.has_current() ? progress.current().first_step() - progress.step() : 0;
  for (int i = progress.finished_size(); i < spec().train().stages_size(); ++i)
    steps += StepsOf(spec().train().stages(i));
  return steps;
}

std::set<std::string> Workload::Frozen(const pb::Stage& stage) const {
  std::set<std::string> layers;
  for (const Node& node : model.nodes()) {
    const auto covers = [&](const std::string& pattern) { return Covers(pattern, node.layer); };
    if (std::ranges::any_of(spec().model().freeze(), covers) ||
        std::ranges::any_of(stage.freeze(), covers))
      layers.insert(node.layer);
  }
  return layers;
}

DType PrecisionOf(const pb::Manifest& manifest) {
  return manifest.precision() == pb::Train::BF16 ? DType::kBFloat16 : DType::kFloat32;
}

absl::StatusOr<Workload> ContinuedWorkload(Job job, Checkpoint checkpoint) {
  return WithModel(WithoutModel(std::move(job), std::move(checkpoint)));
}

absl::StatusOr<Workload> NewWorkload(Job job) {
  Workload w = WithoutModel(std::move(job), {});
  absl::StatusOr<ModelSource> source = ModelSource::Open(w.spec());
  RETURN_IF_ERROR(w.job.Locate(source.status()));
  w.model = source->draft();
  w.manifest().set_data_version(static_cast<int>(DataVersion::kLatest));
  RETURN_IF_ERROR(LearnFromData(w, *source));
  RETURN_IF_ERROR(w.job.Locate(KeepInputConventions(w, *source)));
  if (source->GivesSigmoids(w.manifest())) w.manifest().set_sigmoid_outputs(true);
  absl::StatusOr<ModelSource::Start> start = source->Make(w.manifest());
  RETURN_IF_ERROR(w.job.Locate(start.status()));
  w.checkpoint.tensors = std::move(start->tensors);
  std::ranges::copy(start->notices, std::back_inserter(w.notices));
  RETURN_IF_ERROR(w.job.Locate(KeepOutputConventions(w, *source, *start)));
  RETURN_IF_ERROR(OpenTrainingData(w));
  *w.manifest().mutable_graph() = ToProto(start->model);
  for (const std::string& plugin : w.spec().plugins())
    w.manifest().add_plugins(Path(plugin).filename());
  w.manifest().mutable_progress()->set_step(0);
  ASSIGN_OR_RETURN(w, WithModel(std::move(w)));
  SettleOtherTensors(w, source->earlier());
  return w;
}

}  // namespace octavo
