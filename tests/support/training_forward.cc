// training_forward CHECKPOINT INPUT.npy OUTPUT.npy
// Writes the logits that a whole training step feeds to its loss, for each sample of INPUT. The
// checkpoint is loaded again before each step.
#include "base/log.h"
#include "formats/npy_writer.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/inputs.h"
#include "orchestrator/prediction_input.h"

namespace octavo {
namespace {

absl::Status Run(const Path& checkpoint, const Path& input, const Path& output) {
  Communicator communicator;
  ASSIGN_OR_RETURN(Workload w, ReadCheckpointInput(checkpoint, {}));
  ASSIGN_OR_RETURN(const auto coordinator,
                   Coordinator::Create(communicator, 0, [&] { return w.spec(); }));
  ASSIGN_OR_RETURN(w.train, OpenInput(w, input, /*raw=*/true));
  const StepRecipe recipe = w.Recipe(w.manifest().quantized());
  StepGraph step = TrainingStep(recipe, PrecisionOf(w.manifest()));
  const ValueId logits = std::ranges::find(step.nodes(), "cross_entropy", &Node::op)->inputs[0];
  step.AddOutput(logits);
  ASSIGN_OR_RETURN(const auto executor,
                   coordinator->Launch(recipe.micro_batches, [&] { return step; }));

  const int64_t samples = w.train.size(), batch = w.spec().train().batch(),
                classes = step.type(logits).columns();
  ASSIGN_OR_RETURN(const auto file, BeginNpy(output, {samples, classes}));
  Loader loader(w.train.source, executor->ShardOf(0, CeilDivide(samples, batch)), 1);
  for (int64_t first = 0; first < samples; first += batch) {
    RETURN_IF_ERROR(coordinator->worker().state.Load(w.checkpoint.tensors));
    executor->Prepare({});
    ASSIGN_OR_RETURN(const Batch* next, loader.Next());
    RETURN_IF_ERROR(executor->Run(*next, 0));
    RETURN_IF_ERROR(file->Write(
        executor->Output(logits).bytes().substr(0, (samples - first) * classes * sizeof(float))));
  }
  return file->Commit();
}

}  // namespace
}  // namespace octavo

int main(int argc, char** argv) {
  OCTAVO_CHECK(argc == 4);
  const absl::Status status = octavo::Run(argv[1], argv[2], argv[3]);
  if (!status.ok()) octavo::LogLine(status.ToString());
  return octavo::ExitCode(status);
}
