#include "models/build_model.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "graph/passes/lower.h"
#include "models/anchors.h"
#include "models/layers.h"
#include "models/model.h"
#include "models/patterns.h"
#include "models/surgery.h"
#include "models/zoo/zoo.h"

namespace octavo {
namespace {

// The layers so far by name, and which of a list's no later one has read.
class LayerList {
 public:
  // The list continues from the builder's last layer.
  explicit LayerList(ModelBuilder& builder) : b_(builder) {
    outputs_[last_] = builder.input();
    for (const Node& node : builder.graph().nodes()) outputs_[last_ = node.layer] = node.outputs[0];
    base_ = outputs_;
  }

  bool IsOwn(const std::string& layer) const { return !base_.contains(layer); }

  absl::Status Add(const pb::Layer& layer, int index) {
    const std::string kind = KindName(layer);
    std::string numbered;
    do numbered = absl::StrCat(kind, "_", ++counts_[kind]);
    while (base_.contains(numbered));
    const std::string& name = layer.has_name() ? layer.name() : numbered;
    const std::string place = absl::StrFormat("model.layers.%d (%s)", index, name);
    RETURN_IF_ERROR(At(place, AddNamed(layer, name)));
    unread_[name] = place;
    last_ = name;
    return absl::OkStatus();
  }

  // The layers that `spec` names as outputs, or else the last.
  absl::StatusOr<Values> Outputs(const pb::Model& spec) {
    Values outputs;
    for (const std::string& name : spec.outputs()) {
      if (!outputs_.contains(name) || name == kModelInput)
        return BadInput("model.outputs names '%s', which is no layer. %s", name,
                        Suggestion(name, Keys(outputs_)));
      if (std::ranges::count(outputs, outputs_[name]) > 0)
        return BadInput("model.outputs names '%s' twice. Give each output its own layer.", name);
      outputs.push_back(outputs_[name]);
      unread_.erase(name);
    }
    if (outputs.empty()) {
      outputs.push_back(outputs_[last_]);
      unread_.erase(last_);
    }
    if (unread_.empty()) return outputs;
    return BadInput(
        "%s: no layer reads its output. Name it in a later 'from' or in model.outputs, or remove "
        "it.",
        unread_.begin()->second);
  }

 private:
  absl::Status AddNamed(const pb::Layer& layer, const std::string& name) {
    const auto plain = [](char c) { return absl::ascii_isgraph(c) ? c != '/' : (c & 0x80) != 0; };
    if (name.empty() || !std::ranges::all_of(name, plain))
      return BadInput("a name cannot be empty, or hold spaces or '/'. Choose another.");
    if (outputs_.contains(name)) return BadInput("that name is taken. Choose another.");
    std::vector<std::string> sources(layer.from().begin(), layer.from().end());
    if (sources.empty()) sources.push_back(last_);
    Values inputs;
    for (const std::string& source : sources) {
      inputs.push_back(outputs_.contains(source) ? outputs_[source]
                       : base_.size() > 1        ? OutputOf(b_.graph(), source)
                                                 : kNone);
      if (inputs.back() == kNone)
        return BadInput("'from' names '%s', which is no earlier layer. %s", source,
                        Suggestion(source, Keys(outputs_)));
      unread_.erase(source);
    }
    ASSIGN_OR_RETURN(outputs_[name], AddLayer(b_.Layer(name), layer, inputs));
    return b_.status();
  }

