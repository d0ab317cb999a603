// read_batches JOB STEPS THREADS [SAMPLES.npy]
// Reads a job's training batches with no model behind them, and prints the samples per second.
// With a file, it reads in order instead, and writes the samples there as float32.
#include "base/log.h"
#include "base/stopwatch.h"
#include "data/loader.h"
#include "formats/npy_writer.h"
#include "orchestrator/inputs.h"

namespace octavo {
namespace {

absl::Status Save(Loader& loader, const Source& source, int64_t steps, int64_t batch,
                  const Path& path) {
  ASSIGN_OR_RETURN(const auto file,
                   BeginNpy(path, Batched(steps * batch, source.facts().sample.shape)));
  for (int64_t step = 0; step < steps; ++step) {
    ASSIGN_OR_RETURN(const Batch* next, loader.Next());
    RETURN_IF_ERROR(next->status);
    const std::span<const uint8_t> bytes = next->samples().values<uint8_t>();
    const bool pixels = next->samples().type().dtype == DType::kUint8;
    RETURN_IF_ERROR(file->Write(
        (pixels ? FloatVector({bytes.begin(), bytes.end()}) : next->samples()).bytes()));
  }
  return file->Commit();
}

absl::Status ReadBatches(const Path& job, int64_t steps, int threads, const Path& output) {
  ASSIGN_OR_RETURN(JobInput input, ReadJobInput(job, {}, ""));
  ASSIGN_OR_RETURN(const Workload w, BeginWorkload(std::move(input), std::nullopt));
  const int64_t batch = w.spec().train().batch();
  Shard shard = {.batch = batch, .count = batch, .end_step = steps};
  if (output.empty()) shard.shuffle_seed = w.spec().seed();
  const Stopwatch stopwatch;
  Loader loader(w.train.source, shard, threads);
  if (!output.empty()) return Save(loader, *w.train.source, steps, batch, output);
  for (int64_t step = 0; step < steps; ++step) {
    ASSIGN_OR_RETURN(const Batch* next, loader.Next());
    RETURN_IF_ERROR(next->status);
  }
  absl::PrintF("%.1f\n", static_cast<double>(steps * batch) / stopwatch.Seconds());
  return absl::OkStatus();
}

}  // namespace

}  // namespace octavo

int main(int argc, char** argv) {
  OCTAVO_CHECK(argc == 4 || argc == 5);
  const absl::Status status = octavo::ReadBatches(argv[1], std::stoll(argv[2]), std::stoi(argv[3]),
                                                  argc == 5 ? argv[4] : "");
  if (!status.ok()) octavo::LogLine(std::string(status.message()));
  return octavo::ExitCode(status);
}
