#include "orchestrator/launch/sweep.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/scores.h"
#include "orchestrator/inputs.h"
#include "orchestrator/job/writer.h"
#include "orchestrator/job/yaml_tree.h"
#include "orchestrator/launch/follow.h"

namespace octavo {
namespace {

constexpr size_t kMostTrials = 1000;

struct Axis {
  std::string key;
  std::vector<std::string> values;  // As for --set.
};

// A word or a number stays as it was typed.
std::string AsAssigned(const YamlValue& value) {
  if (value.kind == YamlValue::kScalar && !value.quoted) return value.text;
  return std::string(absl::StripAsciiWhitespace(JsonText(ToJson(value))));
}

absl::StatusOr<Axis> ParseAxis(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
  const std::string place = "--sweep " + Shown(text);
  ASSIGN_OR_RETURN(const YamlValue list,
                   ParseYaml(parts.second, [&](int) { return std::string(place); }));
  if (list.kind != YamlValue::kList || list.items.empty())
    return BadInput("%s: give a key and a list, as in --sweep 'train.batch=[32, 64]'.", place);
  if (parts.first == "output")
    return BadInput("%s: each trial gets a folder within the output. Sweep another key.", place);
  Axis axis = {parts.first};
  std::set<Json> seen;
  for (const YamlValue& item : list.items) {
    axis.values.push_back(AsAssigned(item));
    if (!seen.insert(ToJson(item)).second)
      return BadInput("%s: %s is in the list twice. Remove one.", place, Shown(axis.values.back()));
  }
  return axis;
}

absl::StatusOr<std::vector<pb::Trial>> Combinations(const std::vector<std::string>& lists) {
  std::vector<pb::Trial> trials(1);
  std::set<std::string> keys;
  for (const std::string& list : lists) {
    ASSIGN_OR_RETURN(const Axis axis, ParseAxis(list));
    if (!keys.insert(axis.key).second)
      return BadInput("--sweep names %s twice. Put its values in one list.", Shown(axis.key));
    if (trials.size() * axis.values.size() > kMostTrials)
      return BadInput("The sweep has more than %s. Use fewer values.",
                      Counted(kMostTrials, "trial"));
    for (const pb::Trial& so_far : std::exchange(trials, {})) {
      for (const std::string& value : axis.values) {
        pb::Launch::Entry& setting = *trials.emplace_back(so_far).add_settings();
        setting.set_key(axis.key);
        setting.set_value(value);
      }
    }
  }
  return trials;
}

std::map<std::string, std::string> SettingsOf(const pb::Trial& trial) {
  std::map<std::string, std::string> settings;
  for (const pb::Launch::Entry& setting : trial.settings())
    settings[setting.key()] = setting.value();
  return settings;
}

// Such as "batch=32,learning_rate=0.01". It depends on the trial alone, so that a sweep can grow.
std::string FolderName(const pb::Trial& trial) {
  constexpr size_t kLongest = 100;
  std::vector<std::string> parts;
  for (const auto& [key, value] : SettingsOf(trial))
    parts.push_back(absl::StrCat(key.substr(key.rfind('.') + 1), "=", value));
  const std::string exact = absl::StrJoin(parts, ",");
  std::string name = exact.substr(0, kLongest);
  std::erase_if(name, [](char letter) {
    return !absl::ascii_isalnum(letter) && !absl::StrContains("=,._+-", letter);
  });
  return name == exact ? name : name + "-" + Checksum(exact).substr(0, 8);
}

void AddSettings(const pb::Trial& trial, JobChanges& changes) {
  for (const pb::Launch::Entry& setting : trial.settings())
    changes.assignments.push_back(setting.key() + "=" + setting.value());
}

// With `wait`, ranks that a killed supervisor has left behind are ended first.
absl::StatusOr<RunStatus> SettledStatus(const Path& run, bool wait) {
  if (!IsRunFolder(run)) return RunStatus();
  ASSIGN_OR_RETURN(RunStatus status, StatusOf(run));
  return status.orphaned && wait ? Cancel(run) : status;
}

absl::StatusOr<Submitted> SubmitTrial(TrainRequest request, pb::Trial trial, bool dry_run) {
  request.output /= FolderName(trial);
  AddSettings(trial, request.changes);
  const Path record = RunFolder(request.output).trial();
  const pb::Trial before = ReadState<pb::Trial>(record).value_or(trial);
  if (SettingsOf(before) != SettingsOf(trial))
    return BadInput("%s belongs to a sweep of other keys. Choose another --output.",
                    request.output.string());
  ASSIGN_OR_RETURN(JobInput input, ReadJobInput(request.job, request.changes, request.output));
  input.job.spec.clear_output();
  trial.set_job_checksum(Checksum(input.job.spec.SerializeAsString()));
  const bool is_unchanged = before.job_checksum() == trial.job_checksum() && !request.overwrite;
  ASSIGN_OR_RETURN(const RunStatus status, SettledStatus(request.output, /*wait=*/!dry_run));
  if (status.active() && (is_unchanged || (!before.has_job_checksum() && !request.overwrite)))
    return Submitted{.folder = request.output, .active = true};
  if (status.active())
    return BadInput("it is %s with other settings. Wait for the sweep, or cancel it.",
                    status.state);
  if (is_unchanged && status.state == "finished")
    return Submitted{.folder = request.output, .finished = true};
  if (dry_run) return Submit(request, dry_run);
  RETURN_IF_ERROR(MakeFolders(record.parent_path()));
  RETURN_IF_ERROR(WriteState(record, before));
  ASSIGN_OR_RETURN(const Submitted submitted, Submit(request, dry_run));
  RETURN_IF_ERROR(WriteState(record, trial));
  return submitted;
}

absl::StatusOr<Sweep> SubmitTrials(const TrainRequest& request,
                                   const std::vector<pb::Trial>& trials, bool dry_run) {
  Sweep sweep = {request.output};
  for (const pb::Trial& trial : trials) {
    absl::StatusOr<Submitted> submitted = SubmitTrial(request, trial, dry_run);
    RETURN_IF_ERROR(At("The trial " + FolderName(trial), submitted.status()));
    sweep.trials.push_back(*std::move(submitted));
  }
  return sweep;
}

// `values` has each job's value of `key`. A swept key is shown whole.
void AddDifferences(const std::vector<Json>& values, const std::string& key,
                    const std::set<std::string>& swept, SweepColumns& columns) {
  if (std::ranges::count(values, values[0]) == std::ssize(values)) return;
  if (swept.contains(key) || !std::ranges::all_of(values, &Json::is_structured)) {
    for (const Json& value : values)
      columns[key].push_back(value.is_null() ? "-" : Shown(FlowYaml(value)));
    return;
  }
  std::map<std::string, std::vector<Json>> parts;
  for (size_t i = 0; i < values.size(); ++i) {
    for (const auto& [part, value] : values[i].items())
      parts.try_emplace(part, values.size()).first->second[i] = value;
  }
  for (const auto& [part, inner] : parts) AddDifferences(inner, JoinKey(key, part), swept, columns);
}

}  // namespace

absl::StatusOr<Sweep> SubmitSweep(const TrainRequest& request,
                                  const std::vector<std::string>& lists, bool dry_run) {
  ASSIGN_OR_RETURN(const std::vector<pb::Trial> trials, Combinations(lists));
  for (const std::string& assignment : request.changes.assignments) {
    const std::string key = assignment.substr(0, assignment.find('='));
    if (SettingsOf(trials[0]).contains(key))
      return BadInput("--set and --sweep both name %s. Leave one of them out.", Shown(key));
  }
  // The job may be whole only with a trial's values.
  JobChanges of_first = request.changes;
  AddSettings(trials[0], of_first);
  ASSIGN_OR_RETURN(const JobInput input, ReadJobInput(request.job, of_first, request.output));
  TrainRequest in_folder = request;
  in_folder.output = input.job.spec.output();
  if (IsRunFolder(in_folder.output)) {
    return BadInput(
        "%s holds a run, and a sweep needs a folder of its own. Choose another --output.",
        in_folder.output.string());
  }
  ASSIGN_OR_RETURN(Sweep checked, SubmitTrials(in_folder, trials, /*dry_run=*/true));
  if (dry_run) return checked;
  return SubmitTrials(in_folder, trials, /*dry_run=*/false);
}

SweepColumns DifferingKeys(const std::vector<RunStatus>& trials) {
  std::vector<Json> jobs;
  std::set<std::string> swept;
  for (const RunStatus& trial : trials) {
    jobs.push_back(trial.job);
    for (const pb::Launch::Entry& setting : trial.trial.settings()) swept.insert(setting.key());
  }
  SweepColumns columns;
  AddDifferences(jobs, "", swept, columns);
  // These follow from a trial's folder and from its other keys.
  for (const char* key : {"output", "train.micro_batch"}) {
    if (!swept.contains(key)) columns.erase(key);
  }
  return columns;
}

void SortBestFirst(std::vector<RunStatus>& trials) {
  const auto lowest_best = [](double figure) { return std::isnan(figure) ? HUGE_VAL : figure; };
  std::ranges::stable_sort(trials, {}, [&](const RunStatus& trial) {
    const pb::Score& score = trial.pulse.validation();
    const double metric = score.metrics().empty()
                              ? 0
                              : score.metrics(0).value() * (IsShare(score.metrics(0)) ? -1 : 1);
    return std::tuple(trial.state == "failed", !trial.pulse.has_validation(), lowest_best(metric),
                      lowest_best(score.loss()));
  });
}

}  // namespace octavo
