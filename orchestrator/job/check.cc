#include "orchestrator/job/check.h"

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/dataset.h"
#include "formats/units.h"
#include "graph/passes/lower.h"
#include "models/build_model.h"
#include "orchestrator/job/scalars.h"
#include "orchestrator/launch/hosts.h"
#include "quant/targets/target.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

void CheckRules(Job& job, const google::protobuf::Message& message, const std::string& key) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (const Field* field : FieldsOf(message)) {
    const pb::Rule& rule = RuleOf(*field);
    const int count = field->is_repeated()                  ? reflection.FieldSize(message, field)
                      : reflection.HasField(message, field) ? 1
                                                            : 0;
    if (rule.required() && count == 0)
      job.Complain(JoinKey(key, KeyOf(*field)), "is missing. Add it.");
    if (rule.has_most() && count > rule.most()) {
      job.Complain(JoinKey(key, KeyOf(*field)), "has %d items, but may have at most %d.", count,
                   rule.most());
    }
  }
  const auto* kind = message.GetDescriptor()->FindOneofByName("kind");
  if (kind == nullptr || reflection.HasOneof(message, kind)) return;
  std::vector<std::string> names(kind->field_count());
  for (int i = 0; i < kind->field_count(); ++i) names[i] = KeyOf(*kind->field(i));
  job.Complain(key, "needs one of %s.", Listed(names, "or"));
}

void CheckMicroBatch(Job& job) {
  const int batch = job.spec.train().batch(), micro = job.spec.train().micro_batch();
  if (micro == 0 || batch % micro == 0 || !job.Trusts("train.batch")) return;
  if (micro > batch) {
    return job.Complain("train.micro_batch",
                        "is %d, more than train.batch (%d). Set it to %d or a divisor of that.",
                        micro, batch, batch);
  }
  int below = micro, above = micro;
  while (batch % below != 0) --below;
  while (batch % above != 0) ++above;
  job.Complain(
      "train.batch",
      "is %d, which train.micro_batch (%d) does not divide: %s left over. Set batch to %d or "
      "%d, or micro_batch to %d or %d.",
      batch, micro, Counted(batch % micro, "sample"), batch / micro * micro,
      batch / micro * micro + micro, below, above);
}

void CheckStage(Job& job, const pb::Stage& stage, const std::string& key) {
  if (stage.has_prune() && stage.prune().sparsity() == 0 && !stage.prune().keep_zeros())
    job.Complain(key + ".prune", "prunes nothing. Give it a sparsity, or keep_zeros: true.");
  if (stage.has_freeze_ranges_after() && !ModeOf(stage).trains_quantized())
    job.Complain(key + ".freeze_ranges_after",
                 "is set, but ranges move only in mode qat. Remove it.");
  if (stage.has_distill() && !ModeOf(stage).takes_steps())
    job.Complain(key + ".distill", "is set, but a ptq stage only calibrates. Use mode qat.");
  if (!ModeOf(stage).takes_steps()) {
    if (stage.epochs() > 0 || stage.steps() > 0) {
      job.Complain(key + (stage.has_steps() ? ".steps" : ".epochs"),
                   "is set, but a ptq stage only calibrates. Remove it, or use mode qat.");
    }
  } else if (stage.length_case() == pb::Stage::LENGTH_NOT_SET) {
    job.Complain(key, "has no length. Add 'epochs' or 'steps'.");
  }
}

void CheckLabels(Job& job) {
  const pb::JobSpec& spec = job.spec;
  if (!job.Trusts("train.loss")) return;
  const pb::Loss& loss = spec.train().loss();
  if (loss.has_reconstruction()) return;
  if (!loss.has_none()) {
    for (const auto& [key, source] : {std::pair("data.train", &spec.data().train()),
                                      {"data.validation", &spec.data().validation()}}) {
      if (source->csv().label_size() > 1 && !loss.has_mse() && !loss.has_binary_cross_entropy())
        job.Complain(
            JoinKey(key, "csv.label"),
            "has several columns. Set train.loss to mse or binary_cross_entropy, or name one.");
      if (source->has_csv() && source->csv().label().empty())
        job.Complain(JoinKey(key, "csv.label"), "is missing. Add it, or set train.loss to none.");
      if (source->has_npy() && !source->npy().has_labels())
        job.Complain(JoinKey(key, "npy.labels"), "is missing. Add it, or set train.loss to none.");
    }
    return;
  }
  if (spec.has_model() && !spec.model().has_onnx() && !spec.model().has_weights())
    job.Complain("train.loss",
                 "is none, which needs a trained model. Name model.onnx or model.weights.");
  if (spec.train().has_class_weights())
    job.Complain("train.class_weights", "is set, but the loss none has no labels. Remove it.");
  for (int i = 0; i < spec.train().stages_size(); ++i) {
    if (!spec.train().stages(i).distill().enabled())
      job.Complain(absl::StrCat("train.stages.", i, ".distill"),
                   "is off, but without labels only a teacher can train. Remove it.");
  }
}

