#include "training/training_job.h"

#include <cmath>

#include "formats/units.h"
#include "models/model.h"
#include "models/patterns.h"
#include "quant/algorithms/pruning.h"
#include "training/stage_mode.h"

namespace octavo {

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

void TrainingJob::SetQuantizationChoices(pb::QuantizationChoices choices) {
  manifest().clear_choices();
  if (choices.ByteSizeLong() > 0) *manifest().mutable_choices() = choices;
  quantized_model = QuantizedModel(model, {target(), spec().quantization(), std::move(choices)});
}

StepRecipe TrainingJob::Recipe(bool quantized) const {
  const int micro_batch = manifest().micro_batch();
  const TensorType samples = train.source != nullptr
                                 ? train.source->facts().sample
                                 : TensorType{DType::kFloat32, InputShape(model)};
  StepRecipe recipe = {model,   quantized_model, manifest(),  *task,
                       samples, quantized,       micro_batch, spec().train().batch() / micro_batch,
                       Frozen()};
  if (train.source != nullptr) recipe.label = train.source->facts().label.shape;
  return recipe;
}

StepRecipe TrainingJob::StageRecipe(int index) const {
  const auto& stages = spec().train().stages();
  StepRecipe recipe = Recipe(ModeOf(stages[index]).quantized());
  recipe.frozen = Frozen(stages[index]);
  for (int i = 0; i <= index; ++i) {
    if (stages[i].has_prune())
      recipe.pruned.merge(WeightsToPrune(model, stages[i].prune(), Frozen(stages[i])));
  }
  if (Distills(stages[index]))
    recipe.teacher = teachers.contains(index) ? &teachers.at(index).model : &model;
  recipe.distill = stages[index].distill();
  recipe.clustered = ClusteredBy(index);
  const std::set<std::string> learning = WeightsToPrune(model, {}, recipe.frozen);
  std::erase_if(recipe.clustered,
                [&](const auto& entry) { return !learning.contains(entry.first); });
  // A range grows at once, and loses at most a tenth of a value that comes once in an epoch.
  // A regression's never shrinks.
  if (!calibrates_plainly())
    recipe.range_motion = {
        .inwards = PredictsValues(OutputLoss(manifest()))
                       ? 0
                       : Widen(std::min(0.01, 0.1 * Ratio(spec().train().batch(), train.size()))),
        .outwards = 1};
  return recipe;
}

int64_t TrainingJob::StepsOf(const pb::Stage& stage) const {
  if (!stage.has_epochs()) return stage.steps();
  // 0.07 epochs of 100 samples are 7 samples, though the product is a hair more.
  const double samples = stage.epochs() * static_cast<double>(train.size()) * (1 - 1e-14);
  return static_cast<int64_t>(std::ceil(samples / spec().train().batch()));
}

std::vector<pb::Stage> TrainingJob::StagesLeft() const {
  const auto& stages = spec().train().stages();
  return {stages.begin() + std::min(stages.size(), manifest().progress().finished_size()),
          stages.end()};
}

bool TrainingJob::Quantizes() const {
  return std::ranges::any_of(StagesLeft(),
                             [](const pb::Stage& stage) { return ModeOf(stage).quantized(); });
}

int64_t TrainingJob::StepsLeft() const {
  const pb::Progress& progress = manifest().progress();
  int64_t steps = progress.has_current() ? progress.current().first_step() - progress.step() : 0;
  for (int i = progress.finished_size(); i < spec().train().stages_size(); ++i)
    steps += StepsOf(spec().train().stages(i));
  return steps;
}

std::set<std::string> TrainingJob::Frozen(const pb::Stage& stage) const {
  std::set<std::string> layers;
  for (const Node& node : model.nodes()) {
    const auto covers = [&](const std::string& pattern) { return Covers(pattern, node.layer); };
    if (std::ranges::any_of(spec().model().freeze(), covers) ||
        std::ranges::any_of(stage.freeze(), covers))
      layers.insert(node.layer);
  }
  return layers;
}

Clusterings TrainingJob::ClusteredBy(int stage) const {
  Clusterings all;
  for (int i = std::min(stage, spec().train().stages_size() - 1); i >= 0; --i) {
    const pb::Stage& earlier = spec().train().stages(i);
    if (earlier.has_cluster())
      all.merge(WeightsToCluster(model, earlier.cluster(), Frozen(earlier)));
  }
  return all;
}

int64_t SamplesWithin(const ModelGraph& model, double multiply_adds, int64_t fewest, int64_t most) {
  constexpr int64_t kMultiplyAddsPerValue = 16;
  int64_t each = Total(Layers(model)).multiply_adds;
  for (const Value& value : model.values())
    each += value.fixed() ? 0 : kMultiplyAddsPerValue * value.type.elements();
  return std::clamp(static_cast<int64_t>(multiply_adds / static_cast<double>(each)), fewest, most);
}

DType PrecisionOf(const pb::Manifest& manifest) {
  return manifest.precision() == pb::Train::BF16 ? DType::kBFloat16 : DType::kFloat32;
}

}  // namespace octavo
