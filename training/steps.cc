#include "training/steps.h"

#include "graph/passes/differentiate.h"
#include "graph/passes/lower.h"
#include "graph/ops/losses.h"
#include "graph/passes/verify.h"
#include "quant/algorithms/calibration.h"
#include "quant/algorithms/observers.h"
#include "quant/algorithms/pruning.h"
#include "quant/rewrite.h"
#include "worker/executor.h"
#include "training/optimizer.h"

namespace octavo {
namespace {

// How far the outputs are from the teacher's, for each sample.
ValueId Imitation(Graph& g, const StepRecipe& recipe, ValueId input, const Values& outputs,
                  DType precision) {
  Graph teacher;
  for (Value value : recipe.teacher->values()) {
    if (value.persistent()) value = {value.type, Role::kState, kTeacherPrefix + value.name};
    teacher.AddValue(std::move(value));
  }
  teacher.SetLayer(g.layer());
  for (const Node& node : recipe.teacher->nodes())
    teacher.EmitInto(node.op, node.inputs, node.outputs, node.attributes);
  for (const ValueId id : recipe.teacher->outputs()) teacher.AddOutput(id);
  const Values taught = LowerFloat(teacher, {g}, input, precision);
  const pb::Loss& loss = recipe.manifest.job().train().loss();
  if ((loss.has_cross_entropy() && !HasBinaryLoss(recipe.manifest)) || loss.has_dice())
    return SoftDivergence(g, outputs[0], taught[0], recipe.distill.temperature());
  ValueId mean = SquaredDistance(g, outputs[0], taught[0]);
  for (size_t i = 1; i < outputs.size(); ++i)
    mean = MixLosses(g, mean, SquaredDistance(g, outputs[i], taught[i]),
                     1 / static_cast<double>(i + 1));
  return ScaleLosses(g, mean, std::pow(recipe.manifest.preprocessing().loss_unit(), -2));
}

void KeepPruned(Graph& g, const std::set<std::string>& names) {
  for (const std::string& name : names) {
    const ValueId weights = g.Find(name);
    g.EmitInto("keep_pruned",
               {g.Named(Role::kState, PrunedName(name), g.type(weights).As(DType::kUint8))},
               {weights});
  }
}

void AddSignals(Graph& g) {
  g.AddOutput(g.Named(Role::kExchanged, kSignals, {DType::kInt64, {kSignalCount}}));
}

// Every backend has these fused kernels, and none has their parts.
void FuseAndPrune(Graph& g) {
  FuseRequantization(g);
  g.Prune();
  AfterPass("fuse requantization", g);
}

}  // namespace

// Pixels stay bytes until they are on the device.
ValueId AddInput(Graph& step, const StepRecipe& recipe) {
  step.SetLayer(kModelInput);
  const Shape shape = Batched(recipe.micro_batch, recipe.samples.shape);
  const ValueId samples = step.Named(Role::kInput, kSamples, {recipe.samples.dtype, shape});
  if (recipe.samples.dtype == DType::kFloat32) return samples;
  // One value, or one for each channel, repeated along a whole line so that the kernel vectorizes.
  const auto along_line = [&](const auto& given, float otherwise) {
    std::vector<float> line(shape.size() == 4 ? shape[2] * shape[3] : shape[1], otherwise);
    for (int i = 0; !given.empty() && i < std::ssize(line); ++i) {
      line[i] = static_cast<float>(given[i % given.size()]);
    }
    return step.Constant(FloatVector(line));
  };
  const pb::Preprocessing& normalize = recipe.manifest.preprocessing();
  return step.Emit("normalize",
                   {samples, along_line(normalize.mean(), 0), along_line(normalize.std(), 1)},
                   {DType::kFloat32, shape});
}

Graph TrainingStep(const StepRecipe& recipe, DType precision) {
  Graph g(recipe.micro_batches);
  const ValueId input = AddInput(g, recipe);
  std::set<std::string> kept;
  for (const Node& node : recipe.model.nodes()) {
    for (size_t i = 0; recipe.frozen.contains(node.layer) && i < node.inputs.size(); ++i)
      kept.insert(recipe.model.value(node.inputs[i]).name);
  }
  const Lowering live = {g, /*dropout=*/true,
                         [&](const std::string& count) { return !kept.contains(count); }};
  const Values outputs =
      recipe.quantized
          ? LowerQuantized(recipe.model, recipe.scheme, g, input, /*training=*/true).outputs
          : LowerFloat(recipe.model, live, input, precision);
  g.SetLayer("loss");
  ValueId losses = recipe.task.Loss(g, outputs, recipe.label);
  if (recipe.teacher != nullptr)
    losses = MixLosses(g, losses, Imitation(g, recipe, input, outputs, precision),
                       recipe.distill.weight());
  g.AddOutput(g.Gather(losses, kLosses));
  AddSignals(g);
  AfterPass("lower", g);

  const float share = 1 / static_cast<float>(recipe.micro_batch * recipe.micro_batches);
  const ValueId seed = g.Constant(FloatVector(std::vector<float>(recipe.micro_batch, share)));
  Values learning = g.WithRole(Role::kParameter);
  std::erase_if(learning, [&](ValueId id) { return kept.contains(g.value(id).name); });
  AddUpdates(g, Differentiate(g, losses, seed, learning, precision), recipe.manifest.job().train());
  if (recipe.manifest.job().train().exchange() == pb::Train::FAST) g.AllowFastSums();
  KeepPruned(g, recipe.pruned);
  StretchRanges(g, recipe.scheme.target);
  AfterPass("differentiate", g);
  FuseAndPrune(g);
  return g;
}

Graph InferenceStep(const StepRecipe& recipe) {
  Graph g(recipe.micro_batches);
  const ValueId input = AddInput(g, recipe);
  const Values outputs =
      recipe.quantized
          ? LowerQuantized(recipe.model, recipe.scheme, g, input, /*training=*/false).outputs
          : LowerFloat(recipe.model, {g}, input, DType::kFloat32);
  g.SetLayer("loss");
  for (const ValueId output : recipe.task.Scored(g, outputs)) g.AddOutput(output);
  AfterPass("lower", g);
  FuseAndPrune(g);
  return g;
}

Graph StatisticsStep(const StepRecipe& recipe, const std::set<std::string>& unset) {
  Graph g(recipe.micro_batches);
  const Lowering to = {g, /*dropout=*/false,
                       [&](const std::string& count) { return unset.contains(count); }};
  LowerFloat(recipe.model, to, AddInput(g, recipe), DType::kFloat32);
  AddSignals(g);
  g.Prune();
  AfterPass("lower", g);
  return g;
}

Graph CalibrationStep(const StepRecipe& recipe) {
  Graph g(recipe.micro_batches);
  Calibrate(recipe.model, recipe.scheme.target, g, AddInput(g, recipe));
  AddSignals(g);
  g.Prune();
  AfterPass("lower", g);
  return g;
}

Graph HistogramStep(const StepRecipe& recipe, const std::set<std::string>& ranges) {
  Graph g(recipe.micro_batches);
  AddSignals(g);
  g.AddOutput(Histograms(recipe.model, recipe.scheme.target, ranges, g, AddInput(g, recipe)));
  g.Prune();
  AfterPass("lower", g);
  return g;
}

}  // namespace octavo
