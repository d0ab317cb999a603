#include "graph/layers.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "graph/lower.h"
#include "graph/zoo/zoo.h"

namespace octavo {
namespace {

using Ints = google::protobuf::RepeatedField<int32_t>;

// Height and width, from one number for both or from two.
std::vector<double> BothAxes(const Ints& given, std::vector<double> otherwise = {1, 1}) {
  if (given.empty()) return otherwise;
  return {static_cast<double>(given[0]), static_cast<double>(given[given.size() - 1])};
}

Attributes Padded(Attributes window, const pb::Padding& padding, pb::Padding::Mode otherwise) {
  if (!padding.pixels().empty()) {
    const std::vector<double> pixels = BothAxes(padding.pixels());
    window.Set("pads", {pixels[0], pixels[1], pixels[0], pixels[1]});
  } else if ((padding.has_mode() ? padding.mode() : otherwise) == pb::Padding::SAME) {
    window.Set("same", {1});
  }
  return window;
}

Attributes PoolWindow(const pb::Layer::Pool& pool) {
  const std::vector<double> size = BothAxes(pool.size());
  return Padded({{"kernel", size}, {"stride", BothAxes(pool.stride(), size)}}, pool.padding(),
                pb::Padding::VALID);
}

ValueId Activate(ModelBuilder& b, ValueId x, pb::Layer::Activation activation) {
  if (activation == pb::Layer::RELU) return b.Relu(x);
  return activation == pb::Layer::RELU6 ? b.Relu6(x) : x;
}

// What conv and dense layers have in common.
template <class Layer>
struct Trimmings {
  const Layer& layer;

  bool bias() const { return layer.has_bias() ? layer.bias() : !layer.batch_norm(); }
  WeightInit init() const {
    const bool bare_relu = !layer.batch_norm() && layer.activation() != pb::Layer::NONE;
    return bare_relu ? WeightInit::kHeFanIn : WeightInit::kDefault;
  }
  ValueId After(ModelBuilder& b, ValueId y) const {
    return Activate(b, layer.batch_norm() ? b.BatchNorm(y, "bn.") : y, layer.activation());
  }
};

absl::StatusOr<ValueId> AddConv(ModelBuilder& b, ValueId x, const pb::Layer::Conv& conv) {
  if (!conv.has_filters() && !conv.depthwise()) {
    return BadInput("it has no 'filters'. Add that, or 'depthwise: true'.");
  }
  const Trimmings<pb::Layer::Conv> trimmings{conv};
  const Attributes window = {{"kernel", BothAxes(conv.kernel())},
                             {"stride", BothAxes(conv.stride())},
                             {"dilation", BothAxes(conv.dilation())}};
  const ConvOptions options = {
      .filters = conv.has_filters() ? conv.filters() : b.Channels(x),
      .window = Padded(window, conv.padding(), pb::Padding::SAME),
      .groups = conv.depthwise() ? static_cast<int>(b.Channels(x)) : conv.groups(),
      .bias = trimmings.bias(),
      .init = trimmings.init()};
  return trimmings.After(b, b.Conv(x, options));
}

absl::StatusOr<ValueId> AddCustom(ModelBuilder& b, const Values& inputs,
                                  const pb::Layer::Custom& custom) {
  const OctavoOp* op = FindCustomOp(kCustomPrefix + custom.op());
  if (op == nullptr) {
    return BadInput("no plug-in has the op '%s'. %s", custom.op(),
                    CustomOps().empty() ? "Name its library in 'plugins'."
                                        : Suggestion(custom.op(), Keys(CustomOps())));
  }
  if (std::ssize(inputs) != op->input_count) {
    return BadInput("it takes %s, but has %d. Name them in 'from'.",
                    Counted(op->input_count, "input"), inputs.size());
  }
  Attributes settings;
  for (int i = 0; i < op->setting_count; ++i)
    settings.Set(op->settings[i].name, {op->settings[i].value});
  for (const pb::Layer::Custom::Setting& setting : custom.settings()) {
    if (!settings.Has(setting.key())) {
      return BadInput("the op has no setting '%s'. %s", setting.key(),
                      Suggestion(setting.key(), Keys(settings.entries())));
    }
    settings.Set(setting.key(), {setting.value()});
  }
  return b.Custom(*op, inputs, std::move(settings));
}

std::string KindName(const pb::Layer& layer) {
  return pb::Layer::descriptor()->FindFieldByNumber(layer.kind_case())->name();
}

absl::StatusOr<ValueId> AddLayer(ModelBuilder& b, const pb::Layer& layer, const Values& inputs) {
  if (layer.has_custom()) return AddCustom(b, inputs, layer.custom());
  if (layer.has_add()      ? inputs.size() != 2
      : layer.has_concat() ? inputs.size() < 2
                           : inputs.size() != 1) {
    return BadInput("it takes %s, but has %d. Name them in 'from'.",
                    layer.has_add()      ? "two inputs"
                    : layer.has_concat() ? "two or more inputs"
                                         : "one input",
                    inputs.size());
  }
  const ValueId x = inputs[0];
  switch (layer.kind_case()) {
    case pb::Layer::kConv:
      return AddConv(b, x, layer.conv());
    case pb::Layer::kDense: {
      const Trimmings<pb::Layer::Dense> trimmings{layer.dense()};
      return trimmings.After(b,
                             b.Dense(x, layer.dense().units(), trimmings.bias(), trimmings.init()));
    }
    case pb::Layer::kBatchNorm: {
      const pb::Layer::BatchNorm& norm = layer.batch_norm();
      return Activate(b, b.BatchNorm(x, "", norm.epsilon(), norm.momentum()), norm.activation());
    }
    case pb::Layer::kRelu:
      return b.Relu(x);
    case pb::Layer::kRelu6:
      return b.Relu6(x);
    case pb::Layer::kMaxPool:
      return b.Op("max_pool", inputs, PoolWindow(layer.max_pool()));
    case pb::Layer::kAvgPool:
      return b.Op("avg_pool", inputs, PoolWindow(layer.avg_pool()));
    case pb::Layer::kAdd:
      return Activate(b, b.Op("add", inputs), layer.add().activation());
    case pb::Layer::kDropout:
      return b.Dropout(x, layer.dropout().rate());
    default:  // The layers without settings are the ops of their names.
      return b.Op(KindName(layer), inputs);
  }
}

// The layers of a list by name, and which of them no later one has read.
class LayerList {
 public:
  explicit LayerList(ModelBuilder& builder) : b_(builder) { outputs_[last_] = builder.input(); }

