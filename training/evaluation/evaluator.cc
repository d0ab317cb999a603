#include "training/evaluation/evaluator.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "placement/cluster.h"

namespace octavo {
namespace {

template <class T>
std::string_view Bytes(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

int64_t WidthOf(const StepGraph& step, ValueId output) {
  return Elements(SampleShape(step.shape(output)));
}

SampleOutputs OutputsOfRow(const Executor& executor, int64_t row) {
  SampleOutputs outputs;
  for (const ValueId id : executor.graph().outputs()) {
    const int64_t width = WidthOf(executor.graph(), id);
    outputs.push_back(executor.Output(id).values<float>().subspan(row * width, width));
  }
  return outputs;
}

// Each row travels as a float that says whether it was read, and then its outputs if it was.
void Pack(const SampleOutputs& outputs, std::vector<float>& rows) {
  rows.push_back(outputs.empty() ? 0 : 1);
  for (const std::span<const float> output : outputs)
    rows.insert(rows.end(), output.begin(), output.end());
}

absl::Status Deliver(const std::string& packed, const StepGraph& step, const OutputSink& sink,
                     int64_t& index) {
  const Tensor rows(Floats(std::ssize(packed) / SizeOf(DType::kFloat32)), packed.data());
  for (std::span<const float> rest = rows.values<float>(); !rest.empty();) {
    const bool was_read = rest[0] != 0;
    rest = rest.subspan(1);
    SampleOutputs outputs;
    for (size_t i = 0; was_read && i < step.outputs().size(); ++i) {
      outputs.push_back(rest.first(WidthOf(step, step.outputs()[i])));
      rest = rest.subspan(outputs.back().size());
    }
    RETURN_IF_ERROR(sink(index++, outputs));
  }
  return absl::OkStatus();
}

// The first `counts` items are summed.
absl::StatusOr<MetricAccumulator> Merged(Communicator& communicator, const MetricAccumulator& own,
                                         size_t counts) {
  const auto parsed = [](const std::string& bytes) {
    MetricAccumulator accumulator(bytes.size() / sizeof(int64_t));
    std::memcpy(accumulator.data(), bytes.data(), bytes.size());
    return accumulator;
  };
  ASSIGN_OR_RETURN(const std::vector<std::string> parts, communicator.Gather(Bytes<int64_t>(own)));
  MetricAccumulator total(counts);
  for (const std::string& bytes : parts) {
    const MetricAccumulator part = parsed(bytes);
    for (size_t i = 0; i < counts; ++i) total[i] += part[i];
    total.insert(total.end(), part.begin() + static_cast<ptrdiff_t>(counts), part.end());
  }
  std::string bytes(Bytes<int64_t>(total));
  RETURN_IF_ERROR(communicator.Broadcast(bytes));
  return parsed(bytes);
}

using CommonItems = std::array<int64_t, kTaskItems>;

// The loss of the one sample that has been counted since `before`.
double LossSince(const CommonItems& before, const MetricAccumulator& now) {
  CommonItems added;
  for (size_t i = 0; i < added.size(); ++i) added[i] = now[i] - before[i];
  return added[kSampleCount] > 0 ? BasicScore(added).loss() : 0;
}

// Counts this rank's rows of a round, and returns them packed if there is a sink.
std::vector<float> CountRows(const Executor& executor, const Batch& batch, const Source& source,
                             const Evaluation& evaluation, MetricAccumulator& accumulator) {
  std::vector<float> packed;
  const int64_t rows = std::min(source.size() - batch.first_position, batch.samples().shape()[0]);
  for (int64_t row = 0; row < rows; ++row) {
    const SampleOutputs outputs =
        batch.skipped.contains(row) ? SampleOutputs() : OutputsOfRow(executor, row);
    if (evaluation.sink) Pack(outputs, packed);
    if (outputs.empty() || evaluation.task == nullptr) {
      ++accumulator[outputs.empty() ? kSkipCount : kSampleCount];
      continue;
    }
    CommonItems before;
    std::copy_n(accumulator.begin(), before.size(), before.begin());
    evaluation.task->Count(outputs, batch.labels().data() + row * source.facts().label.bytes(),
                           accumulator);
    if (evaluation.note_loss)
      evaluation.note_loss(batch.first_position + row, LossSince(before, accumulator));
  }
  return packed;
}

StepRecipe RecipeFor(Session& session, const TrainingJob& job, const Source& source,
                     bool quantized) {
  constexpr int64_t kMicroBatchesPerThread = 8;
  StepRecipe recipe = job.Recipe(quantized);
  recipe.samples = source.facts().sample;
  const int64_t threads =
      OnGpus(session.cluster()) ? session.communicator().size() : TotalThreads(session.cluster());
  recipe.micro_batches = static_cast<int>(
      std::min(kMicroBatchesPerThread * threads, CeilDivide(source.size(), recipe.micro_batch)));
  return recipe;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> LaunchInference(Session& session, const TrainingJob& job,
                                                          const Source& source) {
  const StepRecipe recipe = RecipeFor(session, job, source, job.manifest().quantized());
  return session.Launch(recipe.micro_batches, [&] { return InferenceStep(recipe); });
}

absl::StatusOr<std::unique_ptr<Executor>> LaunchScoring(Session& session, const TrainingJob& job,
                                                        const Source& source, const Task& task,
                                                        bool quantized) {
  const StepRecipe recipe = RecipeFor(session, job, source, quantized);
  return session.Launch(recipe.micro_batches, [&] {
    return task.has_labels() ? InferenceStep(recipe) : ComparisonStep(recipe);
  });
}

absl::StatusOr<pb::Score> Evaluate(Executor& executor, const SourcePtr& source,
                                   const Evaluation& evaluation) {
  Worker& worker = executor.worker();
  Communicator& communicator = worker.communicator;
  RETURN_IF_ERROR(
      communicator.CheckSame(absl::StrCat(source->size(), " ", source->facts().fingerprint),
                             BadInput("the samples are not the same as on rank 0. Copy them "
                                      "to every host, or use a shared folder.")));
  const Shard shard = executor.ShardOf(0, CeilDivide(source->size(), executor.ShardOf(0, 0).batch));
  Loader loader(source, shard, worker.pool.size(), communicator.timeout_seconds());
  MetricAccumulator accumulator = evaluation.task != nullptr ? evaluation.task->NewAccumulator()
                                                             : MetricAccumulator(kTaskItems);
  const size_t counts = accumulator.size();
  const TensorMap no_settings;
  executor.Prepare(no_settings);
  absl::Status written;
  for (int64_t round = 0, delivered = 0; round < shard.end_step; ++round) {
    ASSIGN_OR_RETURN(const Batch* batch, loader.Next());
    absl::Status status = batch->status.ok() ? executor.Run(*batch, /*seed=*/0) : batch->status;
    status.Update(written);
    RETURN_IF_ERROR(communicator.Agree(status));
    if (source->facts().skips) RETURN_IF_ERROR(worker.skips.Report(communicator, *batch));
    const std::vector<float> packed = CountRows(executor, *batch, *source, evaluation, accumulator);
    if (!evaluation.sink) continue;
    ASSIGN_OR_RETURN(const std::vector<std::string> parts,
                     communicator.Gather(Bytes<float>(packed)));
    for (const std::string& part : parts)
      written.Update(Deliver(part, executor.graph(), evaluation.sink, delivered));
  }
  RETURN_IF_ERROR(communicator.Agree(written));
  ASSIGN_OR_RETURN(accumulator, Merged(communicator, accumulator, counts));
  if (evaluation.task == nullptr) return BasicScore(accumulator);
  if (accumulator[kSampleCount] > 0) return evaluation.task->Score(accumulator);
  return communicator.Agree(
      BadInput("Every sample to score was skipped. Fix them, or name other data."));
}

absl::StatusOr<pb::Score> ScoreOnce(Session& session, const TrainingJob& job,
                                    const SourcePtr& source, const Task& task, bool quantized) {
  ASSIGN_OR_RETURN(const auto executor, LaunchScoring(session, job, *source, task, quantized));
  return Evaluate(*executor, source, {.task = &task});
}

}  // namespace octavo
