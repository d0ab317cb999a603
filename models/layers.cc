#include "models/layers.h"

#include <algorithm>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "base/text.h"
#include "graph/ops/ops.h"
#include "models/attention.h"
#include "models/moving_layers.h"
#include "models/rearrange.h"

namespace octavo {
namespace {

WindowAttrs Padded(WindowAttrs window, const pb::Padding& padding, pb::Padding::Mode otherwise) {
  const auto [down, across] = BothAxes(padding.pixels(), {0, 0});
  window.pads = {down, across, down, across};
  if (padding.mode() == pb::Padding::CAUSAL)
    window.pads = {0, (window.kernel[1] - 1) * window.dilation[1], 0, 0};
  window.same = padding.pixels().empty() &&
                (padding.has_mode() ? padding.mode() : otherwise) == pb::Padding::SAME;
  return window;
}

WindowAttrs PoolWindow(const pb::Layer::Pool& pool) {
  const std::array<int, 2> size = BothAxes(pool.size());
  return Padded({.kernel = size, .stride = BothAxes(pool.stride(), size), .ceil = pool.ceil_mode()},
                pool.padding(), pb::Padding::VALID);
}

// For a layer whose settings are real numbers, named like its op's attributes.
Attributes AsAttributes(const google::protobuf::Message& settings) {
  Attributes::Map entries;
  for (int i = 0; i < settings.GetDescriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = settings.GetDescriptor()->field(i);
    entries[std::string(field->name())] = {settings.GetReflection()->GetDouble(settings, field)};
  }
  return Attributes(std::move(entries));
}

const google::protobuf::FieldDescriptor* KindField(const pb::Layer& layer) {
  return pb::Layer::descriptor()->FindFieldByNumber(layer.kind_case());
}

// By the name that an activation has as a layer, too. `part` is for its tensors' names.
ValueId Activate(ModelBuilder& b, ValueId x, const std::string& name, const std::string& part) {
  if (name == "none") return x;
  if (name == "relu") return b.Relu(x);
  if (name == "relu6") return b.Relu6(x);
  if (name == "leaky_relu") return b.Op(name, {x}, AsAttributes(pb::Layer::LeakyRelu()));
  if (name == "prelu") return b.Prelu(x, part);
  if (name == "hard_sigmoid") return b.HardSigmoid(x);
  return name == "silu" ? b.Silu(x) : b.Op(name, {x});
}

ValueId Activate(ModelBuilder& b, ValueId x, pb::Layer::Activation activation) {
  return Activate(b, x, absl::AsciiStrToLower(pb::Layer::Activation_Name(activation)), "prelu.");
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
  const WindowAttrs window = {BothAxes(conv.kernel()), BothAxes(conv.stride()),
                              BothAxes(conv.dilation())};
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
  Attributes::Map settings;
  for (int i = 0; i < op->setting_count; ++i)
    settings[op->settings[i].name] = {op->settings[i].value};
  for (const pb::Layer::Custom::Setting& setting : custom.settings()) {
    if (!settings.contains(setting.key())) {
      return BadInput("the op has no setting '%s'. %s", setting.key(),
                      Suggestion(setting.key(), Keys(settings)));
    }
    settings[setting.key()] = {setting.value()};
  }
  return b.Custom(*op, inputs, Attributes(std::move(settings)));
}

absl::StatusOr<ValueId> AddConvTranspose(ModelBuilder& b, ValueId x,
                                         const pb::Layer::ConvTranspose& conv) {
  WindowAttrs window = {.kernel = BothAxes(conv.kernel()), .stride = BothAxes(conv.stride())};
  const std::array<int, 2> given = BothAxes(conv.padding().pixels(), {0, 0}),
                           extra = BothAxes(conv.output_padding(), {0, 0});
  const bool same = conv.padding().pixels().empty() && conv.padding().mode() == pb::Padding::SAME;
  for (int i = 0; i < 2; ++i) {
    if (extra[i] >= window.stride[i])
      return BadInput("its output_padding must be less than its stride.");
    const int overlap = window.kernel[i] - window.stride[i];
    window.pads[i] = same ? std::max(overlap, 0) / 2 : given[i];
    window.pads[2 + i] = (same ? overlap - window.pads[i] : given[i]) - extra[i];
  }
  const Trimmings<pb::Layer::ConvTranspose> trimmings{conv};
  ConvOptions options = {.filters = conv.filters(), .window = window, .bias = trimmings.bias()};
  if (conv.groups() <= 1) return trimmings.After(b, b.ConvTranspose(x, options));
  RETURN_IF_ERROR(CheckIsImage(b.graph().shape(x)));
  const PlainConvolution plain = AsPlainConvolution(b, x, window);
  options.window = plain.window;
  options.groups = conv.groups();
  return trimmings.After(b, b.Conv(plain.x, options));
}

// Runs `add` on a sequence as on an image of one row.
absl::StatusOr<ValueId> AlongTime(ModelBuilder& b, ValueId x,
                                  absl::FunctionRef<absl::StatusOr<ValueId>(ValueId)> add) {
  const Shape sample = b.SampleOf(x);
  if (sample.size() != 2)
    return BadInput("it needs a sequence, but its input is %s. Reshape that to [time, channels].",
                    ToString(sample));
  ASSIGN_OR_RETURN(const ValueId y, add(b.Reshape(x, Batched(1, sample))));
  RETURN_IF_ERROR(b.status());
  return b.Reshape(y, SampleShape(b.SampleOf(y)));
}

// Gives a size of a one-dimensional layer a height.
absl::Status AddHeight(google::protobuf::RepeatedField<int32_t>& sizes, int height) {
  if (sizes.size() > 1) return BadInput("it has two numbers for one size. Give one.");
  if (sizes.empty()) return absl::OkStatus();
  sizes.Add(height);
  sizes.SwapElements(0, 1);
  return absl::OkStatus();
}

absl::StatusOr<ValueId> AddConv1d(ModelBuilder& b, ValueId x, pb::Layer::Conv conv) {
  for (auto* sizes : {conv.mutable_kernel(), conv.mutable_stride()})
    RETURN_IF_ERROR(AddHeight(*sizes, 1));
  // It changes nothing for one row, and the Edge TPU takes only one dilation.
  RETURN_IF_ERROR(
      AddHeight(*conv.mutable_dilation(), conv.dilation().empty() ? 1 : conv.dilation(0)));
  RETURN_IF_ERROR(AddHeight(*conv.mutable_padding()->mutable_pixels(), 0));
  return AlongTime(b, x, [&](ValueId row) { return AddConv(b, row, conv); });
}

absl::StatusOr<ValueId> AddPool1d(ModelBuilder& b, ValueId x, const char* op,
                                  pb::Layer::Pool pool) {
  for (auto* sizes : {pool.mutable_size(), pool.mutable_stride()})
    RETURN_IF_ERROR(AddHeight(*sizes, 1));
  RETURN_IF_ERROR(AddHeight(*pool.mutable_padding()->mutable_pixels(), 0));
  return AlongTime(b, x, [&](ValueId row) { return b.Op(op, {row}, PoolWindow(pool)); });
}

absl::StatusOr<ValueId> AddGroupNorm(ModelBuilder& b, ValueId x, int64_t groups, double epsilon) {
  const int64_t channels = b.Channels(x), places = b.graph().type(x).rows();
  if (channels % groups != 0)
    return BadInput("groups is %d, which must divide its %d channels.", groups, channels);
  const Shape sample = b.SampleOf(x);
  ValueId y = Permute(b, x, {places, groups, channels / groups}, {1, 0, 2});
  y = b.Op("standardize", {b.Reshape(y, {groups, places * channels / groups})},
           LayerNormAttrs{epsilon});
  y = Permute(b, y, {groups, places, channels / groups}, {1, 0, 2});
  return b.LearnedScale(b.Reshape(y, sample));
}

ValueId AddRmsNorm(ModelBuilder& b, ValueId x, double epsilon) {
  const ValueId weight = b.Parameter(b.graph().layer() + ".weight", {b.Channels(x)}, {.mean = 1});
  return b.Op("layer_norm", {x, weight, b.Constant(Tensor(Floats(b.Channels(x))))},
              LayerNormAttrs{epsilon, /*centres=*/false});
}

absl::StatusOr<ValueId> AddAttention(ModelBuilder& b, ValueId x,
                                     const pb::Layer::Attention& attention) {
  constexpr int64_t kMostTokens = 16384;
  const int64_t tokens = b.graph().type(x).rows();
  if (tokens == 1 || tokens > kMostTokens)
    return BadInput("it needs from 2 to %d tokens or pixels, but its input is %s.", kMostTokens,
                    ToString(b.SampleOf(x)));
  if (b.Channels(x) % attention.heads() != 0)
    return BadInput("heads is %d, which must divide its %d channels.", attention.heads(),
                    b.Channels(x));
  return SelfAttention(b, std::string(b.graph().layer()), x,
                       {attention.heads(), attention.causal()});
}

ValueId AddEmbedding(ModelBuilder& b, ValueId x, const pb::Layer::Embedding& embedding) {
  constexpr Initializer kUnitVariance = {.spread = 1.732F};
  return b.Embedding(x, b.Parameter(b.graph().layer() + ".weight",
                                    {embedding.entries(), embedding.channels()}, kUnitVariance));
}

absl::Status CheckInputCount(const pb::Layer& layer, size_t count) {
  const bool binary = layer.has_add() || layer.has_sub() || layer.has_mul() || layer.has_div() ||
                      layer.has_matmul();
  if (layer.has_concat() ? count >= 2 : count == (binary ? 2 : 1)) return absl::OkStatus();
  return BadInput("it takes %s, but has %d. Name them in 'from'.",
                  binary               ? "two inputs"
                  : layer.has_concat() ? "two or more inputs"
                                       : "one input",
                  count);
}

absl::Status CheckPadding(const pb::Layer& layer) {
  for (const pb::Padding* padding :
       {&layer.conv().padding(), &layer.conv_transpose().padding(), &layer.max_pool().padding(),
        &layer.avg_pool().padding(), &layer.max_pool1d().padding(),
        &layer.avg_pool1d().padding()}) {
    if (padding->mode() == pb::Padding::CAUSAL)
      return BadInput("its padding is causal, which only conv1d has. Use same or valid.");
  }
  return absl::OkStatus();
}

}  // namespace

std::string KindName(const pb::Layer& layer) { return std::string(KindField(layer)->name()); }

absl::StatusOr<ValueId> AddLayer(ModelBuilder& b, const pb::Layer& layer, const Values& inputs) {
  if (layer.has_custom()) return AddCustom(b, inputs, layer.custom());
  RETURN_IF_ERROR(CheckInputCount(layer, inputs.size()));
  RETURN_IF_ERROR(CheckPadding(layer));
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
    case pb::Layer::kConvTranspose:
      return AddConvTranspose(b, x, layer.conv_transpose());
    case pb::Layer::kSlice:
      return AddSlice(b, x, layer.slice());
    case pb::Layer::kResize:
      return AddResize(b, x, layer.resize());
    case pb::Layer::kPad:
      return AddPad(b, x, layer.pad());
    case pb::Layer::kMean:
      return AddMean(b, x, layer.mean());
    case pb::Layer::kReshape:
      return b.Op("reshape", inputs,
                  ReshapeAttrs{{layer.reshape().shape().begin(), layer.reshape().shape().end()}});
    case pb::Layer::kTranspose:
      return AddTranspose(b, x, layer.transpose());
    case pb::Layer::kConcat:
      return AddConcat(b, inputs, layer.concat());
    case pb::Layer::kMul:
      return Activate(b, b.Op("mul", inputs), layer.mul().activation());
    case pb::Layer::kMaxPool:
      return b.Op("max_pool", inputs, PoolWindow(layer.max_pool()));
    case pb::Layer::kAvgPool:
      return b.Op("avg_pool", inputs, PoolWindow(layer.avg_pool()));
    case pb::Layer::kAdd:
      return Activate(b, b.Op("add", inputs), layer.add().activation());
    case pb::Layer::kDropout:
      return b.Dropout(x, layer.dropout().rate());
    case pb::Layer::kConv1D:
      return AddConv1d(b, x, layer.conv1d());
    case pb::Layer::kMaxPool1D:
      return AddPool1d(b, x, "max_pool", layer.max_pool1d());
    case pb::Layer::kAvgPool1D:
      return AddPool1d(b, x, "avg_pool", layer.avg_pool1d());
    case pb::Layer::kGlobalAvgPool:
    case pb::Layer::kGlobalMaxPool:
      return b.Op(KindName(layer),
                  {b.SampleOf(x).size() == 2 ? b.Reshape(x, Batched(1, b.SampleOf(x))) : x});
    case pb::Layer::kAttention:
      return AddAttention(b, x, layer.attention());
    case pb::Layer::kMatmul:
      return b.Op("matmul", inputs, ProductAttrs{layer.matmul().transpose()});
    case pb::Layer::kEmbedding:
      return AddEmbedding(b, x, layer.embedding());
    case pb::Layer::kClassToken:
      return WithClassToken(b, x, b.graph().layer() + ".weight");
    case pb::Layer::kPositionEmbedding:
      return WithPositionEmbedding(b, x, b.graph().layer() + ".weight");
    case pb::Layer::kGroupNorm:
      return AddGroupNorm(b, x, layer.group_norm().groups(), layer.group_norm().epsilon());
    case pb::Layer::kInstanceNorm:
      return AddGroupNorm(b, x, b.Channels(x), layer.instance_norm().epsilon());
    case pb::Layer::kRmsNorm:
      return AddRmsNorm(b, x, layer.rms_norm().epsilon());
    case pb::Layer::kPixelShuffle:
      return AddPixelShuffle(b, x, layer.pixel_shuffle().scale());
    case pb::Layer::kGather:
      return AddGather(b, x, layer.gather());
    case pb::Layer::kMax:
      return AddMax(b, x, layer.max());
    case pb::Layer::kSub:
      return b.Op("add", {x, b.Scaled(inputs[1], {-1}, {0})});
    case pb::Layer::kDiv:
      return b.Op("mul", {x, b.Power(inputs[1], -1)});
    case pb::Layer::kSqrt:
      return b.Power(x, 0.5F);
    case pb::Layer::kGelu:
      return b.Op(layer.gelu().approximate() ? "gelu_tanh" : "gelu", inputs);
    default:
      break;
  }
  // The other layers are one op of their own name, or an activation that is made of several.
  const std::string kind = KindName(layer);
  if (!Ops().ops.contains(kind)) return Activate(b, x, kind, "");
  return b.OpWithTensors(
      kind, x, AsAttributes(pb::Layer::GetReflection()->GetMessage(layer, KindField(layer))));
}

}  // namespace octavo
