#include "models/layers.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "base/text.h"

namespace octavo {
namespace {

using Ints = google::protobuf::RepeatedField<int32_t>;

// Height and width, from one number for both or from two.
template <class List, class Number = typename List::value_type>
std::array<Number, 2> BothAxes(const List& given, std::array<Number, 2> otherwise = {1, 1}) {
  if (given.empty()) return otherwise;
  return {given[0], given[given.size() - 1]};
}

WindowAttrs Padded(WindowAttrs window, const pb::Padding& padding, pb::Padding::Mode otherwise) {
  const auto [down, across] = BothAxes(padding.pixels(), {0, 0});
  window.pads = {down, across, down, across};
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
  return trimmings.After(
      b,
      b.ConvTranspose(x, {.filters = conv.filters(), .window = window, .bias = trimmings.bias()}));
}

absl::StatusOr<ValueId> AddResize(ModelBuilder& b, ValueId x, const pb::Layer::Resize& resize) {
  if (resize.scale().empty() == resize.size().empty())
    return BadInput("it needs either 'scale' or 'size'.");
  const bool bilinear = resize.method() == pb::Layer::Resize::BILINEAR;
  const Alignment alignment = resize.align_corners() ? Alignment::kCorners
                              : bilinear             ? Alignment::kEdges
                                                     : Alignment::kFirstPixels;
  return b.Op(bilinear ? "resize_bilinear" : "resize_nearest", {x},
              ResizeAttrs{BothAxes(resize.scale()), BothAxes(resize.size(), {0, 0}), alignment});
}

absl::StatusOr<ValueId> AddPad(ModelBuilder& b, ValueId x, const Ints& pixels) {
  if (pixels.size() == 3)
    return BadInput(
        "it has three numbers. Give one, [height, width] or [top, left, bottom, right].");
  PadAttrs padding;
  for (int i = 0; i < 4; ++i) padding.pads[i] = pixels[i % pixels.size()];
  return b.Op("pad", {x}, padding);
}

// A job calls the last three axes of a sample height, width and channels, whatever its rank.
absl::StatusOr<int> AxisNamed(const ModelBuilder& b, ValueId x, int name) {
  const Shape sample = SampleShape(b.graph().shape(x));
  const int axis = static_cast<int>(sample.size()) - (pb::Layer::Mean::CHANNELS - name);
  if (axis >= 1) return axis;
  if (sample.size() == 1) return BadInput("its input is a vector, which has only channels.");
  return BadInput("its input is %s, which has only a width and channels.", ToString(sample));
}

absl::StatusOr<ValueId> AddMean(ModelBuilder& b, ValueId x, const pb::Layer::Mean& mean) {
  std::set<int> axes(mean.axes().begin(), mean.axes().end());
  if (axes.empty()) axes = {pb::Layer::Mean::HEIGHT, pb::Layer::Mean::WIDTH};
  ASSIGN_OR_RETURN(const int first, AxisNamed(b, x, *axes.begin()));
  if (*axes.rbegin() - *axes.begin() >= std::ssize(axes))
    return BadInput("its axes are not neighbours. Use two mean layers.");
  return b.Op("mean", {x}, MeanAttrs{{first, first + static_cast<int>(axes.size()) - 1}});
}

// The axes that it does not name come first, and keep their order.
absl::StatusOr<ValueId> AddTranspose(ModelBuilder& b, ValueId x,
                                     const pb::Layer::Transpose& transpose) {
  const int axes = static_cast<int>(b.graph().shape(x).size()) - 1;
  TransposeAttrs attrs;
  for (int axis = 1; axis <= axes - pb::Layer::Mean::CHANNELS; ++axis) attrs.order.push_back(axis);
  for (const int name : transpose.axes()) {
    ASSIGN_OR_RETURN(attrs.order.emplace_back(), AxisNamed(b, x, name));
  }
  return b.Op("transpose", {x}, attrs);
}

absl::StatusOr<ValueId> AddSlice(ModelBuilder& b, ValueId x, const pb::Layer::Slice& slice) {
  ASSIGN_OR_RETURN(const int axis, AxisNamed(b, x, slice.axis()));
  return b.Op("slice", {x}, SliceAttrs{axis, slice.begin(), slice.size()});
}

}  // namespace

std::string KindName(const pb::Layer& layer) { return std::string(KindField(layer)->name()); }

absl::StatusOr<ValueId> AddLayer(ModelBuilder& b, const pb::Layer& layer, const Values& inputs) {
  if (layer.has_custom()) return AddCustom(b, inputs, layer.custom());
  const bool binary = layer.has_add() || layer.has_mul();
  if (layer.has_concat() ? inputs.size() < 2 : inputs.size() != (binary ? 2 : 1)) {
    return BadInput("it takes %s, but has %d. Name them in 'from'.",
                    binary               ? "two inputs"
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
    case pb::Layer::kConvTranspose:
      return AddConvTranspose(b, x, layer.conv_transpose());
    case pb::Layer::kSlice:
      return AddSlice(b, x, layer.slice());
    case pb::Layer::kResize:
      return AddResize(b, x, layer.resize());
    case pb::Layer::kPad:
      return AddPad(b, x, layer.pad().pixels());
    case pb::Layer::kMean:
      return AddMean(b, x, layer.mean());
    case pb::Layer::kReshape:
      return b.Op("reshape", inputs,
                  ReshapeAttrs{{layer.reshape().shape().begin(), layer.reshape().shape().end()}});
    case pb::Layer::kTranspose:
      return AddTranspose(b, x, layer.transpose());
    case pb::Layer::kConcat:
      return b.Op("concat", inputs);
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
