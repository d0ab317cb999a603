#include "orchestrator/new_model.h"

#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "formats/onnx/import.h"
#include "graph/assemble.h"
#include "graph/model.h"
#include "graph/surgery.h"
#include "quant/units.h"
#include "worker/tasks/task.h"

namespace octavo {
namespace {

int64_t OutputsOf(const Graph& model) { return model.type(model.outputs()[0]).columns(); }

// Statistics that came without a count of their updates must not pass for a batch norm's first.
void CountAsTrained(const Graph& model, TensorMap& tensors) {
  constexpr int64_t kMany = 1000;
  for (const Node& node : model.nodes()) {
    if (node.op != "batch_norm") continue;
    int64_t& count = tensors.at(model.value(node.inputs[5]).name).values<int64_t>()[0];
    const auto variances = tensors.at(model.value(node.inputs[4]).name).values<float>();
    if (count == 0 && std::ranges::count(variances, 1.0F) < std::ssize(variances)) count = kMany;
  }
}

absl::Status CheckAllFinite(const TensorMap& tensors, const char* key) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.type().dtype != DType::kFloat32 ||
        std::ranges::all_of(tensor.values<float>(), [](float x) { return std::isfinite(x); }))
      continue;
    return BadInput(
        "%s: the tensor %s holds NaN or infinity. Use weights from before they diverged.", key,
        Shown(name));
  }
  return absl::OkStatus();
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
      "model.weights does not fit the model.%s\nCheck model.zoo, its width and the channels of "
      "model.input, or export the network and name it as model.onnx.",
      text);
}

}  // namespace

