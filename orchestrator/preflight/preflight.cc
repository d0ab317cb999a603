#include "orchestrator/preflight/preflight.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/sources/npz.h"
#include "data/sources/shard_list.h"
#include "formats/export.h"
#include "formats/port_options.h"
#include "formats/scores.h"
#include "models/model.h"
#include "orchestrator/datasets.h"
#include "orchestrator/preflight/memory_check.h"
#include "orchestrator/preflight/placement_check.h"
#include "orchestrator/preflight/pruning_check.h"
#include "orchestrator/preflight/resume.h"
#include "orchestrator/preflight/teachers.h"
#include "placement/cluster.h"
#include "placement/micro_batch.h"
#include "quant/targets/checks.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

using Warnings = std::vector<std::string>;

absl::Status SettleData(Workload& w, Warnings& warnings) {
  RETURN_IF_ERROR(OpenTrainingData(w));
  RETURN_IF_ERROR(OpenValidationData(w));
  w.train.AddNotices(warnings);
  w.validation.AddNotices(warnings);
  const std::string fingerprint = w.train.Fingerprint();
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
  const std::string validation = w.validation.Fingerprint();
  for (int i = progress.finished_size(); i < w.spec().train().stages_size(); ++i) {
    const pb::Stage& stage = w.spec().train().stages(i);
    if (!stage.has_keep_best() && !stage.has_patience()) continue;
    if (validation.empty()) {
      return BadInput(
          "train.stages.%d.%s needs scores. Add data.validation or data.holdout, or remove it.", i,
          stage.has_keep_best() ? "keep_best" : "patience");
    }
    if (i == progress.finished_size() && progress.current().has_best() &&
        validation != w.manifest().validation_fingerprint()) {
      return BadInput(
          "data.validation has changed in the middle of a stage that compares its scores. Put the "
          "old data back to continue.");
    }
  }
  w.manifest().set_validation_fingerprint(validation);

  return absl::OkStatus();
}

absl::Status CheckFollowedMetrics(const Workload& w) {
  const auto& stages = w.spec().train().stages();
  for (int i = 0; i < stages.size(); ++i) {
    const std::string& name = stages[i].keep_best().metric();
    if (name.empty()) continue;
    const pb::Score blank = w.task->Score(w.task->NewAccumulator());
    if (FigureOf(blank, name)) continue;
    std::vector<std::string> choices = Keys(Figures(blank));
    for (int m = 0; !blank.per_class().empty() && m < blank.per_class(0).metrics_size(); ++m) {
      const std::string& metric = blank.per_class(0).metrics(m).name();
      choices.insert(choices.end(), {metric, metric + "." + blank.per_class(0).name()});
    }
    return BadInput(
        "train.stages.%d.keep_best is '%s', which is no metric of this job. Use true, or "
        "one such as %s.",
        i, Shown(name), Listed(choices, "or"));
  }
  return absl::OkStatus();
}

absl::Status CheckFreezing(const Workload& w) {
  RETURN_IF_ERROR(
      CheckPatterns("model.freeze",
                    {w.spec().model().freeze().begin(), w.spec().model().freeze().end()}, w.model));
  for (int i = w.manifest().progress().finished_size(); i < w.spec().train().stages_size(); ++i) {
    const pb::Stage& stage = w.spec().train().stages(i);
    const std::string key = absl::StrCat("train.stages.", i, ".freeze");
    RETURN_IF_ERROR(CheckPatterns(key, {stage.freeze().begin(), stage.freeze().end()}, w.model));
    if (w.StepsOf(stage) == 0 || Total(Layers(w.model, w.Frozen(stage))).trainable_parameters > 0)
      continue;
    return BadInput("%s leaves nothing to train. Freeze fewer layers, or use the mode ptq.",
                    stage.freeze().empty() ? "model.freeze" : key);
  }
  return absl::OkStatus();
}