  ValueId output() const { return outputs_.at(last_); }

  absl::Status Add(const pb::Layer& layer, int index) {
    const std::string kind = KindName(layer);
    const std::string numbered = absl::StrCat(kind, "_", ++counts_[kind]);
    const std::string& name = layer.has_name() ? layer.name() : numbered;
    const std::string place = absl::StrFormat("model.layers.%d (%s)", index, name);
    RETURN_IF_ERROR(At(place, AddNamed(layer, name)));
    unread_[name] = place;
    last_ = name;
    return absl::OkStatus();
  }

  absl::Status CheckAllAreRead() const {
    for (const auto& [name, place] : unread_) {
      if (name == last_) continue;
      return BadInput("%s: no layer reads its output. Name it in a later 'from', or remove it.",
                      place);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status AddNamed(const pb::Layer& layer, const std::string& name) {
    const auto plain = [](char c) { return absl::ascii_isgraph(c) ? c != '/' : (c & 0x80) != 0; };
    if (name.empty() || !std::ranges::all_of(name, plain)) {
      return BadInput("a name cannot be empty, or hold spaces or '/'. Choose another.");
    }
    if (outputs_.contains(name)) return BadInput("that name is taken. Choose another.");
    std::vector<std::string> sources(layer.from().begin(), layer.from().end());
    if (sources.empty()) sources.push_back(last_);
    Values inputs;
    for (const std::string& source : sources) {
      if (!outputs_.contains(source)) {
        return BadInput("'from' names '%s', which is no earlier layer. %s", source,
                        Suggestion(source, Keys(outputs_)));
      }
      inputs.push_back(outputs_[source]);
      unread_.erase(source);
    }
    ASSIGN_OR_RETURN(outputs_[name], AddLayer(b_.Layer(name), layer, inputs));
    return b_.status();
  }

  ModelBuilder& b_;
  std::string last_ = kModelInput;
  std::map<std::string, ValueId> outputs_;
  std::map<std::string, std::string> unread_;  // With their places.
  std::map<std::string, int> counts_;
};

absl::StatusOr<ValueId> AddZooModel(ModelBuilder& b, const std::string& name, int64_t classes) {
  const std::map<std::string, ZooModel> zoo = Zoo();
  if (!zoo.contains(name)) {
    return BadInput("model.zoo.name is '%s', which the zoo does not have. %s", name,
                    Suggestion(name, Keys(zoo)));
  }
  const ValueId logits = zoo.at(name)(b, classes);
  RETURN_IF_ERROR(At(absl::StrFormat("model.zoo (layer %s)", b.graph().layer()), b.status()));
  return logits;
}

}  // namespace

absl::StatusOr<NewModel> BuildModel(const pb::Model& spec, int64_t classes) {
  constexpr int64_t kMostValues = int64_t{1} << 28;
  const Shape sample(spec.input().begin(), spec.input().end());
  if (sample.size() != 1 && sample.size() != 3) {
    return BadInput(
        "model.input has %d numbers. Give [height, width, channels] or [features]; a "
        "grey image has 1 channel.",
        sample.size());
  }
  if (!IsSane(sample) || Elements(sample) > kMostValues) {
    return BadInput("model.input is %s, past the limit of 2^28 values. Make it smaller.",
                    ToString(sample));
  }
  if (spec.has_zoo() == !spec.layers().empty()) {
    return BadInput("model needs either 'layers' or 'zoo', and has %s.",
                    spec.has_zoo() ? "both" : "neither");
  }
  ModelBuilder builder(sample);
  if (spec.has_zoo()) {
    ASSIGN_OR_RETURN(const ValueId logits, AddZooModel(builder, spec.zoo().name(), classes));
    return std::move(builder).Finish(logits);
  }
  LayerList list(builder);
  for (int i = 0; i < spec.layers_size(); ++i) RETURN_IF_ERROR(list.Add(spec.layers(i), i));
  RETURN_IF_ERROR(list.CheckAllAreRead());
  if (builder.graph().WithRole(Role::kParameter).empty()) {
    return BadInput("model.layers has nothing to train. Add a conv or dense layer.");
  }
  return std::move(builder).Finish(list.output());
}

}  // namespace octavo