absl::StatusOr<ModelSource> ModelSource::Open(const pb::JobSpec& job) {
  const pb::Model& spec = job.model();
  ModelSource source;
  source.job_ = job;
  const auto read = [](const char* key, absl::StatusOr<Pretrained> result, Pretrained& into) {
    RETURN_IF_ERROR(At(key, result.status()));
    into = *std::move(result);
    return CheckAllFinite(into.tensors, key);
  };
  if (spec.has_onnx()) {
    const OnnxOptions options = {{spec.input().begin(), spec.input().end()},
                                 spec.cut(),
                                 job.train().loss().has_binary_cross_entropy()};
    RETURN_IF_ERROR(read("model.onnx", ImportOnnx(spec.onnx(), options), source.onnx_));
  }
  if (spec.has_weights())
    RETURN_IF_ERROR(read("model.weights", ReadWeights(spec.weights()), source.weights_));
  if (source.Imported() != nullptr && source.earlier() != nullptr)
    RETURN_IF_ERROR(
        At("model.weights",
           CheckCustomOps(*source.Imported(), Listed({source.earlier()->plugins().begin(),
                                                      source.earlier()->plugins().end()}))));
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
const Graph* ModelSource::Imported() const {
  const pb::Model& spec = job_.model();
  if (onnx_.graph) return &*onnx_.graph;
  return weights_.graph && !spec.has_zoo() && (spec.layers().empty() || spec.has_cut())
             ? &*weights_.graph
             : nullptr;
}

std::vector<std::string> ModelSource::StatedClasses() const {
  const pb::Model::Classes& classes = job_.model().classes();
  if (!classes.names().empty()) return {classes.names().begin(), classes.names().end()};
  if (classes.has_count()) return NumberedClasses(classes.count());
  if (earlier() != nullptr && !earlier()->classes().empty())
    return {earlier()->classes().begin(), earlier()->classes().end()};
  return NumberedClasses(job_.model().has_zoo() && !job_.model().has_cut()
                             ? 0
                             : std::max<int64_t>(2, OutputsOf(draft_)));
}

absl::StatusOr<NewModel> ModelSource::Build(const pb::Manifest& manifest, bool& new_head) const {
  const pb::Loss& loss = job_.train().loss();
  int64_t outputs = OutputsFor(manifest);
  const Graph* before = weights_.graph ? &*weights_.graph : Imported();
  // An embedding may have any size, and two classes one logit or two.
  const bool kept_embedding =
      loss.has_arcface() && (earlier() == nullptr || earlier()->job().train().loss().has_arcface());
  if (before != nullptr && (kept_embedding || (loss.has_binary_cross_entropy() &&
                                               OutputsOf(*before) == manifest.classes_size())))
    outputs = OutputsOf(*before);
  new_head = earlier() != nullptr && !kept_embedding &&
             !std::ranges::equal(earlier()->classes(), manifest.classes());
  ASSIGN_OR_RETURN(NewModel model, BuildModel(job_.model(), outputs, Imported()));
  if (Imported() == nullptr || job_.model().has_cut()) return model;
  new_head |= outputs != OutputsOf(model.graph);
  return new_head ? WithNewHead(std::move(model), outputs) : model;
}

absl::Status ModelSource::Adopt(const NewModel& model, bool new_head, Start& start) {
  const Graph& g = model.graph;
  TensorMap given = std::move(job_.model().has_weights() ? weights_.tensors : onnx_.tensors);
  const Values head = model.added_layers.empty() && job_.model().has_cut() ? Values() : HeadOf(g);
  const auto fits = [&](ValueId id) {
    return given.contains(g.value(id).name) && given[g.value(id).name].type() == g.type(id);
  };
  new_head |= !std::ranges::all_of(
      head, [&](ValueId id) { return fits(id) || g.type(id).dtype != DType::kFloat32; });
  // Layers that the job adds take weights only from a run of the same model.
  const bool added_are_fresh =
      job_.model().has_weights() ? earlier() == nullptr || Imported() == &*weights_.graph : true;
  std::vector<std::string> missing, misshapen;
  std::set<std::string> fresh;
  for (const Node& node : g.nodes()) {
    for (const ValueId id : node.inputs) {
      const Value& value = g.value(id);
      if (!value.persistent()) continue;
      const bool added = model.added_layers.contains(node.layer),
                 in_new_head = new_head && std::ranges::count(head, id) > 0;
      if (in_new_head || (added && (added_are_fresh || !fits(id)))) {
        if (!added) fresh.insert(node.layer);
      } else if (fits(id)) {
        start.tensors[value.name] = std::move(given[value.name]);
      } else if (value.type.dtype == DType::kFloat32 && given.contains(value.name)) {
        misshapen.push_back(absl::StrCat(value.name, " (",
                                         ToString(StoredShape(given[value.name].shape())), ", not ",
                                         ToString(StoredShape(value.type.shape)), ")"));
      } else if (value.type.dtype == DType::kFloat32) {
        missing.push_back(value.name);
      }
      given.erase(value.name);
    }
  }
  // A range holds only while all that leads to it is as it was.
  for (auto& [name, tensor] : given) {
    const auto is_its_layer = [&name = name](const std::string& layer) {
      return name.starts_with(layer + ".");
    };
    const bool stale = std::ranges::any_of(fresh, is_its_layer) ||
                       (added_are_fresh && std::ranges::any_of(model.added_layers, is_its_layer));
    if (earlier() != nullptr &&
        (IsRangeName(name) ? !stale : g.Find(name) == kNone && name.starts_with("arcface.")))
      start.tensors[name] = std::move(tensor);
  }
  std::erase_if(given, [&](const auto& entry) {
    return job_.model().has_cut() || !job_.model().has_weights() || IsRangeName(entry.first) ||
           entry.first.starts_with("arcface.");
  });
  if (!fresh.empty())
    start.notices.push_back("The head, " + Listed({fresh.begin(), fresh.end()}) +
                            ", is for other classes, and starts afresh.");
  return Mismatch(missing, misshapen, Keys(given));
}

absl::StatusOr<ModelSource::Start> ModelSource::Make(const pb::Manifest& manifest) {
  bool new_head = false;
  ASSIGN_OR_RETURN(const NewModel model, Build(manifest, new_head));
  Start start = {model.graph, model.InitialTensors(job_.seed()), onnx_.notices};
  const pb::Model& spec = job_.model();
  if (!spec.has_weights() && !spec.has_onnx()) return start;
  if (spec.has_zoo() && earlier() == nullptr) {
    pb::Model whole;
    *whole.mutable_zoo() = spec.zoo();
    for (const int size : {224, 224, 3}) whole.add_input(size);
    ASSIGN_OR_RETURN(const NewModel zoo, BuildModel(whole, /*outputs=*/2));
    RenameFromTimm(weights_.tensors, zoo.graph);
  }
  RETURN_IF_ERROR(Adopt(model, new_head, start));
  CountAsTrained(start.model, start.tensors);
  if (earlier() == nullptr && manifest.preprocessing().pixels() && !job_.data().has_normalize()) {
    start.notices.emplace_back(
        "The weights come from elsewhere, and the job has no data.normalize, so pixels go from 0 "
        "to 1. Most ImageNet weights need {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, "
        "0.225]}; a model that scales 0 to 255 itself needs {std: 0.00392157}.");
  }
  return start;
}

}  // namespace octavo