  ModelBuilder& b_;
  std::string last_ = kModelInput;
  std::map<std::string, ValueId> outputs_, base_;
  std::map<std::string, std::string> unread_;  // With their places.
  std::map<std::string, int> counts_;
};

absl::Status CheckSample(const Shape& sample) {
  constexpr int64_t kMostValues = int64_t{1} << 28;
  if (sample.empty()) {
    return BadInput(
        "model.input has 0 numbers. Give [height, width, channels], [time, channels] or "
        "[features]; a "
        "grey image has 1 channel.");
  }
  if (IsSane(sample) && Elements(sample) <= kMostValues) return absl::OkStatus();
  return BadInput("model.input is %s, past the limit of 2^28 values. Make it smaller.",
                  ToString(sample));
}

absl::StatusOr<NewModel> AtCut(const NewModel& base, const pb::Model& spec) {
  if (!spec.has_cut()) return base;
  const ValueId output = OutputOf(base.graph, spec.cut());
  if (output != kNone) return EndingAt(base, {output});
  std::vector<std::string> layers;
  for (const LayerSummary& layer : Layers(base.graph)) layers.push_back(layer.name);
  return BadInput(
      "model.cut is '%s', which matches no layer. %s Without 'cut' and 'layers', plan lists them "
      "all.",
      spec.cut(), Suggestion(spec.cut(), layers));
}

// What goes wrong after the cut does not matter.
absl::StatusOr<NewModel> FromZoo(const pb::Model& spec, const Shape& sample, int64_t outputs) {
  const std::map<std::string, ZooModel> zoo = Zoo();
  const std::string& name = spec.zoo().name();
  if (!zoo.contains(name))
    return BadInput("model.zoo.name is '%s', which the zoo does not have. %s", name,
                    Suggestion(name, Keys(zoo)));
  ModelBuilder b(sample);
  const Values ends =
      zoo.at(name)(b, {outputs, spec.zoo().width(), AnchorsPerPlace(AnchorsOf(spec)), spec});
  const absl::Status status = b.TakeStatus();
  const bool after_cut = spec.has_cut() && !Covers(spec.cut(), b.graph().layer()) &&
                         OutputOf(b.graph(), spec.cut()) != kNone;
  if (!after_cut)
    RETURN_IF_ERROR(At(absl::StrFormat("model.zoo (layer %s)", b.graph().layer()), status));
  ASSIGN_OR_RETURN(const NewModel whole, std::move(b).Finish(ends));
  return AtCut(whole, spec);
}

absl::StatusOr<NewModel> FromImported(const pb::Model& spec, const Shape& sample,
                                      const ModelGraph& imported) {
  // The importer has made its own cut.
  ASSIGN_OR_RETURN(NewModel model, spec.has_onnx() ? NewModel{imported} : AtCut({imported}, spec));
  const Shape own = InputShape(imported);
  if (sample == own) return model;
  absl::StatusOr<ModelGraph> resized = sample.size() == own.size() && sample.back() == own.back()
                                           ? WithInput(model.graph, sample)
                                           : BadInput("it has other channels.");
  if (resized.ok()) return NewModel{*std::move(resized)};
  return BadInput("model.input is %s, but the model was made for %s: %s Or remove model.input.",
                  ToString(sample), ToString(own), resized.status().message());
}

absl::Status CheckParts(const pb::Model& spec, bool has_base) {
  if (!has_base && spec.layers().empty())
    return BadInput("model needs 'layers', 'zoo', 'onnx', or a checkpoint as 'weights'.");
  if (spec.zoo().name() != "mask_rcnn" && (spec.has_regions() || spec.zoo().has_backbone()))
    return BadInput("%s is set, which needs mask_rcnn as model.zoo. Name that, or remove it.",
                    spec.has_regions() ? "model.regions" : "model.zoo.backbone");
  if (!has_base && spec.has_cut())
    return BadInput("model.cut needs a model to cut. Add 'zoo' or 'onnx', or remove it.");
  if (has_base && !spec.has_cut() && !spec.layers().empty())
    return BadInput(
        "model has both a whole network and 'layers'. Add 'cut' with the layer that they continue "
        "from.");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NewModel> BuildModel(const pb::Model& spec, int64_t outputs,
                                    const ModelGraph* imported) {
  const bool has_base = spec.has_zoo() || imported != nullptr;
  RETURN_IF_ERROR(CheckParts(spec, has_base));
  const Shape sample = spec.input().empty() && imported != nullptr
                           ? InputShape(*imported)
                           : Shape(spec.input().begin(), spec.input().end());
  RETURN_IF_ERROR(CheckSample(sample));
  ModelBuilder builder(sample);
  Values ends;
  if (has_base) {
    ASSIGN_OR_RETURN(NewModel base, spec.has_zoo() ? FromZoo(spec, sample, outputs)
                                                   : FromImported(spec, sample, *imported));
    ends = base.graph.outputs();
    builder = ModelBuilder(std::move(base));
  }
  LayerList list(builder);
  for (int i = 0; i < spec.layers_size(); ++i) RETURN_IF_ERROR(list.Add(spec.layers(i), i));
  if (!spec.layers().empty() || !spec.outputs().empty()) {
    ASSIGN_OR_RETURN(ends, list.Outputs(spec));
  }
  ASSIGN_OR_RETURN(const NewModel whole, std::move(builder).Finish(ends));
  NewModel model = EndingAt(whole, ends);

  if (model.graph.WithRole(Role::kParameter).empty())
    return BadInput("model.layers has nothing to train. Add a conv or dense layer.");
  for (const Node& node : model.graph.nodes()) {
    if (has_base && list.IsOwn(node.layer)) model.added_layers.insert(node.layer);
  }
  return model;
}

}  // namespace octavo
