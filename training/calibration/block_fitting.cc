#include "training/calibration/block_fitting.h"

#include <numeric>

#include "base/log.h"
#include "graph/ops/losses.h"
#include "graph/passes/differentiate.h"
#include "quant/channel_factors.h"
#include "quant/frozen_model.h"
#include "quant/lowering.h"
#include "training/calibration/block_cache.h"
#include "training/calibration/passes.h"
#include "training/optimizer.h"

namespace octavo {
namespace {

// The mean difference, without the largest and the least tenth. A few samples on which a model goes
// astray would otherwise move it for all.
float TrimmedMeanDifference(const std::vector<float>& a, const std::vector<float>& b) {
  std::vector<double> differences(a.size());
  std::ranges::transform(a, b, differences.begin(), std::minus());
  std::erase_if(differences, [](double one) { return !std::isfinite(one); });
  std::ranges::sort(differences);
  const auto count = std::ssize(differences), cut = count / 10;
  return Widen(std::accumulate(differences.begin() + cut, differences.end() - cut, 0.0) /
               static_cast<double>(std::max<int64_t>(1, count - 2 * cut)));
}

// Learning leaves many weights at the very edge between two steps, where the least training would
// turn them. Each offset is set to aim at the middle of the step that its weight has taken.
absl::Status SettleRounding(Session& session, const TrainingJob& job) {
  const QuantizedModel& model = job.quantized_model;
  const Clusterings clustered = job.ClusteredBy(job.manifest().progress().finished_size());
  ASSIGN_OR_RETURN(TensorMap tensors, session.state().Save([](const std::string& name) {
    return !IsRunState(name) || IsQuantizationState(name);
  }));
  ASSIGN_OR_RETURN(const FrozenModel frozen, Freeze(model, tensors));
  TensorMap settled;
  for (const FusedLayer& layer : model.layers()) {
    const std::optional<std::string> name = model.WeightsOf(layer);
    if (!name || clustered.contains(*name)) continue;
    const QuantizedWeights& weights = frozen.weights.at(layer.output());
    const std::span<const float> scales = weights.scales.values<float>(),
                                 unrounded = weights.unrounded.values<float>();
    const std::span<float> offsets =
        settled.insert(tensors.extract(RoundingName(model.StateNameOf(layer))))
            .position->second.values<float>();
    for (size_t i = 0; i < offsets.size(); ++i)
      offsets[i] = Widen(weights.values.values<int8_t>()[i]) -
                   unrounded[i] / scales[i * scales.size() / offsets.size()];
  }
  return session.state().Load(settled);
}

class BlockFitter {
 public:
  BlockFitter(Session& session, const TrainingJob& job, const Statistics& statistics,
              BlockFitting how)
      : session_(session),
        job_(job),
        model_(job.quantized_model),
        statistics_(statistics),
        how_(how),
        cache_(session, job, RecipeOfBlocks(job)) {}

  absl::Status Run() {
    const std::vector<Block> blocks = SplitIntoBlocks(model_);
    RETURN_IF_ERROR(cache_.Load(how_.samples, blocks));
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
      if (session_.communicator().leads() && LogIsTerminal())
        ShowTransientLine(absl::StrFormat("  Fitting block %d of %d.", block - blocks.begin() + 1,
                                          blocks.size()));
      RETURN_IF_ERROR(Fit(*block));
      for (const ValueId id : block->inputs) {
        const auto reads = [&](const Block& later) {
          return std::ranges::count(later.inputs, id) > 0;
        };
        if (std::none_of(block + 1, blocks.end(), reads)) cache_.Drop(id);
      }
    }
    return absl::OkStatus();
  }

 private:
  // A block is small, so its micro-batches can be larger than those of the whole model.
  static StepRecipe RecipeOfBlocks(const TrainingJob& job) {
    StepRecipe recipe = SmallRecipe(job, /*micro_batches=*/4, /*most_micro_batch=*/8);
    recipe.micro_batch *= 2;
    return recipe;
  }

