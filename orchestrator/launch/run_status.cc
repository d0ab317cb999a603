#include "orchestrator/launch/run_status.h"

#include <algorithm>
#include <fstream>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "formats/scores.h"
#include "orchestrator/job/yaml_tree.h"
#include "orchestrator/launch/launcher.h"
#include "training/tasks/metric_accumulator.h"

namespace octavo {
namespace {

// The last line of a log that holds an error.
std::string LastError(const Path& log) {
  constexpr std::string_view kMark = "error: ";
  const MappedFile file = MappedFile::Open(log).value_or(MappedFile());
  const std::string_view text = file.bytes().substr(0, file.bytes().find_last_not_of('\n') + 1),
                         line = text.substr(text.rfind('\n') + 1);
  return line.starts_with(kMark) ? Shown(std::string(line.substr(kMark.size())), 1000) : "";
}

// A summary is newer than any pulse, and a run need not have one.
void TakeSummary(const Json& summary, pb::Pulse& pulse) {
  pulse.set_step(summary.value("step", pulse.step()));
  if (summary.value("status", "") != "finished") return;
  pulse.set_steps(pulse.step());
  const Json score = summary.at("stages").back().at("validation");
  pulse.clear_validation();
  if (!score.is_null()) *pulse.mutable_validation() = ScoreFromJson(score);
}

Json JobTreeIn(const RunFolder& folder) {
  const absl::StatusOr<YamlValue> job =
      ParseYaml(ReadFile(folder.job(), 1 << 22).value_or(""), [](int) { return ""; });
  return job.ok() && job->kind == YamlValue::kMap ? ToJson(*job) : Json::object();
}

void Conclude(const RunFolder& folder, const pb::Supervision& supervision, RunStatus& status) {
  const Json summary =
      Exists(folder.summary()) ? Json::parse(std::ifstream(folder.summary())) : Json::object();
  TakeSummary(summary, status.pulse);
  const std::string outcome = summary.value("status", "");
  const bool failed =
      supervision.has_exit() ? supervision.exit() != kStopped : outcome != "stopped";
  status.state = outcome == "finished"             ? "finished"
                 : Exists(folder.cancel_request()) ? "cancelled"
                 : failed                          ? "failed"
                                                   : "stopped";
  status.exit = status.state == "finished" ? 0 : kStopped;
  if (status.state != "failed") {
    status.detail = supervision.exit() == kStopped ? supervision.detail() : "";
    return;
  }
  std::string said = supervision.has_exit() ? supervision.detail()
                                            : summary.value("error", folder.ReadFailureNote());
  if (said.empty() && status.submission) said = LastError(folder.launch_log());
  status.exit = supervision.exit() > 0
                    ? supervision.exit()
                    : summary.value("exit", said.starts_with("launch.setup") ? 2 : 1);
  if (said.empty() && status.detail.empty())
    status.detail =
        "It ended without a word: it was killed, or its machine went down. Submit or train it "
        "again to resume.";
  if (!said.empty()) status.detail = said;
}

}  // namespace

bool IsRunFolder(const Path& path) {
  return RunFolder(path).WasClaimed() ||
         (Exists(RunFolder(path).job()) && Exists(RunFolder(path).summary()));
}

std::vector<Path> RunsIn(const Path& folder) {
  std::vector<Path> runs;
  for (const Path& entry : EntriesOf(folder)) {
    if (IsRunFolder(entry)) {
      runs.push_back(entry);
    } else {
      std::ranges::copy_if(EntriesOf(entry), std::back_inserter(runs),
                           [](const Path& inner) { return Exists(RunFolder(inner).trial()); });
    }
  }
  return runs;
}

absl::StatusOr<RunStatus> StatusOf(const Path& run) {
  if (!IsRunFolder(run))
    return BadInput("%s is not a run folder. octavo status lists the runs in a folder.",
                    run.string());
  const RunFolder folder(run);
  RunStatus status = {.folder = run, .submission = ReadState<pb::Submission>(folder.submission())};
  if (status.submission && !IsSameFile(status.submission->folder(), run))
    status.submission->set_launcher(pb::Launch::LOCAL);
  // After its last word, a scheduler that has forgotten the job, or does not answer, is of no
  // account.
  const pb::Supervision before = folder.ReadSupervision();
  const pb::Submission submission = before.has_exit() && before.exit() != kStopped
                                        ? pb::Submission()
                                        : status.submission.value_or(pb::Submission());
  ASSIGN_OR_RETURN(Presence presence, LauncherOf(submission.launcher()).Find(submission, folder));
  if (presence.state == Presence::kGone && folder.IsInUse()) {
    presence = {Presence::kRunning};
    status.orphaned = status.submission.has_value();
  }

  const pb::Supervision now = folder.ReadSupervision();
  status.trial = ReadState<pb::Trial>(folder.trial()).value_or(pb::Trial());
  if (!status.trial.settings().empty()) status.job = JobTreeIn(folder);
  status.restarts = now.restarts();
  status.pulse = folder.ReadPulse();
  status.state = presence.state == Presence::kQueued ? "queued" : "running";
  status.detail =
      presence.detail.empty() && presence.state != Presence::kGone ? now.detail() : presence.detail;
  if (presence.state != Presence::kRunning) status.pulse.clear_seconds_left();
  try {
    if (presence.state == Presence::kGone) Conclude(folder, now, status);
  } catch (const Json::exception&) {
    return BadInput("%s is damaged. Train the run again to have it written anew.",
                    folder.summary().string());
  }
  return status;
}

Json ToJson(const RunStatus& status) {
  const pb::Pulse& pulse = status.pulse;
  const auto when = [](bool known, const Json& value) { return known ? value : Json(); };
  const Json leaves = status.job.flatten();
  Json settings = Json::object();
  for (const pb::Launch::Entry& setting : status.trial.settings()) {
    const Json parsed = ParseJsonOrNull(setting.value());
    const auto now = leaves.find("/" + absl::StrReplaceAll(setting.key(), {{".", "/"}}));
    settings[setting.key()] = now != leaves.end() ? *now
                              : parsed.is_null() && setting.value() != "null"
                                  ? Json(setting.value())
                                  : parsed;
  }
  return {{"run", status.folder.string()},
          {"state", status.state},
          {"sweep", when(!settings.empty(), settings)},
          {"step", pulse.step()},
          {"steps", when(pulse.has_steps(), pulse.steps())},
          {"restarts", status.restarts},
          {"validation", when(pulse.has_validation(), ToJson(pulse.validation()))},
          {"samples_per_second", when(pulse.has_samples_per_second(), pulse.samples_per_second())},
          {"seconds_left", when(pulse.has_seconds_left(), pulse.seconds_left())},
          {"devices", when(pulse.has_devices(), pulse.devices())},
          {"detail", when(!status.detail.empty(), status.detail)},
          {"exit", when(!status.active(), status.exit)}};
}

}  // namespace octavo
