#include "worker/evaluator.h"

#include <algorithm>

namespace octavo {
namespace {

// The part of an output that belongs to samples [first, first + count) of this rank's batch.
std::span<const float> Rows(const Executor& executor, ValueId output, int64_t first,
                            int64_t count) {
  const int64_t width = Elements(SampleShape(executor.graph().shape(output)));
  return executor.Output(output).values<float>().subspan(first * width, count * width);
}

template <class T>
std::string_view Bytes(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

absl::Status CheckAllRanksHave(const Source& source, World& world) {
  const std::string own = absl::StrCat(source.size(), " ", source.facts().fingerprint);
  std::string leaders = own;
  RETURN_IF_ERROR(world.Broadcast(leaders));
  return world.Agree(own == leaders ? absl::OkStatus()
                                    : BadInput("The samples are not the same here as on rank 0. "
                                               "Copy them to every host, or use a shared folder."));
}

absl::StatusOr<pb::Score> MergeScores(World& world, const Task& task, const Tally& own) {
  ASSIGN_OR_RETURN(const std::vector<std::string> parts, world.Gather(Bytes<int64_t>(own)));
  Tally total = task.NewTally(), part = total;
  for (const std::string& bytes : parts) {
    std::memcpy(part.data(), bytes.data(), bytes.size());
    std::ranges::transform(total, part, total.begin(), std::plus());
  }
  RETURN_IF_ERROR(world.Broadcast(reinterpret_cast<char*>(total.data()), std::ssize(total) * 8));
  return task.Score(total);
}

}  // namespace

absl::StatusOr<pb::Score> Evaluate(Executor& executor, Worker& worker, const SourcePtr& source,
                                   const Evaluation& evaluation) {
  RETURN_IF_ERROR(CheckAllRanksHave(*source, worker.world));
  const Shard shard = executor.ShardOf(0, CeilDivide(source->size(), executor.ShardOf(0, 0).batch));
  const Values& outputs = executor.graph().outputs();
  Loader loader(source, shard, worker.pool.size());
  Tally tally = evaluation.task != nullptr ? evaluation.task->NewTally() : Tally();
  const TensorMap no_settings;
  executor.Prepare(no_settings);
  absl::Status written;
  for (int64_t round = 0; round < shard.end_step; ++round) {
    const absl::StatusOr<const Batch*> batch = loader.Next();
    absl::Status status = batch.ok() ? executor.Run(**batch, /*seed=*/0) : batch.status();
    status.Update(written);
    RETURN_IF_ERROR(worker.world.Agree(status));

    const int64_t real =
        std::clamp<int64_t>(source->size() - (*batch)->first_position, 0, shard.count);
    for (int64_t i = 0; evaluation.task != nullptr && i < real; ++i) {
      std::vector<std::span<const float>> rows;
      for (ValueId output : outputs) rows.push_back(Rows(executor, output, i, 1));
      evaluation.task->Count(rows, (*batch)->labels.data() + i * source->facts().label.bytes(),
                             tally);
    }
    if (!evaluation.sink) continue;
    ASSIGN_OR_RETURN(const auto parts,
                     worker.world.Gather(Bytes(Rows(executor, outputs[0], 0, real))));
    for (const std::string& part : parts) written.Update(evaluation.sink(part));
  }
  RETURN_IF_ERROR(worker.world.Agree(written));
  return evaluation.task != nullptr ? MergeScores(worker.world, *evaluation.task, tally)
                                    : pb::Score();
}

}  // namespace octavo
