// The commands on a run that has been started.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/scores.h"
#include "orchestrator/launch/follow.h"
#include "orchestrator/launch/sweep.h"

namespace octavo {
namespace {

std::vector<std::string> RowOf(const RunStatus& status) {
  const pb::Pulse& pulse = status.pulse;
  const auto when = [](bool known, const std::string& text) { return known ? text : "-"; };
  return {
      Shown(status.folder.string(), 200),
      status.state,
      WithCommas(pulse.step()) + (pulse.has_steps() ? "/" + WithCommas(pulse.steps()) : ""),
      when(pulse.has_validation(), ScoreText(pulse.validation())),
      when(pulse.has_samples_per_second(), WithCommas(std::llround(pulse.samples_per_second()))),
      when(pulse.has_seconds_left(), Duration(pulse.seconds_left())),
      absl::StrCat(status.restarts),
      when(pulse.has_devices(), pulse.devices())};
}

bool IsOneSweep(const std::vector<RunStatus>& runs) {
  return std::ranges::any_of(runs,
                             [](const RunStatus& run) { return run.trial.settings_size() > 0; }) &&
         std::ranges::all_of(runs, [&](const RunStatus& run) {
           return run.folder.parent_path() == runs[0].folder.parent_path();
         });
}

std::string StatusTable(const std::vector<RunStatus>& runs) {
  std::vector<std::vector<std::string>> rows = {
      {"run", "state", "step", "validation", "samples/s", "left", "restarts", "devices"}};
  std::vector<std::string> details;
  for (const RunStatus& status : runs) {
    rows.push_back(RowOf(status));
    if (!status.detail.empty()) details.push_back(rows.back()[0] + ": " + status.detail);
  }
  if (IsOneSweep(runs)) {
    auto place = std::ranges::find(rows[0], "validation") - rows[0].begin();
    for (const auto& [key, values] : DifferingKeys(runs)) {
      for (size_t i = 0; i < rows.size(); ++i)
        rows[i].insert(rows[i].begin() + place, i == 0 ? key : values[i - 1]);
      ++place;
    }
  }
  return Table(rows) + AsLines(details);
}

Report ReportOf(const RunStatus& status) { return {ToJson(status), StatusTable({status})}; }

// Those that can be read or not. The trials of a sweep come best first.
std::vector<RunStatus> StatusesIn(const Path& folder) {
  std::vector<Path> paths = RunsIn(folder);
  if (IsRunFolder(folder)) paths.push_back(folder);
  std::vector<RunStatus> runs;
  for (const Path& run : paths) {
    const absl::StatusOr<RunStatus> status = StatusOf(run);
    runs.push_back(
        status.value_or(RunStatus{run, "unknown", std::string(status.status().message()), 1}));
  }
  if (IsOneSweep(runs)) SortBestFirst(runs);
  return runs;
}

Report ReportOf(const std::vector<RunStatus>& runs) {
  Json list = Json::array();
  for (const RunStatus& status : runs) list.push_back(ToJson(status));
  return {{{"runs", list}}, StatusTable(runs)};
}

bool IsFolderOfRuns(const Path& path) { return !IsRunFolder(path) && !RunsIn(path).empty(); }

absl::StatusOr<Report> WaitForAll(const Path& folder) {
  int exit = 0;
  absl::Status outcome;
  for (const Path& run : RunsIn(folder)) {
    const absl::StatusOr<RunStatus> status = WaitFor(run);
    outcome.Update(status.status());
    // A failure counts for more than a stop.
    if (status.ok() && status->exit != 0 && (exit == 0 || exit == kStopped)) exit = status->exit;
  }
  RETURN_IF_ERROR(outcome);
  Report report = ReportOf(StatusesIn(folder));
  report.exit_code = exit;
  return report;
}

}  // namespace

absl::StatusOr<Report> StatusCommand(const Flags& flags) {
  const Path path = flags.path.empty() ? "runs" : flags.path;
  if (!flags.path.empty() && (IsRunFolder(path) || !IsFolder(path))) {
    ASSIGN_OR_RETURN(const RunStatus status, StatusOf(path));
    return ReportOf(status);
  }
  const std::vector<RunStatus> runs = StatusesIn(path);
  Report report = ReportOf(runs);
  if (runs.empty()) report.text = "There are no runs in " + path.string() + ".\n";
  return report;
}

absl::StatusOr<Report> WaitCommand(const Flags& flags) {
  if (IsFolderOfRuns(flags.path)) return WaitForAll(flags.path);
  ASSIGN_OR_RETURN(const RunStatus status, WaitFor(flags.path));
  return Report{ToJson(status), StatusTable({status}), status.exit};
}

absl::StatusOr<Report> CancelCommand(const Flags& flags) {
  if (IsFolderOfRuns(flags.path)) {
    RETURN_IF_ERROR(CancelAll(RunsIn(flags.path)));
    return ReportOf(StatusesIn(flags.path));
  }
  ASSIGN_OR_RETURN(const RunStatus status, Cancel(flags.path));
  return ReportOf(status);
}

absl::StatusOr<Report> LogsCommand(const Flags& flags) {
  std::string whole;
  RETURN_IF_ERROR(ShowLog(flags.path, flags.follow, [&](std::string_view text) {
    if (flags.json) whole += text;
    return flags.json || (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() &&
                          std::fflush(stdout) == 0);
  }));
  return Report{{{"log", whole}}};
}

}  // namespace octavo