template <class Settings>
void CheckActivationBits(Job& job, const Settings& settings, const std::string& key) {
  const absl::StatusOr<Target> target = FindTarget(job.spec.target());
  if (settings.activation_bits() != 8 && settings.activation_bits() != 16) {
    job.Complain(key + ".activation_bits", "is %d, but must be 8 or 16.",
                 settings.activation_bits());
  } else if (settings.activation_bits() == 16 && target.ok() && !target->runs_int16) {
    job.Complain(key + ".activation_bits",
                 "is 16, which %s does not run in integers. Remove it, or use the target tflite.",
                 target->name);
  }
}

void CheckQuantization(Job& job) {
  const pb::Quantization& quantization = job.spec.quantization();
  CheckActivationBits(job, quantization, "quantization");
  if (const absl::StatusOr<Target> target = FindTarget(job.spec.target());
      quantization.has_search() && target.ok() && !target->packs_int4)
    job.Complain("quantization.search",
                 "is set, but %s keeps each weight in a byte. Remove it, or use the target tflite.",
                 target->name);
  for (const pb::Quantization::Layers& entry : quantization.layers()) {
    const pb::Quantization::Settings& settings = entry.value();
    const std::string key = "quantization.layers." + entry.key();
    CheckActivationBits(job, settings, key);
    if (entry.key() == kModelInput && (settings.float_() || settings.has_weight_bits()))
      job.Complain(key,
                   "has no weights, and is never in float. Name the layer that reads the input.");
    if (!settings.range().empty() &&
        (settings.range_size() != 2 || settings.range(0) >= settings.range(1)))
      job.Complain(key + ".range", "must be [low, high], with low under high.");
    if (settings.calibration().has_samples())
      job.Complain(key + ".calibration.samples",
                   "is for the whole model. Move it to quantization.calibration.");
  }
}

void CheckFraming(Job& job) {
  if (job.spec.data().letterbox() && job.spec.data().has_resize())
    job.Complain("data.letterbox",
                 "is set beside data.resize, and each scales the images. Remove one.");
}

void CheckHoldout(Job& job) {
  const pb::Data& data = job.spec.data();
  if (data.holdout().by().has_column() && job.Trusts("data.train") && !data.train().has_csv() &&
      !data.train().image_folder().has_labels())
    job.Complain("data.holdout.by.column",
                 "is set, but data.train has no table. Use 'by: block', or give data.validation.");
}

void CheckLaunch(Job& job) {
  const pb::Launch& launch = job.spec.launch();
  for (const std::string& host : launch.hosts()) {
    if (!ParseHost(host))
      job.Complain("launch.hosts", "has '%s', which is not HOST or HOST:RANKS.", Shown(host));
  }
  int placed = 0;
  for (const Host& host : HostsOf(launch)) placed += host.ranks;
  if (launch.has_ranks() && !launch.hosts().empty() && placed != launch.ranks())
    job.Complain("launch.ranks", "is %d, but launch.hosts has %d. Remove it, or make them agree.",
                 launch.ranks(), placed);
  for (const pb::Launch::Entry& entry : launch.env()) {
    if (!IsWord(entry.key(), "_") || absl::ascii_isdigit(entry.key()[0]))
      job.Complain("launch.env", "has '%s', but a name is letters, digits and '_'.",
                   Shown(entry.key()));
  }
  for (const pb::Launch::Entry& entry : launch.slurm()) {
    if (!IsWord(entry.key(), "-_"))
      job.Complain("launch.slurm",
                   "has '%s', which is no long option of sbatch. Leave out the dashes before it.",
                   Shown(entry.key()));
    if (std::ranges::any_of(entry.value(), absl::ascii_iscntrl))
      job.Complain("launch.slurm." + entry.key(), "has a line break. Keep it on one line.");
  }
}

void CheckDetection(Job& job) {
  const pb::JobSpec& spec = job.spec;
  if (!job.Trusts("train.loss") || spec.train().loss().has_none()) return;
  if (NewTask(spec)->labels() != LabelKind::kBoxes) {
    if (HasBoxes(spec.data().train()))
      job.Complain("train.loss", "does not suit the boxes of data.train. Set it to detection.");
    if (std::ranges::any_of(spec.data().augment(), &pb::Augment::has_mosaic))
      job.Complain("data.augment", "has mosaic, which is only for the loss detection. Remove it.");
    if (spec.model().has_anchors())
      job.Complain("model.anchors", "is set, but only the loss detection has anchors. Remove it.");
    return;
  }
  if (spec.data().has_train() && !HasBoxes(spec.data().train()) &&
      !spec.data().train().has_synthetic())
    job.Complain(
        "train.loss",
        "is detection, which needs boxes. Use the source coco, yolo or voc in data.train.");
  if (spec.train().has_class_weights())
    job.Complain("train.class_weights", "is set, but the loss detection takes none. Remove it.");
  const pb::Loss::Detection& loss = spec.train().loss().detection();
  if (loss.background_iou() > loss.match_iou())
    job.Complain("train.loss.detection.background_iou",
                 "is %g, above match_iou. Set it to %g or less.", loss.background_iou(),
                 loss.match_iou());
}

