#include "orchestrator/preflight.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/loader.h"
#include "formats/export.h"
#include "graph/lower.h"
#include "graph/model.h"
#include "graph/patterns.h"
#include "placement/cluster.h"
#include "placement/memory_plan.h"
#include "quant/units.h"

namespace octavo {
namespace {

using Warnings = std::vector<std::string>;

absl::Status SettleData(Workload& w, Warnings& warnings) {
  RETURN_IF_ERROR(OpenTrainingData(w));
  RETURN_IF_ERROR(OpenValidationData(w));
  const std::string fingerprint = DataFingerprint(*w.train);
  if (w.manifest().has_data_fingerprint() && w.manifest().data_fingerprint() != fingerprint) {
    if (w.manifest().progress().has_current()) {
      return BadInput(
          "data.train has changed in the middle of a stage. Put the old data back to "
          "continue, or train afresh with --overwrite or another --output.");
    }
    warnings.emplace_back("The training data has changed. The next stage begins on the new data.");
  }
  w.manifest().set_data_fingerprint(fingerprint);

  const pb::Progress& progress = w.manifest().progress();
  const std::string validation = w.validation != nullptr ? DataFingerprint(*w.validation) : "";
  for (int i = progress.finished_size(); i < w.spec().train().stages_size(); ++i) {
    const pb::Stage& stage = w.spec().train().stages(i);
    if (!stage.keep_best() && !stage.has_patience()) continue;
    if (w.validation == nullptr) {
      return BadInput("train.stages.%d.%s needs scores. Add data.validation, or remove it.", i,
                      stage.keep_best() ? "keep_best" : "patience");
    }
    if (i == progress.finished_size() && progress.current().has_best() &&
        validation != w.manifest().validation_fingerprint()) {
      return BadInput(
          "data.validation has changed in the middle of a stage that compares its scores. Put the "
          "old data back to continue.");
    }
  }
  w.manifest().set_validation_fingerprint(validation);

  if (std::ranges::any_of(w.spec().data().normalize().mean(),
                          [](double mean) { return mean > 1; })) {
    warnings.emplace_back(
        "data.normalize.mean is above 1, but applies after pixels are divided by 255. Divide mean "
        "and std by 255.");
  }
  return absl::OkStatus();
}

void SettleMicroBatch(Workload& w, bool on_gpu, Warnings& warnings) {
  const pb::Train& train = w.spec().train();
  const int before = w.manifest().micro_batch();
  const int now = train.has_micro_batch() ? train.micro_batch()
                  : before > 0            ? before
                                          : DefaultMicroBatch(w.model, train.batch(), on_gpu);
  if (before > 0 && now != before) {
    warnings.push_back(
        absl::StrFormat("train.micro_batch has changed from %d to %d, so the bits "
                        "will differ from those of an unbroken run.",
                        before, now));
  }
  w.manifest().set_micro_batch(now);
}

void SettlePrecision(Workload& w, const pb::Cluster& cluster, Warnings& warnings) {
  const bool native = std::ranges::all_of(cluster.ranks(), &pb::RankReport::bf16);
  pb::Train::Precision now = w.spec().train().precision();
  if (now == pb::Train::AUTO) now = native ? pb::Train::BF16 : pb::Train::FP32;
  if (now == pb::Train::BF16 && !native) {
    warnings.emplace_back(
        "train.precision is bf16, which is emulated on this hardware. fp32 is faster here.");
  }
  if (w.manifest().has_precision() && now != w.manifest().precision()) {
    warnings.push_back(
        absl::StrFormat("The precision has changed to %s, so the bits will differ "
                        "from those of an unbroken run.",
                        absl::AsciiStrToLower(pb::Train::Precision_Name(now))));
  }
  w.manifest().set_precision(now);
}

absl::Status CheckBatchNormValues(const Workload& w, Warnings& warnings) {
  constexpr int64_t kFewest = 4, kEnough = 16;
  const LayerSummary least = Total(Layers(w.model));
  const int64_t values = least.batch_norm_values * w.manifest().micro_batch();
  if (values == 0 || values >= kEnough) return absl::OkStatus();
  const std::string message = absl::StrFormat(
      "train.micro_batch is %d, so the batch norm of %s takes its statistics from %s per channel. "
      "Raise it, and train.batch if need be, to %d or more.",
      w.manifest().micro_batch(), least.name, Counted(values, "value"),
      CeilDivide(kEnough, least.batch_norm_values));
  if (values < kFewest) return BadInput("%s", message);
  warnings.push_back(message);
  return absl::OkStatus();
}

// Whether each stage that remains is quantized.
std::set<bool> KindsOfStages(const Workload& w) {
  std::set<bool> kinds;
  for (int i = w.manifest().progress().finished_size(); i < w.spec().train().stages_size(); ++i) {
    kinds.insert(w.spec().train().stages(i).mode() != pb::Stage::FLOAT);
  }
  return kinds;
}

// Per rank, in the stage that needs most.
std::vector<MemoryNeed> NeedsAt(int micro_batch, const Workload& w, const pb::Cluster& cluster,
                                const PlacementRules& rules) {
  std::vector<MemoryNeed> needs(cluster.ranks_size());
  for (const bool quantized : KindsOfStages(w)) {
    StepRecipe recipe = w.Recipe(quantized);
    recipe.micro_batch = micro_batch;
    recipe.micro_batches = w.spec().train().batch() / micro_batch;
    const pb::Plan plan = MakePlan(TrainingStep(recipe, PrecisionOf(w.manifest())),
                                   recipe.micro_batches, cluster, rules);
    const int64_t sample_bytes = Loader::kDepth * w.train->facts().sample.bytes() * micro_batch;
    for (int rank = 0; rank < cluster.ranks_size(); ++rank) {
      const pb::Plan::Share& share = plan.shares(rank);
      // Kernels keep copies of the weights. On a GPU, their working space and the validation step
      // take up to as much again as the lanes.
      const int64_t device =
          MemoryBytes(plan, OnGpus(cluster) ? 2 * share.lanes() : share.lanes()) +
          plan.step_bytes();
      // The leader copies a checkpoint to write it and to read it back.
      const int64_t host = share.count() * sample_bytes + plan.host_step_bytes() +
                           share.lanes() * plan.host_lane_bytes() +
                           (rank == 0 ? 2 * plan.state_bytes() : 0);
      needs[rank] = {std::max(needs[rank].device, device), std::max(needs[rank].host, host)};
    }
  }
  return needs;
}

// Returns what the neediest rank takes of its device.
absl::StatusOr<int64_t> CheckMemory(const Workload& w, const pb::Cluster& cluster,
                                    const PlacementRules& rules) {
  const std::vector<MemoryNeed> needs = NeedsAt(w.manifest().micro_batch(), w, cluster, rules);
  const std::string shortage = MemoryShortage(cluster, needs);
  if (shortage.empty()) {
    const auto on_device = [&](const MemoryNeed& need) {
      return need.device + (OnGpus(cluster) ? 0 : need.host);
    };
    return on_device(std::ranges::max(needs, {}, on_device));
  }
  for (int size = w.manifest().micro_batch() - 1; size > 0; --size) {
    if (w.spec().train().batch() % size != 0 ||
        !MemoryShortage(cluster, NeedsAt(size, w, cluster, rules)).empty())
      continue;
    return BadInput("%s It fits with --set train.micro_batch=%d.", shortage, size);
  }
  if (OnGpus(cluster))
    return BadInput(
        "%s No train.micro_batch fits. Make the model smaller, free the GPU, or use --device cpu.",
        shortage);
  return BadInput(
      "%s No train.micro_batch fits. Lower train.batch or --threads, start fewer ranks there, or "
      "make the model smaller.",
      shortage);
}

template <class Entries>
absl::Status CheckPatterns(const std::string& key, const Entries& entries,
                           const std::vector<std::string>& layers) {
  for (const auto& entry : entries) {
    if (std::ranges::any_of(layers,
                            [&](const std::string& layer) { return Covers(entry.key(), layer); }))
      continue;
    return BadInput("%s.%s matches no layer. %s", key, entry.key(),
                    Suggestion(entry.key(), layers));
  }
  return absl::OkStatus();
}

absl::StatusOr<Preflight> Places(const Workload& w, const PlacementRules& rules) {
  RETURN_IF_ERROR(CheckCustomOps(
      w.model, Listed({w.manifest().plugins().begin(), w.manifest().plugins().end()})));
  std::vector<std::string> layers;
  for (const LayerSummary& layer : Layers(w.model)) layers.push_back(layer.name);
  RETURN_IF_ERROR(CheckPatterns("quantization.layers", w.spec().quantization().layers(), layers));
  Preflight result = {.places =
                          ExplainPlaces(TrainingStep(w.Recipe(false), DType::kFloat32), rules)};
  layers.insert(layers.end(), {kModelInput, "loss"});
  RETURN_IF_ERROR(CheckPatterns("placement.pin", rules.job.pin(), layers));

  std::map<std::string, std::vector<std::string>> unmet;  // By reason.
  for (const LayerPlace& place : result.places) {
    if (place.against_pin) unmet[place.reason].push_back(place.layer);
  }
  for (const auto& [reason, names] : unmet) {
    const std::string message =
        absl::StrFormat("placement.pin puts %s on the GPU, but %s.", Listed(names), reason);
    if (!rules.job.soft())
      return BadInput("%s Remove the pin, or set placement.soft to true.", message);
    result.warnings.push_back(message + " The CPU stands in.");
  }
  return result;
}

absl::StatusOr<Preflight> Check(Workload& w, const pb::Cluster& cluster,
                                const PlacementRules& rules) {
  Warnings warnings;
  RETURN_IF_ERROR(SettleData(w, warnings));
  SettleMicroBatch(w, OnGpus(cluster), warnings);
  SettlePrecision(w, cluster, warnings);
  ASSIGN_OR_RETURN(Preflight result, Places(w, rules));

  const auto& stages = w.spec().train().stages();
  bool takes_statistics = w.manifest().progress().step() == 0;
  for (int i = w.manifest().progress().finished_size(); i < stages.size(); ++i) {
    takes_statistics |= stages[i].mode() == pb::Stage::FLOAT && w.StepsOf(stages[i]) > 0;
  }
  if (takes_statistics) RETURN_IF_ERROR(CheckBatchNormValues(w, warnings));
  if (KindsOfStages(w).contains(true)) {
    RETURN_IF_ERROR(CheckQuantizable(w.model));
    const absl::Status exportable = CheckExportable(w.model, w.spec());
    if (!exportable.ok())
      warnings.push_back(
          absl::StrCat("The run will end without an export. ", exportable.message()));
  }
  ASSIGN_OR_RETURN(result.memory_bytes, CheckMemory(w, cluster, rules));
  const std::string idle =
      IdleWarning(cluster, w.spec().train().batch(), w.manifest().micro_batch());
  if (!idle.empty()) warnings.push_back(idle);
  result.warnings.insert(result.warnings.end(), warnings.begin(), warnings.end());
  return result;
}

}  // namespace

absl::StatusOr<Preflight> RunPreflight(Workload& workload, const pb::Cluster& cluster,
                                       const PlacementRules& rules) {
  absl::StatusOr<Preflight> result = Check(workload, cluster, rules);
  return result.ok() ? result : workload.job.Locate(result.status());
}

absl::StatusOr<Preflight> CheckPlaces(const Workload& workload, const PlacementRules& rules) {
  absl::StatusOr<Preflight> result = Places(workload, rules);
  return result.ok() ? result : workload.job.Locate(result.status());
}

bool DataHasChanged(Workload& workload) {
  const pb::Manifest& manifest = workload.manifest();
  const bool train = OpenTrainingData(workload).ok() &&
                     DataFingerprint(*workload.train) != manifest.data_fingerprint();
  return train || (OpenValidationData(workload).ok() && workload.validation != nullptr &&
                   DataFingerprint(*workload.validation) != manifest.validation_fingerprint());
}

DType PrecisionOf(const pb::Manifest& manifest) {
  return manifest.precision() == pb::Train::BF16 ? DType::kBFloat16 : DType::kFloat32;
}

}  // namespace octavo
