#include "orchestrator/preflight/resume.h"

#include <algorithm>
#include <regex>

#include "base/text.h"
#include "orchestrator/job/scalars.h"
#include "orchestrator/job/writer.h"
#include "orchestrator/run/run_folder.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

// Clears each path of a job, and returns them.
std::vector<Path> TakePaths(pb::JobSpec& job) {
  std::vector<Path> paths(job.plugins().begin(), job.plugins().end());
  job.clear_plugins();
  ForEachMessage(job, "", [&](google::protobuf::Message& message, const std::string&) {
    for (const Field* field : FieldsOf(message)) {
      if (!RuleOf(*field).path() || field->is_repeated() ||
          !message.GetReflection()->HasField(message, field))
        continue;
      paths.emplace_back(message.GetReflection()->GetString(message, field));
      message.GetReflection()->ClearField(&message, field);
    }
  });
  return paths;
}

// What a job is, up to its first `stages` stages, without where it runs.
Json Essence(pb::JobSpec job, int stages, bool with_data) {
  FillDefaults(job);
  TakePaths(job);
  job.clear_launch();
  job.clear_placement();
  job.clear_checkpoint();
  job.clear_export_();
  job.mutable_data()->clear_on_error();
  job.mutable_data()->clear_cache_mb();
  pb::Train& train = *job.mutable_train();
  train.clear_micro_batch();
  train.clear_precision();
  train.clear_gradient_bits();
  train.clear_exchange();
  while (train.stages_size() > stages) train.mutable_stages()->RemoveLast();
  // These have no effect before the first quantized stage.
  if (std::ranges::all_of(train.stages(),
                          [](const pb::Stage& stage) { return !ModeOf(stage).quantized(); })) {
    job.clear_quantization();
    if (!with_data) job.clear_target();
  }
  if (!with_data) {
    job.mutable_data()->clear_train();
    job.mutable_data()->clear_scored();
  }
  return JobTree(job);
}

// "key (was a, is b)" for each difference.
std::vector<std::string> Differences(const Json& before, const Json& now, const std::string& key) {
  const auto shown = [](const Json& value) {
    return value.is_null()                                     ? "not set"
           : value.is_structured() && value.dump().size() > 40 ? "set"
                                                               : value.dump();
  };
  if (before == now) return {};
  if (before.is_object() && now.is_object() && nlohmann::json(before) == nlohmann::json(now))
    return {key + " (in another order)"};
  if (!before.is_structured() || before.type() != now.type()) {
    return {absl::StrFormat("%s (was %s, is %s)", key, shown(before), shown(now))};
  }
  std::map<std::string, std::pair<Json, Json>> parts;
  for (const auto& [part, value] : before.items()) parts[part].first = value;
  for (const auto& [part, value] : now.items()) parts[part].second = value;
  std::vector<std::string> all;
  for (const auto& [part, values] : parts) {
    std::ranges::move(Differences(values.first, values.second, JoinKey(key, part)),
                      std::back_inserter(all));
  }
  return all;
}

bool IsLengthOfStage(const std::string& difference) {
  static const std::regex kKey(R"(^train\.stages\.\d+\.(epochs|steps) )");
  return std::regex_search(difference, kKey, std::regex_constants::match_continuous);
}

// A stage as long as what `wanted` adds to those that have ended, at a tenth of the last one's
// rate.
std::string FurtherStage(const pb::Manifest& manifest, const pb::JobSpec& wanted) {
  const int ended = manifest.progress().finished_size();
  const auto& stages = manifest.job().train().stages();
  pb::Stage further;
  further.set_mode(manifest.quantized() ? pb::Stage::QAT : pb::Stage::FLOAT);
  double epochs = 0;
  int64_t steps = 0;
  for (int i = 0; i < std::min(ended, wanted.train().stages_size()); ++i) {
    epochs += wanted.train().stages(i).epochs() - stages[i].epochs();
    steps += wanted.train().stages(i).steps() - stages[i].steps();
  }
  steps > 0 ? further.set_steps(steps) : further.set_epochs(epochs > 0 ? epochs : 1);
  further.set_learning_rate(stages[ended - 1].learning_rate() / 10);
  if (stages[ended - 1].has_keep_best())
    *further.mutable_keep_best() = stages[ended - 1].keep_best();
  return FlowYaml(JobTree(further));
}

}  // namespace

absl::Status CheckResumable(const Job& job, const pb::Manifest& manifest, const Path& checkpoint) {
  const pb::Progress& progress = manifest.progress();
  const int begun = StagesBegun(progress);
  const bool new_stage = !progress.has_current() && job.spec.train().stages_size() > begun;
  const std::vector<std::string> changes = Differences(Essence(manifest.job(), begun, !new_stage),
                                                       Essence(job.spec, begun, !new_stage), "");
  if (changes.empty()) return absl::OkStatus();
  if (!progress.has_current() && begun > 0 && std::ranges::all_of(changes, IsLengthOfStage)) {
    return job.Locate(BadInput(
        "%s: that stage has ended, and its schedule with it. To train for longer, undo the change "
        "and append a stage: --set %s",
        Listed(changes), ShellQuoted("train.stages.+=" + FurtherStage(manifest, job.spec))));
  }
  return job.Locate(
      BadInput("%s: the job differs in that from the one that wrote %s. Undo the change to "
               "continue, or train the job file afresh with another --output or --overwrite.",
               Listed(changes), checkpoint.string()));
}

bool AreOfOneRun(const pb::Manifest& a, const pb::Manifest& b) {
  const auto data_of = [](const pb::Manifest& manifest, int stage) {
    const pb::Progress& progress = manifest.progress();
    return stage < progress.finished_size() ? progress.finished(stage).data_fingerprint()
                                            : manifest.data_fingerprint();
  };
  const int stages = std::min(StagesBegun(a.progress()), StagesBegun(b.progress()));
  for (int stage = 0; stage < stages; ++stage) {
    if (data_of(a, stage) != data_of(b, stage)) return false;
  }
  return Essence(a.job(), stages, /*with_data=*/false) ==
         Essence(b.job(), stages, /*with_data=*/false);
}

absl::Status CheckSameModel(const Job& job, const pb::Manifest& manifest) {
  const auto model = [](const pb::JobSpec& spec) {
    Json tree = Essence(spec, 0, /*with_data=*/false);
    return Json{{"data", tree["data"]},
                {"model", tree["model"]},
                {"quantization", JobTree(spec.quantization())}};
  };
  const std::vector<std::string> changes = Differences(model(manifest.job()), model(job.spec), "");
  if (changes.empty()) return absl::OkStatus();
  return job.Locate(
      BadInput("%s: the model, its quantization and its preprocessing come from the checkpoint. "
               "Leave them as they are.",
               Listed(changes)));
}

std::vector<Path> InputFiles(pb::JobSpec job) {
  job.clear_output();
  return TakePaths(job);
}

}  // namespace octavo