void CheckClassNames(Job& job) {
  const pb::Model::Classes& classes = job.spec.model().classes();
  if (const pb::Loss& loss = job.spec.train().loss(); PredictsValues(loss)) {
    const char* name = loss.has_mse() ? "mse" : "reconstruction";
    if (job.spec.model().has_classes())
      job.Complain("model.classes", "is set, but the loss %s has no classes. Remove it.", name);
    if (job.spec.train().has_class_weights())
      job.Complain("train.class_weights", "is set, but the loss %s has no classes. Remove it.",
                   name);
  }
  if (classes.has_count() && !classes.names().empty()) {
    job.Complain("model.classes", "has both a count and names. Keep one of them.");
  }
  if (NewTask(job.spec)->labels() != LabelKind::kBoxes) {
    if (classes.names_size() == 1)
      job.Complain("model.classes", "names one class. Name at least two.");
    if (classes.count() == 1)
      job.Complain("model.classes", "is 1, but must be at least 2. Count every class.");
  }
  std::set<std::string> seen;
  for (const std::string& name : classes.names()) {
    if (!seen.insert(name).second)
      job.Complain("model.classes", "names '%s' twice. Remove one.", name);
  }
}

}  // namespace

absl::Status CheckNormalize(const pb::Normalize& normalize, int64_t channels) {
  if (normalize.has_method() && normalize.mean_size() + normalize.std_size() > 0)
    return BadInput("data.normalize has both a method and numbers. Keep one of them.");
  if (normalize.method() == pb::Normalize::IMAGENET && channels != 3)
    return BadInput(
        "data.normalize is imagenet, which is for 3 channels, but model.input has %d. Give the "
        "mean and std that the weights were trained with.",
        channels);
  for (const auto& [name, count] :
       {std::pair("mean", normalize.mean_size()), {"std", normalize.std_size()}}) {
    if (count <= 1 || count == channels) continue;
    return BadInput(
        "data.normalize.%s has %d values, but model.input has %s. Give one value, or one for each.",
        name, count, Counted(channels, "channel"));
  }
  return absl::OkStatus();
}

void CheckJob(Job& job) {
  ForEachMessage(job.spec, "", [&](google::protobuf::Message& message, const std::string& key) {
    CheckRules(job, message, key);
  });
  const pb::JobSpec& spec = job.spec;
  if (spec.name().find('/') != std::string::npos || spec.name() == "." || spec.name() == "..") {
    job.Complain("name", "is '%s', which cannot name a folder. Use 'output' for a path.",
                 spec.name());
  }
  job.Complain(FindTarget(spec.target()).status());
  if (const int bits = spec.train().gradient_bits(); bits > 8 && bits < 16)
    job.Complain("train.gradient_bits", "is %d, but must be 8 or 16.", bits);
  CheckMicroBatch(job);
  CheckHoldout(job);
  CheckLaunch(job);
  for (int i = 0; i < spec.train().stages_size(); ++i) {
    CheckStage(job, spec.train().stages(i), absl::StrCat("train.stages.", i));
  }
  if (spec.has_model() && spec.model().input().empty() && !spec.model().has_onnx() &&
      !spec.model().has_weights())
    job.Complain("model.input", "is missing. Add it.");
  if (job.Trusts("model.input") && !spec.model().input().empty())
    job.Complain(CheckNormalize(spec.data().normalize(), *spec.model().input().rbegin()));
  CheckClassNames(job);
  CheckFraming(job);
  CheckDetection(job);
  CheckLabels(job);
  CheckQuantization(job);
  for (int i = 0; i < spec.plugins_size(); ++i)
    job.Complain(At(absl::StrCat("plugins.", i), LoadPlugin(spec.plugins(i))));
}

void CheckLayers(Job& job) {
  // The number of classes may come from the data, but any will do to try the layers.
  // A model from files is tried when they are read, which a resume need not do.
  const bool from_files = job.spec.model().has_onnx() || job.spec.model().has_weights();
  if (!from_files && job.Trusts("model") && job.Trusts("plugins"))
    job.Complain(BuildModel(job.spec.model(), /*outputs=*/2).status());
}

}  // namespace octavo
