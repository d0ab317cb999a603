#include "orchestrator/model/new_model.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/sources/npy_file.h"
#include "data/sources/npz.h"
#include "formats/onnx/import/import.h"
#include "formats/weights/timm.h"
#include "graph/ops/op.h"
#include "graph/ops/regions.h"
#include "models/anchors.h"
#include "models/box_coding.h"
#include "models/build_model.h"
#include "models/model.h"
#include "models/surgery.h"
#include "models/zoo/zoo.h"
#include "orchestrator/model/hub_model.h"
#include "orchestrator/model/zoo_settings.h"
#include "placement/this_rank.h"
#include "quant/quantized_model.h"
#include "training/tasks/task.h"

namespace octavo {
namespace {

int64_t OutputsOf(const ModelGraph& model) { return model.type(model.outputs().back()).columns(); }

// Statistics that came without a count of their updates must not pass for a batch norm's first.
void CountAsTrained(const ModelGraph& model, TensorMap& tensors) {
  constexpr int64_t kMany = 1000;
  for (const Node& node : model.nodes()) {
    if (node.op != "batch_norm") continue;
    int64_t& count = tensors.at(model.value(node.inputs[kUpdates]).name).values<int64_t>()[0];
    const auto variances =
        tensors.at(model.value(node.inputs[kRunningVariance]).name).values<float>();
    if (count == 0 && std::ranges::count(variances, 1.0F) < std::ssize(variances)) count = kMany;
  }
}

absl::Status CheckValues(const TensorMap& tensors, const char* key) {
  // The product of two such values still fits a float32.
  constexpr float kLargest = 1e18F;
  const auto is_sane = [](float value) { return std::abs(value) <= kLargest; };
  for (const auto& [name, tensor] : tensors) {
    if (tensor.type().dtype != DType::kFloat32 ||
        std::ranges::all_of(tensor.values<float>(), is_sane))
      continue;
    return BadInput("%s: the tensor %s holds %s. Use weights from before they diverged.", key,
                    Shown(name),
                    AllFinite(tensor.values<float>()) ? "values beyond 1e18" : "NaN or infinity");
  }
  return absl::OkStatus();
}

// The plan's check of memory is exact, but needs the weights to have been made.
absl::Status CheckWeightsFit(const ModelGraph& model) {
  constexpr int kFewestCopies = 2;
  int64_t bytes = 0;
  for (const Value& value : model.values()) {
    if (value.persistent()) bytes += value.type.bytes();
  }
  const int64_t memory = UsableMemory();
  if (bytes <= memory / kFewestCopies) return absl::OkStatus();
  return BadInput(
      "model: its weights alone take %s, a run holds them twice at least, and this host has %s of "
      "memory. Make the model smaller.",
      ByteSize(bytes), ByteSize(memory));
}

// These layers, and all that depend on them.
std::set<std::string> LayersFrom(const ModelGraph& model, std::set<std::string> layers) {
  for (const Node& node : model.nodes()) {
    for (const ValueId id : node.inputs) {
      if (model.value(id).producer >= 0 && layers.contains(model.producer(id).layer))
        layers.insert(node.layer);
    }
  }
  return layers;
}

// Takes what a run keeps beside its model out of `given`. The ranges of `stale` layers are dropped.
void TakeRunsOwn(TensorMap& given, const std::set<std::string>& stale, TensorMap& into) {
  std::erase_if(given, [&](const auto& entry) {
    const std::string& name = entry.first;
    if (!IsQuantizationState(name) && !name.starts_with("arcface.")) return false;
    if (std::ranges::none_of(
            stale, [&](const std::string& layer) { return name.starts_with(layer + "."); }))
      into.insert(entry);
    return true;
  });
}

// Whether the tensor lies in a top-level module that the model has layers of.
bool SharesModule(const std::string& tensor, const ModelGraph& model) {
  const std::string module = tensor.substr(0, tensor.find('.'));
  return std::ranges::any_of(
      model.nodes(), [&](const Node& node) { return node.layer.starts_with(module + "."); });
}

// The loss applies its own softmax or sigmoid, and must not get the result of another.
void DropLastActivation(NewModel& model, std::vector<std::string>& notices) {
  const Node last = model.graph.producer(model.graph.outputs()[0]);
  if (!DefOf(last).gives_probabilities || model.graph.value(last.inputs[0]).producer < 0) return;
  NewModel shorter = EndingAt(model, {last.inputs[0]});
  shorter.added_layers = std::move(model.added_layers);
  model = std::move(shorter);
  notices.push_back(
      absl::StrFormat("The model's last %s, in layer %s, is left out, so that it gives logits.",
                      last.op, last.layer));
}

// Whether `model.classes` has so many, or else the boxes of the data, with or without those classes
// that no box has.
bool HasClasses(const pb::JobSpec& job, int64_t count, bool asks_data) {
  const pb::Model::Classes& stated = job.model().classes();
  if (job.model().has_classes()) return count == std::max(stated.count(), stated.names_size());
  if (!asks_data || !HasBoxes(job.data().train())) return false;
  const absl::StatusOr<DatasetPtr> data = OpenDataset(job.data().train(), {.skip = true});
  if (!data.ok()) return false;
  std::set<int> used;
  for (int64_t i = 0; i < (*data)->size(); ++i)
    std::ranges::copy((*data)->ClassesIn(i), std::inserter(used, used.end()));
  return count == std::ssize((*data)->facts().classes) || count == std::ssize(used);
}

OnnxOptions OnnxOptionsFor(const pb::JobSpec& job, const Task& task) {
  const pb::Source& data = job.data().train();
  const auto sample_in_data = [path = Path(data.npy().inputs())](
                                  const std::optional<std::string>& name) {
    const absl::StatusOr<Path> chosen = name ? path / *name : ChooseArray(path, /*labels=*/false);
    const absl::StatusOr<NpyFile> array = chosen.ok() ? NpyFile::Open(*chosen) : chosen.status();
    return array.ok() && !array->shape().empty() ? SampleShape(array->shape()) : Shape();
  };
  return {.input = {job.model().input().begin(), job.model().input().end()},
          .cut = job.model().cut(),
          .drop_last_softmax = task.takes_logits() || task.embeds(),
          .drop_last_sigmoid = task.takes_logits(),
          .data_holds_images = data.has_image_folder() || data.has_shards() || data.has_idx() ||
                               data.has_segmentation() || HasBoxes(data),
          .has_labels = task.takes_logits(),
          .may_detect = task.labels() == LabelKind::kBoxes || !task.has_labels(),
          .has_classes = std::bind_front(HasClasses, job),
          .sample_in_data = sample_in_data};
}

absl::Status Mismatch(const std::vector<std::string>& missing,
                      const std::vector<std::string>& misshapen,
                      const std::vector<std::string>& extra) {
  std::string text;
  if (!missing.empty()) text += "\n  It lacks " + Listed(missing) + ".";
  if (!misshapen.empty()) text += "\n  It has other shapes for " + Listed(misshapen) + ".";
  if (!extra.empty()) text += "\n  The model has no " + Listed(extra) + ".";
  if (text.empty()) return absl::OkStatus();
  return BadInput(
      "model.weights does not fit the model.%s\nCheck model.zoo, its width, model.cut and the "
      "channels of model.input, or export the network and name it as model.onnx.",
      text);
}

}  // namespace

absl::StatusOr<ModelSource> ModelSource::Open(const pb::JobSpec& job) {
  const pb::Model& spec = job.model();
  ModelSource source;
  source.job_ = job;
  source.task_ = NewTask(job);
  const auto read = [](const char* key, absl::StatusOr<Pretrained> result, Pretrained& into) {
    RETURN_IF_ERROR(At(key, result.status()));
    into = *std::move(result);
    return CheckValues(into.tensors, key);
  };
  if (spec.has_onnx()) {
    const OnnxOptions options = OnnxOptionsFor(job, *source.task_);
    RETURN_IF_ERROR(
        read("model.onnx", ImportOnnx(LocalFileOf(spec.onnx()), options), source.onnx_));
  }
  if (spec.has_weights())
    RETURN_IF_ERROR(
        read("model.weights", ReadWeights(LocalFileOf(spec.weights())), source.weights_));
  if (source.is_from_elsewhere()) {
    ASSIGN_OR_RETURN(
        source.config_,
        ReadModelConfigIn(ConfigFolderOf(spec.has_weights() ? spec.weights() : spec.onnx())));
  }
  source.config_.is_certain |= IsHubName(spec.has_weights() ? spec.weights() : spec.onnx());
  if (!source.onnx_.classes.empty()) {
    source.config_.path = spec.onnx();
    source.config_.classes = source.onnx_.classes;
  }
  if (source.Imported() != nullptr && source.earlier() != nullptr)
    RETURN_IF_ERROR(At("model.weights", CheckCustomOps(*source.Imported(), *source.earlier())));
  if (spec.input().empty() && source.earlier() != nullptr && source.Imported() == nullptr) {
    const Shape input = InputShape(*source.weights_.graph);
    source.job_.mutable_model()->mutable_input()->Add(input.begin(), input.end());
  }
  ASSIGN_OR_RETURN(NewModel draft,
                   BuildModel(source.job_.model(), /*outputs=*/2, source.Imported()));
  source.draft_ = std::move(draft.graph);
  return source;
}

// A checkpoint's graph serves where the job describes no whole model of its own.
const ModelGraph* ModelSource::Imported() const {
  const pb::Model& spec = job_.model();
  if (onnx_.graph) return &*onnx_.graph;
  return weights_.graph && !spec.has_zoo() && (spec.layers().empty() || spec.has_cut())
             ? &*weights_.graph
             : nullptr;
}

const pb::BoxCoding* ModelSource::box_coding() const {
  if (onnx_.box_coding) return &*onnx_.box_coding;
  const bool is_whole = Imported() != nullptr && !job_.model().has_cut();
  return is_whole && earlier() != nullptr && AnchorsPerPlace(earlier()->box_coding()) > 0
             ? &earlier()->box_coding()
             : nullptr;
}

// Of a detector, in each of its outputs for classes.
int64_t ModelSource::LogitsPerClass() const {
  if (box_coding() != nullptr) return AnchorsPerPlace(*box_coding());
  return HasRegions(draft_) || HasCells(draft_) ? 1 : AnchorsPerPlace(AnchorsOf(job_.model()));
}

bool ModelSource::HadSameLabels() const {
  return earlier() != nullptr && NewTask(earlier()->job())->labels() == task_->labels();
}

bool ModelSource::KeepsInputShape() const {
  return weights_.graph && InputShape(*weights_.graph) == InputShape(draft_);
}

bool ModelSource::GivesSigmoids(const pb::Manifest& manifest) const {
  if (!job_.train().loss().has_cross_entropy()) return false;
  if (onnx_.ended_in_sigmoid || draft_.producer(draft_.outputs()[0]).op == "sigmoid") return true;
  if (job_.model().has_cut()) return false;
  if (earlier() != nullptr)
    return earlier()->sigmoid_outputs() ||
           (HasBinaryLoss(*earlier()) && OutputsOf(*weights_.graph) == 1);
  return onnx_.graph && OutputsOf(*onnx_.graph) == 1 && manifest.classes_size() == 2;
}

std::vector<std::string> ModelSource::StatedClasses() const {
  const pb::Model::Classes& classes = job_.model().classes();
  if (!classes.names().empty()) return {classes.names().begin(), classes.names().end()};
  if (classes.has_count()) return NumberedClasses(classes.count());
  if (earlier() != nullptr && !earlier()->classes().empty())
    return {earlier()->classes().begin(), earlier()->classes().end()};
  if (job_.model().has_zoo() && !job_.model().has_cut()) return {};
  return NumberedClasses(task_->labels() == LabelKind::kBoxes || is_imported_detector()
                             ? OutputsOf(draft_) / LogitsPerClass()
                             : std::max<int64_t>(2, OutputsOf(draft_)));
}

absl::StatusOr<NewModel> ModelSource::Build(const pb::Manifest& manifest, bool& new_head) const {
  int64_t outputs = NewTask(manifest)->HeadOutputs();
  const ModelGraph* before = weights_.graph ? &*weights_.graph : Imported();
  // An embedding may have any size, and two classes one logit or two. Without labels no head is
  // new.
  const Shape target(manifest.preprocessing().target_shape().begin(),
                     manifest.preprocessing().target_shape().end());
  const bool detects = task_->labels() == LabelKind::kBoxes;
  if (detects && onnx_.graph && !onnx_.is_detector && !job_.model().has_cut())
    return BadInput(
        "model.onnx names no detector whose decoding octavo knows. docs/detection.md lists the "
        "kinds. "
        "Export one of those, without non-maximum suppression, or set train.loss to none.");
  if (detects) outputs = manifest.classes_size() * LogitsPerClass();
  const bool keeps_head =
      !task_->reads_labels() ||
      (task_->embeds() && (earlier() == nullptr || NewTask(earlier()->job())->embeds())) ||
      (before != nullptr && !detects && !job_.model().has_zoo() &&
       (before->outputs().size() > 1 ||
        (target.size() > 1 && before->type(before->outputs()[0]).elements() == Elements(target))));
  if (before != nullptr &&
      (keeps_head || (HasBinaryLoss(manifest) && OutputsOf(*before) == manifest.classes_size())))
    outputs = OutputsOf(*before);
  new_head = earlier() != nullptr && !keeps_head &&
             !std::ranges::equal(earlier()->classes(), manifest.classes());
  if (outputs == 0) outputs = config_.class_count;
  if (outputs == 0 && job_.model().has_zoo() && !job_.model().has_cut())
    return BadInput(
        "model.classes is missing, and without labels the data cannot tell it. Add it.");
  ASSIGN_OR_RETURN(NewModel model, BuildModel(job_.model(), outputs, Imported()));
  const bool is_whole = Imported() != nullptr && !job_.model().has_cut();
  new_head |= is_whole && outputs != OutputsOf(model.graph);
  if (new_head && box_coding() != nullptr)
    return BadInput(
        "model has %s, and octavo does not have the loss by which this detector could learn "
        "others. Give it data of its own classes and name them all in model.classes, or set "
        "train.loss to none.",
        Counted(OutputsOf(model.graph) / LogitsPerClass(), "class"));
  if (is_whole && new_head) {
    ASSIGN_OR_RETURN(model, WithNewHead(std::move(model), outputs));
  }
  if (detects) ExpectFewObjects(model);
  return model;
}

// Takes the weights for those of the zoo's whole network, or of its backbone. Those of layers that
// `model` lacks are dropped, and the layers that it has on top of the backbone count as added.
absl::Status ModelSource::FitToZoo(NewModel& model) {
  const pb::Model::Zoo& zoo = job_.model().zoo();
  TensorMap& weights = weights_.tensors;
  pb::Model spec;
  *spec.mutable_zoo() = zoo;
  spec.mutable_zoo()->set_name(BackboneOf(zoo));
  spec.mutable_zoo()->clear_backbone();
  for (const int size : {224, 224, 3}) spec.add_input(size);
  if (const absl::Status fits = CheckArchitecture(config_, spec.zoo().name()); !fits.ok())
    return zoo.name() != "mask_rcnn" ? fits
                                     : BadInput(
                                           "model.weights is for %s, and model.zoo.backbone is %s. "
                                           "Name a backbone that has such weights.",
                                           Shown(config_.architecture), spec.zoo().name());
  ASSIGN_OR_RETURN(const NewModel whole, BuildModel(spec, /*outputs=*/2));
  FollowConfig(config_, RenameFromTimm(weights, whole.graph), model.graph);
  std::erase_if(weights, [&](const auto& entry) {
    return whole.graph.Find(entry.first) != kNone && model.graph.Find(entry.first) == kNone;
  });
  for (const Node& node : model.graph.nodes()) {
    if (spec.zoo().name() != zoo.name() && !weights.contains(node.layer + ".weight") &&
        std::ranges::count(whole.graph.nodes(), node.layer, &Node::layer) == 0)
      model.added_layers.insert(node.layer);
  }
  return absl::OkStatus();
}

absl::Status ModelSource::Adopt(const NewModel& model, bool new_head, Start& start) {
  const ModelGraph& g = model.graph;
  const pb::Model& spec = job_.model();
  TensorMap given = std::move(spec.has_weights() ? weights_.tensors : onnx_.tensors);
  const auto fits = [&](ValueId id) {
    return given.contains(g.value(id).name) && given[g.value(id).name].type() == g.type(id);
  };
  const Values head = HeadOf(g);
  const std::set<ValueId> replaced =
      new_head ||
              !std::ranges::all_of(
                  head, [&](ValueId id) { return fits(id) || g.type(id).dtype != DType::kFloat32; })
          ? std::set(head.begin(), head.end())
          : std::set<ValueId>();
  // Layers that the job adds take weights only from a run of the same model.
  const bool same_model = earlier() != nullptr && Imported() != &*weights_.graph;
  std::vector<std::string> missing, misshapen;
  std::set<std::string> fresh, new_heads;
  std::set<ValueId> seen;  // Layers may share tensors.
  for (const Node& node : g.nodes()) {
    for (const ValueId id : node.inputs) {
      const Value& value = g.value(id);
      if (!value.persistent() || !seen.insert(id).second) continue;
      const bool added = model.added_layers.contains(node.layer);
      if (added && !(same_model && given.contains(value.name))) {
        fresh.insert(node.layer);
      } else if (replaced.contains(id) && (added || !spec.has_cut())) {
        fresh.insert(*new_heads.insert(node.layer).first);
        if (!start.tensors.contains(value.name))
          start.tensors[value.name] = onnx_.tensors.at(value.name);
      } else if (fits(id)) {
        start.tensors[value.name] = std::move(given[value.name]);
      } else if (value.type.dtype != DType::kFloat32) {
        start.tensors[value.name] = Tensor(value.type);
      } else if (given.contains(value.name)) {
        misshapen.push_back(absl::StrCat(
            value.name, " (", ToString(ChannelsFirst(given[value.name].shape(), value.layout)),
            ", not ", ToString(ChannelsFirst(value.type.shape, value.layout)), ")"));
      } else {
        missing.push_back(value.name);
      }
      given.erase(value.name);
    }
  }
  if (earlier() != nullptr) TakeRunsOwn(given, LayersFrom(g, fresh), start.tensors);
  start.untrained_layers = fresh;
  if (!new_heads.empty())
    start.notices.push_back("The head, " + Listed({new_heads.begin(), new_heads.end()}) +
                            ", is for other classes, and starts afresh.");
  // What lies after a cut is of no account.
  std::erase_if(given, [&](const auto& entry) {
    return !spec.has_weights() || (spec.has_cut() && (!spec.has_zoo() || earlier() != nullptr ||
                                                      !SharesModule(entry.first, g)));
  });
  return Mismatch(missing, misshapen, Keys(given));
}

absl::StatusOr<ModelSource::Start> ModelSource::Make(const pb::Manifest& manifest) {
  bool new_head = false;
  ASSIGN_OR_RETURN(NewModel model, Build(manifest, new_head));
  std::vector<std::string> notices = onnx_.notices;
  if (task_->takes_logits() && model.graph.outputs().size() == 1)
    DropLastActivation(model, notices);
  RETURN_IF_ERROR(CheckWeightsFit(model.graph));
  Start start = {model.graph, model.InitialTensors(job_.seed()), std::move(notices)};
  const pb::Model& spec = job_.model();
  if (!spec.has_weights() && !spec.has_onnx()) {
    if (!spec.freeze().empty())
      start.notices.emplace_back(
          "model.freeze keeps layers at their random first weights. Name model.weights.");
    return start;
  }
  const bool detects = task_->labels() == LabelKind::kBoxes;
  if (spec.has_zoo() && (earlier() == nullptr || (detects && !HadSameLabels())))
    RETURN_IF_ERROR(FitToZoo(model));
  if (spec.has_zoo() && earlier() != nullptr)
    FollowEarlierGraph(*weights_.graph, model.added_layers, model.graph);
  if (spec.has_weights() && earlier() == nullptr) TakeLayouts(model.graph, weights_.tensors);
  start.model = model.graph;
  RETURN_IF_ERROR(Adopt(model, new_head, start));
  CountAsTrained(start.model, start.tensors);
  if (detects && HadSameLabels() && !SameAnchors(earlier()->job(), job_)) {
    start.untrained_layers.insert(start.model.producer(start.model.outputs()[0]).layer);
    start.notices.emplace_back(
        "model.anchors is not that of model.weights, so the boxes must be learned again. To keep "
        "them, copy it from that run's job.");
  }
  return start;
}

}  // namespace octavo
