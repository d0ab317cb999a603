#include "orchestrator/train.h"

#include <atomic>
#include <csignal>

#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/class_scores.h"
#include "formats/scores.h"
#include "orchestrator/quantize.h"
#include "orchestrator/run/run_folder.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

std::atomic<bool> stop_requested = false;

// A second interrupt ends the process at once.
void RequestStop(int signal) {
  stop_requested = true;
  if (signal == SIGINT) std::signal(SIGINT, SIG_DFL);
}

std::string ClosingTable(const TrainResult& result) {
  std::vector<std::vector<std::string>> rows = {
      {"stage", "model", "steps", "samples/s", "validation", "size"}};
  for (const pb::StageResult& stage : result.progress.finished()) {
    const bool is_float = !ModeOf(stage.mode()).quantized();
    const int64_t bytes = is_float ? result.float_bytes : result.exported.bytes;
    rows.push_back({absl::StrCat(rows.size() - 1, " ", ModeName(stage.mode())),
                    is_float ? "float32" : result.widths, WithCommas(stage.steps()),
                    stage.has_samples_per_second()
                        ? WithCommas(std::llround(stage.samples_per_second()))
                        : "-",
                    stage.has_validation() ? ScoreText(stage.validation()) : "-",
                    bytes > 0 ? ByteSize(bytes) : "-"});
  }
  return Table(rows) + WeakestClassText(result.progress.finished().rbegin()->validation()) +
         (result.comparison.has_loss() ? ComparisonText(result.comparison) + "\n" : "") +
         "The report is " + result.report.string() + ".\n" +
         (result.model.empty()
              ? "The run is in " + result.folder.string() +
                    (!ModeOf(result.progress.finished().rbegin()->mode()).quantized()
                         ? ". To export it, add a ptq or qat stage.\n"
                         : ".\n")
              : "The model is " + result.model.string() + ".\n" + AsLines(result.exported.notes));
}

StopRules StopOnSignals(const Flags& flags) {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) std::signal(signal, RequestStop);
  return {flags.stop_at_step, [] { return stop_requested.load(); }};
}

// A run whose reader has gone stops, with a checkpoint.
StepListener StreamOf(const Flags& flags) {
  if (!flags.stream) return nullptr;
  return [](const Json& line) {
    if (std::fputs(JsonText(line).c_str(), stdout) < 0 || std::fflush(stdout) != 0)
      stop_requested = true;
  };
}

Report ReportOfRun(const TrainResult& result, const Flags& flags,
                   const Communicator& communicator) {
  if (!communicator.leads()) return Report{.exit_code = result.finished ? 0 : kStopped};
  const std::string text =
      result.finished
          ? ClosingTable(result)
          : absl::StrFormat("Stopped at step %d. To resume: octavo %s %s\n", result.progress.step(),
                            std::getenv(kSupervisedVariable) != nullptr ? "submit" : "train",
                            ShellQuoted(result.folder));
  // A program that follows the run shows its log, and so the closing table too.
  if (flags.stream && flags.json) {
    LogLine("\n" + text);
  } else {
    LogQuietly("\n" + text);
  }
  Report report = {result.summary, "", result.finished ? 0 : kStopped};
  report.json["run"] = result.folder.string();
  for (const StageProfile& profile : result.profiles) {
    report.json["profile"].push_back(ToJson(profile));
    report.text += ProfileText(profile);
  }
  report.text += text;
  return report;
}

}  // namespace

absl::StatusOr<Report> TrainCommand(const Flags& flags, Communicator& communicator) {
  const TrainRequest request = {.job = flags.path,
                                .changes = flags.changes,
                                .output = flags.output,
                                .overwrite = flags.overwrite,
                                .threads = flags.threads,
                                .stop = StopOnSignals(flags),
                                .profile = flags.profile,
                                .on_step = StreamOf(flags)};
  ASSIGN_OR_RETURN(const TrainResult result, Train(request, communicator));
  return ReportOfRun(result, flags, communicator);
}

absl::StatusOr<Report> QuantizeCommand(const Flags& flags, Communicator& communicator) {
  const QuantizeRequest request = {
      .model = flags.path,
      .data = flags.input,
      .file = flags.output,
      .run = flags.run,
      .target = flags.target,
      .normalize = flags.normalize,
      .tuning_steps = flags.tune,
      .changes = flags.changes,
      .overwrite = flags.overwrite,
      .threads = flags.threads,
      // Calibration has no checkpoint to write, so without tuning a signal just ends it.
      .stop = flags.tune > 0 ? StopOnSignals(flags) : StopRules(),
      .on_step = StreamOf(flags)};
  ASSIGN_OR_RETURN(const TrainResult result, Quantize(request, communicator));
  Report report = ReportOfRun(result, flags, communicator);
  if (communicator.leads() && !result.finished)
    report.text += absl::StrFormat("Then: octavo export %s -o %s\n", ShellQuoted(result.folder),
                                   ShellQuoted(flags.output));
  if (communicator.leads()) report.json["output"] = result.finished ? Json(flags.output) : Json();
  return report;
}

}  // namespace octavo
