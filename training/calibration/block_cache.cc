#include "training/calibration/block_cache.h"

#include "graph/ops/regions.h"
#include "quant/lowering.h"

namespace octavo {
namespace {

std::string CachedName(BlockCache::Side side, ValueId id) {
  return absl::StrCat(side == BlockCache::kFloatSide ? "float " : "integer ", id);
}

// While a block is fitted, its inputs and its outputs are both there.
int64_t MostBytesOfSample(const ModelGraph& model, const std::vector<Block>& blocks) {
  std::map<ValueId, size_t> last_blocks;
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (const ValueId id : blocks[i].inputs) last_blocks[id] = i;
  }
  std::set<ValueId> live;
  int64_t most = 1;
  for (size_t i = 0; i < blocks.size(); ++i) {
    live.insert(blocks[i].outputs.begin(), blocks[i].outputs.end());
    int64_t bytes = 0;
    for (const ValueId id : live) bytes += 2 * model.type(id).bytes();
    most = std::max(most, bytes);
    std::erase_if(live, [&](ValueId id) { return last_blocks[id] <= i; });
  }
  return most;
}

}  // namespace

absl::Status BlockCache::Load(int64_t samples, const std::vector<Block>& blocks) {
  constexpr int64_t kMostBytes = int64_t{3} << 29;
  const int64_t room = kMostBytes / MostBytesOfSample(job_.quantized_model.graph(), blocks);
  const int64_t steps = std::max<int64_t>(1, std::min(samples, room) / batch_size());
  // A plan says which samples are this rank's.
  StepGraph step = NewStep();
  step.AddOutput(step.Emit("min_max", {AddSamples(step, recipe_)}, Floats(2)));
  ASSIGN_OR_RETURN(const auto executor, Launch(std::move(step)));
  Shard shard = executor->ShardOf(0, steps);
  shard.shuffle_seed = job_.spec().seed();
  Loader loader(job_.train.source, shard, session_.worker().pool.size(),
                session_.communicator().timeout_seconds());
  for (int64_t i = 0; i < steps; ++i) {
    ASSIGN_OR_RETURN(const Batch* batch, loader.Next());
    RETURN_IF_ERROR(session_.communicator().Agree(batch->status));
    batches_.push_back({batch->first_position, {{kSamples, batch->samples()}}});
  }
  return absl::OkStatus();
}

Values BlockCache::Read(StepGraph& step, Side side, const Values& ids) const {
  const Values inputs = job_.quantized_model.graph().inputs();
  Values read;
  for (const ValueId id : ids) {
    // Both models must work on the same regions, or their values could not be compared.
    const FusedLayer* maker = job_.quantized_model.MakerOf(id);
    const Side own = maker != nullptr && ChoosesRegions(maker->first()) ? kFloatSide : side;
    read.push_back(
        shapes_.contains(id)
            ? step.Named(Role::kInput, CachedName(own, id), {DType::kFloat32, shapes_.at(id)})
            : AddInputs(step, recipe_)[std::ranges::find(inputs, id) - inputs.begin()]);
  }
  return read;
}

absl::StatusOr<std::unique_ptr<Executor>> BlockCache::Launch(StepGraph step) const {
  FuseAndEliminateDeadCode(step);
  return session_.Launch(recipe_.micro_batches, [&] { return step; });
}

absl::StatusOr<std::vector<ChannelMeans>> BlockCache::Run(StepGraph step, Side side,
                                                          const Values& ids, const Values& kept,
                                                          const Values& averaged) {
  for (size_t i = 0; i < ids.size(); ++i) {
    step.AddOutput(kept[i]);
    shapes_[ids[i]] = step.shape(kept[i]);
  }
  std::vector<ChannelMeans> means;
  std::vector<float> counts;
  for (const ValueId x : averaged) {
    const TensorType type = step.type(x);
    step.AddOutput(step.Gather(step.Emit("column_sums", {x}, Floats(type.columns()))));
    means.emplace_back(type.columns());
    counts.push_back(Widen(type.rows()));
  }
  ASSIGN_OR_RETURN(const auto executor, Launch(std::move(step)));
  const Values& outputs = executor->graph().outputs();
  for (Batch& batch : batches_) {
    // The sums over the ranks must start from zero.
    if (!averaged.empty() || &batch == batches_.data()) executor->Prepare({});
    RETURN_IF_ERROR(executor->Run(batch, /*seed=*/0));
    for (size_t i = 0; i < ids.size(); ++i)
      batch.tensors[CachedName(side, ids[i])] = executor->Output(outputs[i]);
    for (size_t i = 0; i < averaged.size(); ++i) {
      for (size_t at = 0;
           const float sum : executor->Output(outputs[ids.size() + i]).values<float>())
        means[i][at++ % means[i].size()].push_back(sum / counts[i]);
    }
  }
  return means;
}

void BlockCache::Drop(ValueId id) {
  for (Batch& batch : batches_) {
    for (const Side side : {kFloatSide, kIntegerSide}) batch.tensors.erase(CachedName(side, id));
  }
}

}  // namespace octavo
