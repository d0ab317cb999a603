#include "orchestrator/init/starting_model.h"

#include <algorithm>
#include <regex>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "data/picked_source.h"
#include "models/model.h"
#include "models/patterns.h"
#include "models/zoo/zoo.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/datasets.h"
#include "orchestrator/init/job_text.h"
#include "orchestrator/job/load.h"
#include "orchestrator/job/writer.h"
#include "orchestrator/model/hub_model.h"
#include "orchestrator/model/new_model.h"
#include "training/reporting/checkpoints.h"

namespace octavo {
namespace {

// Both run on every target with no op replaced, and quickly on a Raspberry Pi.
constexpr char kUsualClassifier[] = "efficientnet_lite0", kUsualDetector[] = "efficientdet_lite0";

// timm's ImageNet weights for the zoo's networks; empty for one that has none.
std::string UsualWeightsOf(const std::string& network) {
  static const std::map<std::string, std::string> kNames = {
      {"deit_tiny", "deit_tiny_patch16_224.fb_in1k"},
      {"efficientnet_b0", "efficientnet_b0.ra_in1k"},
      {"efficientnet_lite0", "efficientnet_lite0.ra_in1k"},
      {"mobilenet_v2", "mobilenetv2_100.ra_in1k"},
      {"mobilenet_v3_small", "mobilenetv3_small_100.lamb_in1k"},
      {"resnet18", "resnet18.a1_in1k"},
      {"resnet50", "resnet50.a1_in1k"},
      {"vgg16", "vgg16.tv_in1k"}};
  return kNames.contains(network) ? "hf:timm/" + kNames.at(network) : "";
}

bool MayTakeImageNetWeights(const Draft& draft) {
  if (!draft.facts.array) return !draft.has_wide_pixels;
  return draft.facts.pixels() && draft.input.size() == 3 && draft.input[2] == 3;
}

absl::StatusOr<Job> JobOfDraft(const Draft& draft, const Path& job) {
  const Path folder = Absolute(job).parent_path();
  return LoadJobText(JobText(draft, folder), folder, "octavo init");
}

// Small images stay small, since enlarging them costs time and adds nothing.
void ChooseSide(int trained_side, Draft& draft) {
  constexpr int kStride = 32, kSmallest = 64, kDetectorSide = 320;
  const std::string& network = draft.model.zoo->name();
  const bool is_fixed = network == "deit_tiny" || network == "vgg16";
  if (draft.facts.array && !is_fixed) return;
  const int side =
      is_fixed ? trained_side
               : std::clamp(draft.typical_side / kStride * kStride, kSmallest,
                            draft.boxes() ? kDetectorSide : std::max(kSmallest, trained_side));
  draft.input = {side, side, draft.model.is_pretrained() ? 3 : draft.input[2]};
}

void TakeConfig(const ModelConfig& config, Draft& draft) {
  if (!config.mean.empty() && draft.facts.pixels())
    draft.model.normalize = FlowYaml({{"mean", config.mean}, {"std", config.std}});
  draft.model.resize = config.ResizeFor(draft.input).value_or(0);
}

void TakeWeights(const std::string& name, const ModelConfig& config, Draft& draft) {
  draft.model.weights = name;
  ChooseSide(config.input.empty() ? kImageNetSide : static_cast<int>(config.input[0]), draft);
  TakeConfig(config, draft);
}

absl::Status TakeZooModel(const InitRequest& request, const std::string& name, Draft& draft) {
  pb::Model::Zoo zoo;
  zoo.set_name(name);
  const std::string weights = UsualWeightsOf(BackboneOf(zoo));
  if (!request.from_scratch && !weights.empty() && MayTakeImageNetWeights(draft)) {
    const absl::StatusOr<HubModel> found = FetchHubModel(weights, HubModel::kWeights);
    if (found.ok()) {
      draft.model.zoo = zoo;
      TakeWeights(weights, found->config, draft);
      return absl::OkStatus();
    }
    for (const absl::string_view line : absl::StrSplit(found.status().message(), '\n'))
      draft.data.notes.emplace_back(line);
    draft.data.notes.emplace_back(
        "Without those weights the job starts from scratch, which needs far more images.");
  }
  if (request.model.empty()) return absl::OkStatus();
  if (draft.input.size() != 3)
    return BadInput("--model is %s, which is for images, and the data has none. Leave it out.",
                    name);
  draft.model.zoo = zoo;
  if (!draft.masks()) ChooseSide(kImageNetSide, draft);
  return absl::OkStatus();
}

// The file has the last word on the input and, unless the data has others, on the classes.
absl::Status TakeOnnxFile(const InitRequest& request, const std::string& name, Draft& draft) {
  draft.model.onnx = name;
  draft.model.states_input = false;
  if (!draft.facts.pixels()) draft.model.normalize = "";
  const auto open = [&]() -> absl::StatusOr<ModelSource> {
    ASSIGN_OR_RETURN(Job job, JobOfDraft(draft, request.job));
    RETURN_IF_ERROR(ResolveHubModel(*job.spec.mutable_model()));
    return ModelSource::Open(job.spec);
  };
  absl::StatusOr<ModelSource> source = open();
  if (!source.ok()) {
    // It may leave its sizes open.
    draft.model.states_input = true;
    if (absl::StatusOr<ModelSource> sized = open(); sized.ok()) source = std::move(sized);
  }
  RETURN_IF_ERROR(source.status());
  draft.input = InputShape(source->draft());
  TakeConfig(source->config(), draft);
  if (draft.has_one_class_each() && source->StatedClasses().size() != draft.facts.classes.size())
    draft.model.new_classes = std::ssize(draft.facts.classes);
  return absl::OkStatus();
}

absl::Status TakeHubModel(const InitRequest& request, Draft& draft) {
  ASSIGN_OR_RETURN(const HubModel found, FetchHubModel(request.model, HubModel::kEither));
  if (found.is_onnx) return TakeOnnxFile(request, request.model, draft);
  if (!MayTakeImageNetWeights(draft))
    return BadInput("--model is %s, which is for 8-bit photographs, and the data has none.",
                    request.model);
  draft.model.zoo = found.zoo;
  if (draft.boxes()) {
    const std::string backbone = found.zoo->name();
    if (backbone != "efficientnet_lite0" && backbone != "mobilenet_v2")
      return BadInput(
          "--model is a %s, and init builds a detector on efficientnet_lite0 or mobilenet_v2. Name "
          "one of those, or leave it out.",
          backbone);
    draft.model.zoo->set_name(backbone == "mobilenet_v2" ? "ssd_mobilenet_v2" : kUsualDetector);
  }
  TakeWeights(request.model, found.config, draft);
  return absl::OkStatus();
}

absl::Status TakeNamedModel(const InitRequest& request, Draft& draft) {
  const std::string& name = request.model;
  if (Zoo().contains(name)) return TakeZooModel(request, name, draft);
  if (request.from_scratch)
    return BadInput("--model %s comes trained, or is not in the zoo. Leave out --from-scratch.",
                    Shown(name));
  if (IsHubName(name)) return TakeHubModel(request, draft);
  if (Exists(name) && IsUtf8(Absolute(name))) return TakeOnnxFile(request, Absolute(name), draft);
  return BadInput("--model is '%s', which is no ONNX file, no hf:NAME and no model of the zoo. %s",
                  Shown(name), Suggestion(name, Keys(Zoo())));
}

// An ONNX file does not say how its pixels were scaled, but its own head scores best on that scale.
absl::Status FindPixelScale(const Path& job, Draft& draft) {
  constexpr int64_t kEnoughSamples = 64;
  std::pair<double, std::string> best = {HUGE_VAL, "unit"};
  for (const char* scale : {"imagenet", "unit", "signed", "bytes"}) {
    draft.model.normalize = scale;
    absl::StatusOr<Workload> w = WorkloadOfDraft(draft, job);
    if (!w.ok()) continue;
    Communicator alone;
    ASSIGN_OR_RETURN(const auto session, Coordinator::Create(alone, 0, [&] { return w->spec(); }));
    RETURN_IF_ERROR(OpenProbe(*w));
    RETURN_IF_ERROR(RestoreState(*session, *w).status());
    w->manifest().set_micro_batch(1);
    ASSIGN_OR_RETURN(
        const pb::Score score,
        ScoreOnce(*session, *w, EvenSpreadOf(w->probe.source, kEnoughSamples), *w->task,
                  /*quantized=*/false));
    if (score.loss() < best.first) best = {score.loss(), scale};
  }
  draft.model.normalize = best.second;
  draft.data.notes.push_back("The model scores best with the scale of pixels '" + best.second +
                             "'. If it was trained on another, change data.normalize.");
  return absl::OkStatus();
}

// For each layer that comes trained, the widest module around it that has no untrained layer.
std::vector<std::string> PatternsOfTrainedLayers(const Workload& w) {
  std::vector<std::string> patterns;
  for (const LayerSummary& layer : Layers(w.model)) {
    if (layer.parameters == 0 || w.untrained_layers.contains(layer.name)) continue;
    std::string module;
    for (const absl::string_view part : absl::StrSplit(layer.name, '.')) {
      absl::StrAppend(&module, module.empty() ? "" : ".", part);
      if (std::ranges::none_of(w.untrained_layers, std::bind_front(Covers, module))) break;
    }
    if (std::ranges::count(patterns, module) == 0) patterns.push_back(module);
  }
  return patterns;
}

// For each batch norm that comes trained, the widest of a few patterns that covers only such
// layers.
std::vector<std::string> PatternsOfTrainedBatchNorms(const Workload& w) {
  std::vector<std::string> norms, others, patterns;
  for (const LayerSummary& layer : Layers(w.model)) {
    const bool is_norm = layer.batch_norm_values > 0 && layer.multiply_adds == 0 &&
                         !w.untrained_layers.contains(layer.name);
    if (layer.parameters > 0) (is_norm ? norms : others).push_back(layer.name);
  }
  static const std::regex kNumber("[0-9]+");
  for (const std::string& norm : norms) {
    const std::string in_any_block =
        std::regex_replace(norm, kNumber, "*", std::regex_constants::format_first_only);
    for (const std::string& pattern : {std::string("*bn*"), in_any_block, norm}) {
      if (!Covers(pattern, norm) || std::ranges::any_of(others, std::bind_front(Covers, pattern)))
        continue;
      if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
      break;
    }
  }
  return patterns;
}

}  // namespace

absl::StatusOr<Workload> WorkloadOfDraft(const Draft& draft, const Path& job) {
  ASSIGN_OR_RETURN(Job loaded, JobOfDraft(draft, job));
  return NewWorkload(std::move(loaded));
}

absl::Status ChooseModel(const InitRequest& request, Draft& draft) {
  if (!request.model.empty()) {
    RETURN_IF_ERROR(TakeNamedModel(request, draft));
  } else if (draft.photographs) {
    RETURN_IF_ERROR(
        TakeZooModel(request, draft.boxes() ? kUsualDetector : kUsualClassifier, draft));
  }
  if (!request.normalize.empty()) draft.model.normalize = request.normalize;
  if (!draft.model.is_pretrained()) return absl::OkStatus();
  if (draft.model.normalize == "standardize" && request.normalize.empty()) {
    if (draft.model.new_classes == 0 && !draft.model.onnx.empty()) {
      RETURN_IF_ERROR(FindPixelScale(request.job, draft));
    } else {
      draft.data.notes.emplace_back(
          "The model does not state its scale of pixels. If you know it, set data.normalize.");
    }
  }
  // These stages do not yet freeze anything, but they train whatever is new.
  const absl::StatusOr<Workload> workload = WorkloadOfDraft(draft, request.job);
  // The caller meets the same fault, and knows whether the job is worth writing.
  if (!workload.ok() || workload->untrained_layers.empty()) return absl::OkStatus();
  draft.model.backbone = PatternsOfTrainedLayers(*workload);
  draft.model.backbone_batch_norms = PatternsOfTrainedBatchNorms(*workload);
  return absl::OkStatus();
}

}  // namespace octavo