// The model as training sees it, which may be on crops.
absl::StatusOr<ModelGraph> TrainedModel(const Workload& w) {
  const Shape& crop = w.train.source->facts().sample.shape;
  if (crop == InputShape(w.model)) return w.model;
  RETURN_IF_ERROR(CheckCustomOps(w.model, w.manifest()));
  absl::StatusOr<ModelGraph> model = WithInput(w.model, crop);
  const absl::Status fits = model.ok() ? w.task->CheckModel(*model) : model.status();
  if (fits.ok()) {
    RETURN_IF_ERROR(w.task->CheckCrops(w.model, *model));
    return model;
  }
  return BadInput(
      "data.augment gives samples of %s, which the model for %s cannot take: %s Or leave the "
      "crop's size out.",
      ToString(crop), ToString(InputShape(w.model)), fits.message());
}

void SettleMicroBatch(Workload& w, const ModelGraph& trained, bool on_gpu, Warnings& warnings) {
  const pb::Train& train = w.spec().train();
  const int before = w.manifest().micro_batch();
  const int now = train.has_micro_batch() ? train.micro_batch()
                  : before > 0            ? before
                                          : DefaultMicroBatch(trained, train.batch(), on_gpu);
  if (before > 0 && now != before) {
    warnings.push_back(
        absl::StrFormat("train.micro_batch has changed from %d to %d, so the bits "
                        "will differ from those of an unbroken run.",
                        before, now));
  }
  w.manifest().set_micro_batch(now);
}

// A run that has begun keeps its choice where it can.
void SettleGradientBits(Workload& w, bool has_kernels, Warnings& warnings) {
  const pb::Train& train = w.spec().train();
  const bool has_qat = std::ranges::count(train.stages(), pb::Stage::QAT, &pb::Stage::mode) > 0;
  const bool has_begun = w.manifest().has_precision(), before = w.manifest().int8_gradients(),
             is_wanted = train.has_gradient_bits() ? train.gradient_bits() == 8
                         : has_begun               ? before
                                                   : train.precision() == pb::Train::AUTO,
             now = is_wanted && has_kernels;
  if (train.gradient_bits() == 8 && !now)
    warnings.emplace_back(
        "train.gradient_bits is 8, which this hardware has no kernels for. It uses "
        "train.precision.");
  if (has_begun && has_qat && now != before)
    warnings.push_back(absl::StrFormat(
        "Gradients %s have 8 bits, so the bits will differ from those of an unbroken run.",
        now ? "now" : "no longer"));
  if (now != before) w.manifest().set_int8_gradients(now);
}

