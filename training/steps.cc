#include "training/steps.h"

#include "graph/ops/losses.h"
#include "graph/passes/differentiate.h"
#include "graph/passes/lower.h"
#include "graph/passes/scale_sums.h"
#include "graph/passes/verify.h"
#include "quant/algorithms/observers.h"
#include "quant/algorithms/pruning.h"
#include "quant/lowering.h"
#include "training/averaging.h"
#include "training/distillation.h"
#include "training/optimizer.h"
#include "worker/executor.h"

namespace octavo {
namespace {

void KeepPruned(StepGraph& g, const std::set<std::string>& names) {
  for (const std::string& name : names) {
    const ValueId weights = g.Find(name);
    g.EmitInto("keep_pruned",
               {g.Named(Role::kState, PrunedName(name), g.type(weights).As(DType::kUint8))},
               {weights});
  }
}

void AddSignals(StepGraph& g) {
  g.AddOutput(g.Named(Role::kAllreduced, kSignals, {DType::kInt64, {kSignalCount}}));
}

Values LowerForInference(StepGraph& g, const StepRecipe& recipe, const Values& inputs) {
  return recipe.quantized
             ? LowerQuantized(recipe.quantized_model, g, inputs, QuantizedUse::kInference).outputs
             : LowerFloat(recipe.model, {g}, inputs, DType::kFloat32);
}

}  // namespace

void FuseAndEliminateDeadCode(StepGraph& step) {
  FuseRequantization(step);
  step.EliminateDeadCode();
  AfterPass("fuse requantization", step);
}

// Pixels stay bytes until they are on the device.
ValueId AddSamples(StepGraph& step, const StepRecipe& recipe) {
  step.SetLayer(kModelInput);
  const Shape shape = Batched(recipe.micro_batch, recipe.samples.shape);
  const ValueId samples = step.Named(Role::kInput, kSamples, {recipe.samples.dtype, shape});
  if (recipe.samples.dtype == DType::kFloat32) return samples;
  // One value, or one for each channel, repeated along a whole line so that the kernel vectorizes.
  const auto along_line = [&](const auto& given, float otherwise) {
    std::vector<float> line(AsImages(shape)[2] * shape.back(), otherwise);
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

Values AddInputs(StepGraph& step, const StepRecipe& recipe) {
  const ValueId samples = AddSamples(step, recipe);
  Values inputs = recipe.model.inputs();
  int begin = 0;
  for (ValueId& x : inputs) {
    const TensorType own = recipe.model.type(x);
    x = samples;
    if (inputs.size() > 1) {
      x = step.EmitMove("slice", {samples}, {recipe.micro_batch, own.elements()},
                        ColumnAttrs{begin});
      x = step.View(x, Batched(recipe.micro_batch, SampleShape(own.shape)));
      begin += static_cast<int>(own.elements());
    }
    if (own.dtype == DType::kInt32) x = step.Emit("to_indices", {x}, step.type(x).As(own.dtype));
  }
  return inputs;
}

StepGraph TrainingStep(const StepRecipe& recipe, DType precision) {
  StepGraph g(recipe.micro_batches);
  const Values inputs = AddInputs(g, recipe);
  recipe.task.AddLabelsForModel(g, recipe.micro_batch, recipe.label);
  std::set<std::string> kept;
  for (const Node& node : recipe.model.nodes()) {
    for (size_t i = 0; recipe.frozen.contains(node.layer) && i < node.inputs.size(); ++i)
      kept.insert(recipe.model.value(node.inputs[i]).name);
  }
  const Lowering live = {g, /*dropout=*/true,
                         [&](const std::string& count) { return !kept.contains(count); }};
  const Values outputs =
      recipe.quantized
          ? LowerQuantized(recipe.quantized_model, g, inputs,
                           recipe.ranges_frozen ? QuantizedUse::kTrainingWithFrozenRanges
                                                : QuantizedUse::kTraining,
                           recipe.range_motion)
                .outputs
          : LowerFloat(recipe.model, live, inputs, precision);
  g.SetLayer("loss");
  ValueId losses = recipe.task.Loss(g, outputs, recipe.label);
  if (recipe.teacher != nullptr) {
    const ValueId distance = DistillationLoss(g, recipe, inputs, outputs, precision);
    losses = recipe.task.has_labels() ? MixLosses(g, losses, distance, recipe.distill.weight())
                                      : distance;
  }
  g.AddOutput(g.Gather(losses, kLosses));
  AddSignals(g);
  AfterPass("lower", g);

  const float share = 1 / static_cast<float>(recipe.micro_batch * recipe.micro_batches);
  const ValueId seed = g.Constant(FloatVector(std::vector<float>(recipe.micro_batch, share)));
  Values learning = g.WithRole(Role::kParameter);
  std::erase_if(learning, [&](ValueId id) { return kept.contains(g.value(id).name); });
  AddUpdates(g, Differentiate(g, losses, seed, learning, precision), recipe.manifest.job().train());
  if (recipe.manifest.job().train().exchange() == pb::Train::FAST) g.AllowFastAllreduce();
  if (recipe.manifest.int8_gradients()) g.AllowInt8Gradients();
  KeepClustered(g, recipe.clustered);
  KeepPruned(g, recipe.pruned);
  UpdateLearnedRanges(g, recipe.quantized_model);
  if (recipe.manifest.job().train().has_ema()) MoveAverages(g);
  AfterPass("differentiate", g);
  FuseAndEliminateDeadCode(g);
  if (recipe.manifest.job().train().exchange() == pb::Train::FAST) return g;
  ScaleSums(g, std::string(kOptimizerPrefix) + "shift/");
  AfterPass("scale sums", g);
  return g;
}

StepGraph InferenceStep(const StepRecipe& recipe) {
  StepGraph g(recipe.micro_batches);
  const Values outputs = LowerForInference(g, recipe, AddInputs(g, recipe));
  g.SetLayer("loss");
  for (const ValueId output : recipe.task.Scored(g, outputs)) g.AddOutput(output);
  AfterPass("lower", g);
  FuseAndEliminateDeadCode(g);
  return g;
}

StepGraph StatisticsStep(const StepRecipe& recipe, const std::set<std::string>& unset) {
  StepGraph g(recipe.micro_batches);
  const Lowering to = {g, /*dropout=*/false,
                       [&](const std::string& count) { return unset.contains(count); }};
  LowerFloat(recipe.model, to, AddInputs(g, recipe), DType::kFloat32);
  AddSignals(g);
  g.EliminateDeadCode();
  AfterPass("lower", g);
  return g;
}

StepGraph ComparisonStep(const StepRecipe& recipe) {
  StepGraph g(recipe.micro_batches);
  const Values inputs = AddInputs(g, recipe);
  for (const ValueId output : LowerForInference(g, recipe, inputs)) g.AddOutput(output);
  g.SetLayer("loss");
  const char* prefix = recipe.manifest.keeps_reference() ? kReferencePrefix : "";
  for (const ValueId output : LowerCopy(recipe.model, prefix, g, inputs, DType::kFloat32))
    g.AddOutput(output);
  AfterPass("lower", g);
  FuseAndEliminateDeadCode(g);
  return g;
}

StepGraph ObservingStep(const StepRecipe& recipe,
                        const std::function<ValueId(StepGraph&, const Values& inputs)>& emit) {
  StepGraph g(recipe.micro_batches);
  AddSignals(g);
  g.AddOutput(emit(g, AddInputs(g, recipe)));
  g.EliminateDeadCode();
  AfterPass("lower", g);
  return g;
}

}  // namespace octavo