  absl::Status Fit(const Block& block) {
    std::vector<const FusedLayer*> weighted;
    for (const FusedLayer& layer : block.layers) {
      if (model_.WeightsOf(layer)) weighted.push_back(&layer);
    }
    StepGraph exact = cache_.NewStep();
    const std::map<ValueId, ValueId> made = LowerFloatBlock(
        model_, block, exact, cache_.Read(exact, BlockCache::kFloatSide, block.inputs));
    Values outputs, sums;
    for (const ValueId id : block.outputs) outputs.push_back(made.at(id));
    for (const FusedLayer* layer : weighted) sums.push_back(made.at(layer->BeforeActivation()));
    ASSIGN_OR_RETURN(const auto means, cache_.Run(std::move(exact), BlockCache::kFloatSide,
                                                  block.outputs, outputs, sums));

    // On the float model's inputs, only the block's own errors are corrected. Layers make up for a
    // shift of their inputs, and holding each one's mean would undo that.
    for (size_t i = 0; how_.corrects_biases && i < weighted.size(); ++i)
      RETURN_IF_ERROR(CorrectBias(block, *weighted[i], BlockCache::kFloatSide, means[i]));
    if (how_.rounding_steps > 0) RETURN_IF_ERROR(LearnRounding(block));
    // No layer follows an output, so there the whole model's error is corrected.
    for (size_t i = 0; how_.corrects_biases && i < weighted.size(); ++i) {
      if (std::ranges::count(model_.graph().outputs(), weighted[i]->output()) > 0)
        RETURN_IF_ERROR(CorrectBias(block, *weighted[i], BlockCache::kIntegerSide, means[i]));
    }

    StepGraph rounded = cache_.NewStep();
    outputs = LowerInIntegers(block, rounded, QuantizedUse::kInference).outputs;
    return cache_.Run(std::move(rounded), BlockCache::kIntegerSide, block.outputs, outputs, {})
        .status();
  }

  LoweredModel LowerInIntegers(const Block& block, StepGraph& step, QuantizedUse use,
                               BlockCache::Side side = BlockCache::kIntegerSide) const {
    return LowerQuantizedBlock(model_, block, step, cache_.Read(step, side, block.inputs), use);
  }

  absl::Status CorrectBias(const Block& block, const FusedLayer& layer, BlockCache::Side inputs,
                           const ChannelMeans& wanted) {
    StepGraph step = cache_.NewStep();
    const ValueId stored = LowerInIntegers(block, step, QuantizedUse::kInference, inputs)
                               .accumulated.at(layer.output());
    const ValueId sums = MultiplyByFactors(model_, step, layer.output(), stored);
    ASSIGN_OR_RETURN(const auto means,
                     cache_.Run(std::move(step), BlockCache::kIntegerSide, {}, {}, {sums}));
    const std::string name = BiasCorrectionName(model_.StateNameOf(layer));
    ASSIGN_OR_RETURN(TensorMap corrections, session_.state().Save([&](const std::string& other) {
      return other == name;
    }));
    for (size_t c = 0; float& correction : corrections.at(name).values<float>()) {
      correction += TrimmedMeanDifference(wanted[c], means[0][c]);
      ++c;
    }
    return session_.state().Load(corrections);
  }

