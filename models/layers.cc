#include "models/layers.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "graph/ops/resize.h"

namespace octavo {
namespace {

using Ints = google::protobuf::RepeatedField<int32_t>;

// Height and width, from one number for both or from two.
template <class List>
std::vector<double> BothAxes(const List& given, std::vector<double> otherwise = {1, 1}) {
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
  Attributes window = {{"kernel", size}, {"stride", BothAxes(pool.stride(), size)}};
  if (pool.ceil_mode()) window.Set("ceil", {1});
  return Padded(window, pool.padding(), pb::Padding::VALID);
}

ValueId LeakyRelu(ModelBuilder& b, ValueId x, const pb::Layer::LeakyRelu& leaky = {}) {
  return b.Op("leaky_relu", {x}, {{"slope", {leaky.slope()}}});
}

// By the name that an activation has as a layer, too. `part` is for its tensors' names.
ValueId Activate(ModelBuilder& b, ValueId x, const std::string& name, const std::string& part) {
  if (name == "none") return x;
  if (name == "relu") return b.Relu(x);
  if (name == "relu6") return b.Relu6(x);
  if (name == "leaky_relu") return LeakyRelu(b, x);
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

absl::StatusOr<ValueId> AddConvTranspose(ModelBuilder& b, ValueId x,
                                         const pb::Layer::ConvTranspose& conv) {
  const std::vector<double> kernel = BothAxes(conv.kernel()), stride = BothAxes(conv.stride());
  const std::vector<double> given = BothAxes(conv.padding().pixels(), {0, 0}),
                            extra = BothAxes(conv.output_padding(), {0, 0});
  const bool same = conv.padding().pixels().empty() && conv.padding().mode() == pb::Padding::SAME;
  std::vector<double> pads(4);
  for (int i = 0; i < 2; ++i) {
    if (extra[i] >= stride[i]) return BadInput("its output_padding must be less than its stride.");
    pads[i] = same ? std::floor(std::max(kernel[i] - stride[i], 0.0) / 2) : given[i];
    pads[2 + i] = (same ? kernel[i] - stride[i] - pads[i] : given[i]) - extra[i];
  }
  const Trimmings<pb::Layer::ConvTranspose> trimmings{conv};
  return trimmings.After(
      b, b.ConvTranspose(x, {.filters = conv.filters(),
                             .window = {{"kernel", kernel}, {"stride", stride}, {"pads", pads}},
                             .bias = trimmings.bias()}));
}

absl::StatusOr<ValueId> AddResize(ModelBuilder& b, ValueId x, const pb::Layer::Resize& resize) {
  if (resize.scale().empty() == resize.size().empty())
    return BadInput("it needs either 'scale' or 'size'.");
  const bool bilinear = resize.method() == pb::Layer::Resize::BILINEAR;
  const Alignment alignment = resize.align_corners() ? Alignment::kCorners
                              : bilinear             ? Alignment::kEdges
                                                     : Alignment::kFirstPixels;
  return b.Op(bilinear ? "resize_bilinear" : "resize_nearest", {x},
              {{resize.size().empty() ? "scale" : "size",
                resize.size().empty() ? BothAxes(resize.scale()) : BothAxes(resize.size())},
               {"alignment", {static_cast<double>(alignment)}}});
}

absl::StatusOr<ValueId> AddPad(ModelBuilder& b, ValueId x, const Ints& pixels) {
  if (pixels.size() == 3)
    return BadInput(
        "it has three numbers. Give one, [height, width] or [top, left, bottom, right].");
  std::vector<double> pads(4);
  for (int i = 0; i < 4; ++i) pads[i] = pixels[i % pixels.size()];
  return b.Op("pad", {x}, {{"pads", pads}});
}

absl::StatusOr<ValueId> AddMean(ModelBuilder& b, ValueId x, const pb::Layer::Mean& mean) {
  std::set<int> axes(mean.axes().begin(), mean.axes().end());
  if (axes.empty()) axes = {pb::Layer::Mean::HEIGHT, pb::Layer::Mean::WIDTH};
  if (b.graph().shape(x).size() == 2 && axes == std::set<int>{pb::Layer::Mean::CHANNELS})
    return b.Op("mean", {x}, {{"axes", {1, 1}}});
  if (b.graph().shape(x).size() == 2)
    return BadInput("its input is a vector, which has only channels.");
  if (*axes.rbegin() - *axes.begin() >= std::ssize(axes))
    return BadInput("its axes are not neighbours. Use two mean layers.");
  return b.Op(
      "mean", {x},
      {{"axes", {static_cast<double>(*axes.begin()), static_cast<double>(*axes.rbegin())}}});
}

absl::StatusOr<ValueId> AddReshape(ModelBuilder& b, ValueId x, const Ints& shape) {
  if (shape.size() == 2)
    return BadInput("its shape has two numbers. Give [height, width, channels] or [features].");
  return b.Op("reshape", {x}, {{"shape", {shape.begin(), shape.end()}}});
}

absl::StatusOr<ValueId> AddTranspose(ModelBuilder& b, ValueId x,
                                     const pb::Layer::Transpose& transpose) {
  const std::vector<double> order(transpose.axes().begin(), transpose.axes().end());
  if (std::set(order.begin(), order.end()).size() != 3)
    return BadInput("it must name each of height, width and channels once.");
  return b.Op("transpose", {x}, {{"order", order}});
}

}  // namespace

std::string KindName(const pb::Layer& layer) {
  return std::string(pb::Layer::descriptor()->FindFieldByNumber(layer.kind_case())->name());
}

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
    case pb::Layer::kLeakyRelu:
      return LeakyRelu(b, x, layer.leaky_relu());
    case pb::Layer::kResize:
      return AddResize(b, x, layer.resize());
    case pb::Layer::kPad:
      return AddPad(b, x, layer.pad().pixels());
    case pb::Layer::kMean:
      return AddMean(b, x, layer.mean());
    case pb::Layer::kReshape:
      return AddReshape(b, x, layer.reshape().shape());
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
    default:  // The other layers have no settings.
      return Activate(b, x, KindName(layer), "");
  }
}

}  // namespace octavo
