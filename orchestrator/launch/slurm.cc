// A batch job, whose script becomes the supervisor.
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/tensor.h"
#include "base/text.h"
#include "formats/json.h"
#include "orchestrator/launch/hosts.h"
#include "orchestrator/launch/launcher.h"

namespace octavo {
namespace {

// As sbatch reads a value in its script.
std::string SbatchQuoted(const std::string& value) {
  return ShellQuoted(value) == value
             ? value
             : "\"" + absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}) + "\"";
}

// One kind in the list of generic resources, such as "tmp:10G,gpu:a100:4". Empty if it has none.
std::string Resource(const Json& options, const std::string& kind) {
  const std::string resources = options.value("gres", "");
  for (const auto resource : absl::StrSplit(resources, ',')) {
    if (resource == kind || absl::StartsWith(resource, kind + ":")) return std::string(resource);
  }
  return "";
}

bool NamesGpus(const Json& options) {
  for (const auto& [name, value] : options.items()) {
    if (name.starts_with("gpus") && value != "false" && value != "0") return true;
  }
  // The last two are shares of a GPU.
  return std::ranges::any_of(std::array{"gpu", "shard", "mps"},
                             [&](const char* kind) { return !Resource(options, kind).empty(); });
}

// The number that ends a value, as in "a100:4", or 0.
int CountIn(const std::string& value) {
  int count = 0;
  return absl::SimpleAtoi(value.substr(value.rfind(':') + 1), &count) ? count : 0;
}

// Left to itself, Slurm starts one task on each node, or fills the first node's cores with them,
// wherever the GPUs are.
void SpreadTasks(Json& options) {
  if (options.contains("ntasks-per-node") || options.contains("ntasks-per-gpu")) return;
  const auto count = [&](const char* name) { return CountIn(options.value(name, "")); };
  if (!options.contains("ntasks") && count("gpus") > 0)
    options["ntasks"] = absl::StrCat(count("gpus"));
  const int tasks = count("ntasks"), nodes = count("nodes");
  int64_t each = std::max(count("gpus-per-node"), CountIn(Resource(options, "gpu")));
  if (each == 0 && nodes > 1 && count("gpus") > 0 && count("gpus") % nodes == 0) {
    each = count("gpus") / nodes;
    const std::string gpus = options.at("gpus");
    options["gpus-per-node"] = absl::StrCat(gpus.substr(0, gpus.rfind(':') + 1), each);
  }
  if (each == 0) return;
  if (tasks > 0) each = nodes > 0 ? CeilDivide(tasks, nodes) : std::min<int64_t>(each, tasks);
  options["ntasks-per-node"] = absl::StrCat(each);
}

// Ours, and then the job's, which replace them. "true" is a flag, and "false" none.
Json SbatchOptions(const pb::JobSpec& job) {
  const pb::Launch& launch = job.launch();
  Json given = Json::object();
  for (const pb::Launch::Entry& entry : launch.slurm())
    given[absl::StrReplaceAll(entry.key(), {{"_", "-"}})] = entry.value();
  Json options = {
      {"job-name", PlainName(job)},
      {"output", absl::StrReplaceAll(RunFolder(job.output()).launch_log().string(), {{"%", "%%"}})},
      {"open-mode", "append"},
      {"requeue", "true"},
      {"signal", "B:USR1@120"}};
  if (launch.has_ranks()) options["ntasks"] = absl::StrCat(launch.ranks());
  if (launch.has_threads()) options["cpus-per-task"] = absl::StrCat(launch.threads());
  if (job.placement().device() == pb::Placement::GPU && !NamesGpus(given))
    options["gpus"] = absl::StrCat(std::max(launch.ranks(), 1));
  options.update(given);
  SpreadTasks(options);
  return options;
}

// Runs the command with the job's id after it.
absl::StatusOr<std::string> Ask(const pb::Submission& submission, Words command) {
  command.push_back(submission.id());
  if (submission.has_cluster()) command.push_back("--clusters=" + submission.cluster());
  return OutputOf(command);
}

