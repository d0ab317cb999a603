// The commands on a run that has been started.
#include <cmath>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/scores.h"
#include "orchestrator/launch/follow.h"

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

std::string StatusTable(const std::vector<RunStatus>& runs) {
  std::vector<std::vector<std::string>> rows = {
      {"run", "state", "step", "validation", "samples/s", "left", "restarts", "devices"}};
  std::vector<std::string> details;
  for (const RunStatus& status : runs) {
    rows.push_back(RowOf(status));
    if (!status.detail.empty()) details.push_back(rows.back()[0] + ": " + status.detail);
  }
  return Table(rows) + AsLines(details);
}

Report ReportOf(const RunStatus& status) { return {ToJson(status), StatusTable({status})}; }

}  // namespace

absl::StatusOr<Report> StatusCommand(const Flags& flags) {
  const Path path = flags.path.empty() ? "runs" : flags.path;
  if (!flags.path.empty() && (IsRunFolder(path) || !IsFolder(path))) {
    ASSIGN_OR_RETURN(const RunStatus status, StatusOf(path));
    return ReportOf(status);
  }
  std::vector<RunStatus> runs;
  Json list = Json::array();
  std::vector<Path> found = RunsIn(path);
  if (IsRunFolder(path)) found.push_back(path);
  for (const Path& run : found) {
    const absl::StatusOr<RunStatus> status = StatusOf(run);
    list.push_back(ToJson(runs.emplace_back(
        status.value_or(RunStatus{run, "unknown", std::string(status.status().message()), 1}))));
  }
  return Report{{{"runs", list}},
                runs.empty() ? "There are no runs in " + path.string() + ".\n" : StatusTable(runs)};
}

absl::StatusOr<Report> WaitCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(const RunStatus status, WaitFor(flags.path));
  return Report{ToJson(status), StatusTable({status}), status.exit};
}

absl::StatusOr<Report> CancelCommand(const Flags& flags) {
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