void SettlePrecision(Workload& w, const pb::Cluster& cluster, Warnings& warnings) {
  const bool native = std::ranges::all_of(cluster.ranks(), &pb::RankReport::bf16);
  pb::Train::Precision now = w.spec().train().precision();
  if (now == pb::Train::AUTO) now = native ? pb::Train::BF16 : pb::Train::FP32;
  SettleGradientBits(w, FusesOnCpus(cluster) && (native || now != pb::Train::BF16), warnings);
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

// Calibration estimates the statistics of a batch norm that has seen no data.
bool HasUnsetBatchNorm(const Workload& w) {
  return std::ranges::any_of(w.model.nodes(), [&](const Node& node) {
    return node.op == "batch_norm" &&
           w.checkpoint.tensors.at(w.model.value(node.inputs[kUpdates]).name)
                   .values<int64_t>()[0] == 0;
  });
}

absl::Status CheckBatchNormValues(const Workload& w, const ModelGraph& trained,
                                  Warnings& warnings) {
  constexpr int64_t kFewest = 4, kEnough = 16;
  const LayerSummary least = Total(Layers(trained, w.Frozen()));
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

absl::StatusOr<Preflight> Check(Workload& w, const pb::Cluster& cluster,
                                const PlacementRules& rules) {
  if (!w.manifest().has_data_fingerprint()) RETURN_IF_ERROR(CheckPreprocessing(w));
  Warnings warnings = w.notices;
  RETURN_IF_ERROR(SettleData(w, warnings));
  RETURN_IF_ERROR(CheckFollowedMetrics(w));
  RETURN_IF_ERROR(CheckFreezing(w));
  RETURN_IF_ERROR(CheckPruning(w, warnings));
  RETURN_IF_ERROR(ReadTeachers(w, warnings));

  ASSIGN_OR_RETURN(const ModelGraph trained, TrainedModel(w));
  SettleMicroBatch(w, trained, OnGpus(cluster), warnings);
  SettlePrecision(w, cluster, warnings);
  Preflight result;
  ASSIGN_OR_RETURN(result.places, CheckPlaces(w, rules, warnings));

  const auto& stages = w.spec().train().stages();
  bool takes_statistics = HasUnsetBatchNorm(w);
  for (int i = w.manifest().progress().finished_size(); i < stages.size(); ++i) {
    takes_statistics |= ModeOf(stages[i]).updates_batch_norm() && w.StepsOf(stages[i]) > 0;
  }
  if (takes_statistics) RETURN_IF_ERROR(CheckBatchNormValues(w, trained, warnings));
  if (w.Quantizes()) {
    RETURN_IF_ERROR(CheckQuantizable(w.quantized_model));
    RETURN_IF_ERROR(CheckTargetRules(w.quantized_model, w.spec().export_()));
    RETURN_IF_ERROR(CheckPortOptions(w.manifest(), w.target()));
    result.notes = TargetNotes(w.quantized_model, w.spec().export_());
    const absl::Status exportable = CheckExportable(w.model, w.spec());
    if (!exportable.ok())
      warnings.push_back(
          absl::StrCat("The run will end without an export. ", exportable.message()));
  }
  ASSIGN_OR_RETURN(result.needs, CheckMemory(w, cluster, rules));
  const std::string idle =
      IdleWarning(cluster, w.spec().train().batch(), w.manifest().micro_batch());
  if (!idle.empty()) warnings.push_back(idle);
  if (!w.validation.note.empty()) result.notes.push_back(w.validation.note);
  result.warnings = std::move(warnings);
  return result;
}

}  // namespace

PlacementRules RulesOfRun(const Workload& workload, PlacementRules rules) {
  if (workload.manifest().tuned_kernels_failed()) rules.tuned_kernels = false;
  return rules;
}

absl::StatusOr<Preflight> RunPreflight(Workload& workload, const pb::Cluster& cluster,
                                       const PlacementRules& rules) {
  absl::StatusOr<Preflight> result = Check(workload, cluster, rules);
  return result.ok() ? result : workload.job.Locate(result.status());
}

absl::Status CheckDataIsUnchanged(Workload& w) {
  pb::JobSpec only_data;
  *only_data.mutable_data() = w.spec().data();
  const auto is_there = [](const Path& path) {
    if (!Exists(path) && ListShards(path).ok()) return true;
    return Exists(IsNpz(path.parent_path()) ? path.parent_path() : path);
  };
  if (!std::ranges::all_of(InputFiles(only_data), is_there)) return absl::OkStatus();
  absl::Status opened = OpenTrainingData(w);
  if (opened.ok()) opened = OpenValidationData(w);
  const bool same_training = w.train.Fingerprint() == w.manifest().data_fingerprint();
  const bool same_validation = w.validation.size() == 0 ||
                               w.validation.Fingerprint() == w.manifest().validation_fingerprint();
  if (opened.ok() && same_training && same_validation) return absl::OkStatus();
  return BadInput(
      "%s has finished, but %s has changed since then. To train on it, use --overwrite or another "
      "--output, or append a stage; to score on it, octavo eval.%s",
      w.spec().output(), same_training ? "data.validation" : "data.train",
      opened.ok() ? "" : absl::StrCat("\n", opened.message()));
}

}  // namespace octavo