// A line with the cluster's name may come first.
std::string LastLine(const std::string& output) {
  const std::string text(absl::StripAsciiWhitespace(output));
  return absl::StrContains(text, "|") ? text.substr(text.rfind('\n') + 1) : "";
}

class Slurm final : public Launcher {
 public:
  absl::StatusOr<std::string> Describe(const pb::JobSpec& job) const override {
    if (job.output().find_first_of("\\\n\r") != std::string::npos)
      return BadInput(
          "output has a backslash or a line break, which Slurm cannot write its log under. Choose "
          "another.");
    std::string script = "#!/bin/bash\n";
    const Json options = SbatchOptions(job);
    if (job.launch().has_ranks() && options.at("ntasks") != absl::StrCat(job.launch().ranks()))
      return BadInput("launch.ranks differs from launch.slurm.ntasks. Leave one of them out.");
    for (const auto& [name, value] : options.items()) {
      if (value != "false")
        absl::StrAppend(&script, "#SBATCH --", name,
                        value == "true" ? "" : "=" + SbatchQuoted(value.get<std::string>()), "\n");
    }
    return script +
           "\n# On SIGUSR1 the supervisor has the ranks write a checkpoint, and runs scontrol "
           "requeue.\n" +
           SupervisorScript(job, TrainingCommand(job, Mpirun(job.launch(), job.launch().ranks())));
  }

  bool AsksForGpus(const pb::JobSpec& job) const override { return NamesGpus(SbatchOptions(job)); }

  absl::Status Rehearse(const std::string& script) const override {
    return OutputOf({"sbatch", "--test-only"}, script).status();
  }

  absl::Status Start(const pb::JobSpec& job, const RunFolder& folder, const FileLock& /*lock*/,
                     pb::Submission& submission) const override {
    const Path file = folder.state() / "job.sbatch";
    ASSIGN_OR_RETURN(const std::string script, Describe(job));
    RETURN_IF_ERROR(WriteFile(file, script));
    ASSIGN_OR_RETURN(const std::string answer, OutputOf({"sbatch", "--parsable", file}));
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(absl::StripAsciiWhitespace(answer), ';');
    submission.set_id(parts.first);
    if (!parts.second.empty()) submission.set_cluster(parts.second);
    return absl::OkStatus();
  }

  absl::StatusOr<Presence> Find(const pb::Submission& submission,
                                const RunFolder& /*folder*/) const override {
    static const std::set<std::string> kEnded = {
        "",          "BOOT_FAIL",     "CANCELLED", "COMPLETED", "DEADLINE", "FAILED",
        "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED",   "TIMEOUT"};
    const absl::StatusOr<std::string> line =
        Ask(submission, {"squeue", "-h", "--states=all", "-o", "%T|%r", "-j"});
    if (absl::StrContains(line.status().message(), "Invalid job id"))
      return Presence{Presence::kGone};
    RETURN_IF_ERROR(line.status());
    const auto [state, reason] =
        std::pair<std::string, std::string>(absl::StrSplit(LastLine(*line), '|'));
    const std::string detail = absl::StrCat("Slurm's job ", submission.id(), " is ", state,
                                            reason == "None" ? "" : " (" + reason + ")", ".");
    if (kEnded.contains(state)) return Presence{Presence::kGone, state.empty() ? "" : detail};
    return state == "PENDING" || state.starts_with("REQUEUE") ? Presence{Presence::kQueued, detail}
                                                              : Presence{Presence::kRunning};
  }

  absl::Status Interrupt(const pb::Submission& submission) const override {
    return Ask(submission, {"scancel", "--quiet", "--batch", "--signal=USR1"}).status();
  }
  absl::Status Remove(const pb::Submission& submission) const override {
    return Ask(submission, {"scancel", "--quiet"}).status();
  }
};

}  // namespace

const Launcher& SlurmLauncher() {
  static const Slurm kSlurm;
  return kSlurm;
}

}  // namespace octavo