  // The squared error of the block's outputs, each channel by its sensitivity. It is a share of
  // what the outputs themselves would give, so that the gradients have a known size.
  ValueId EmitLoss(StepGraph& step, const Block& block, const Values& outputs) const {
    double signal = 1e-30;
    for (const ValueId id : block.outputs) {
      for (const ChannelStatistics& channel : statistics_.Of(model_, id).channels)
        signal += channel.sensitivity * channel.mean_square;
    }
    const Values wanted = cache_.Read(step, BlockCache::kFloatSide, block.outputs);
    ValueId losses = kNone;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<ChannelStatistics>& channels =
          statistics_.Of(model_, block.outputs[i]).channels;
      std::vector<float> weights(step.type(outputs[i]).columns());
      for (size_t c = 0; c < weights.size(); ++c)
        weights[c] = Widen(std::sqrt(channels[c % channels.size()].sensitivity *
                                     static_cast<double>(channels.size()) / signal));
      const ValueId factors = step.Constant(FloatVector(weights)),
                    zeros = step.Constant(Tensor(step.type(factors)));
      // A sample may have many regions.
      const int64_t width = model_.graph().type(block.outputs[i]).elements();
      const auto weighed = [&](ValueId x) {
        return step.View(step.Emit("affine", {x, factors, zeros}, step.type(x)),
                         {step.type(x).elements() / width, width});
      };
      const ValueId own = SquaredDistance(step, weighed(outputs[i]), weighed(wanted[i]));
      losses = losses == kNone ? own : MixLosses(step, losses, own, 1 / static_cast<double>(i + 1));
    }
    return losses;
  }

  // The offsets learn through the integer model itself, by the straight-through estimator.
  absl::Status LearnRounding(const Block& block) {
    constexpr float kLossScale = 64;
    // How far a steady gradient moves an offset in all, in steps of the weights. Fine steps must
    // turn in greater numbers to have an effect.
    const double travel = HasFewBits(block.layers) ? 1 : 4;
    const Clusterings clustered = job_.ClusteredBy(job_.manifest().progress().finished_size());
    StepGraph step = cache_.NewStep();
    const ValueId losses = EmitLoss(
        step, block, LowerInIntegers(block, step, QuantizedUse::kLearningRounding).outputs);
    Values offsets;
    for (const FusedLayer& layer : block.layers) {
      const std::optional<std::string> weights = model_.WeightsOf(layer);
      if (weights && !clustered.contains(*weights))
        offsets.push_back(step.Find(RoundingName(model_.StateNameOf(layer))));
    }
    const ValueId seed = step.Constant(
        FloatVector(std::vector(step.shape(losses)[0], kLossScale / Widen(cache_.batch_size()))));
    const std::map<ValueId, ValueId> gradients =
        Differentiate(step, losses, seed, offsets, PrecisionOf(job_.manifest()));
    if (gradients.empty()) return absl::OkStatus();
    pb::Train train;
    train.mutable_optimizer()->mutable_adam()->set_epsilon(1e-12);

    AddUpdates(step, gradients, train);
    ASSIGN_OR_RETURN(const auto executor, cache_.Launch(std::move(step)));
    for (int done = 0; done < how_.rounding_steps; ++done) {
      const double rate = 2 * travel / how_.rounding_steps * (1 - Ratio(done, how_.rounding_steps));
      const TensorMap settings = {{kLearningRate, FloatVector({Widen(rate)})}};
      executor->Prepare(settings);
      RETURN_IF_ERROR(executor->Run(cache_.batches()[done % cache_.batches().size()], /*seed=*/0));
    }
    session_.state().EraseIf(IsOptimizerState);
    return absl::OkStatus();
  }

  Session& session_;
  const TrainingJob& job_;
  const QuantizedModel& model_;
  const Statistics& statistics_;
  BlockFitting how_;
  BlockCache cache_;
};

}  // namespace

bool HasFewBits(std::span<const FusedLayer> layers) {
  return std::ranges::any_of(layers, [](const FusedLayer& layer) { return layer.weight_bits < 8; });
}

absl::Status FitBlocks(Session& session, const TrainingJob& job, const Statistics& statistics,
                       BlockFitting how) {
  // The job's own optimizer has the same names for its state.
  ASSIGN_OR_RETURN(const TensorMap optimizer, session.state().Save(IsOptimizerState));
  session.state().EraseIf(IsOptimizerState);
  RETURN_IF_ERROR(BlockFitter(session, job, statistics, how).Run());
  if (how.rounding_steps > 0) RETURN_IF_ERROR(SettleRounding(session, job));
  return session.state().Load(optimizer);
}

}  // namespace octavo
