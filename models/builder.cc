#include "models/builder.h"

#include <cmath>

#include "base/hash.h"
#include "base/random.h"
#include "graph/passes/lower.h"

namespace octavo {

TensorMap NewModel::InitialTensors(uint64_t seed) const {
  TensorMap tensors;
  for (const auto& [name, first] : initializers) {
    Tensor& tensor = tensors[name] = Tensor(graph.type(graph.Find(name)));
    if (tensor.type().dtype != DType::kFloat32) continue;
    const Random random = Random(seed, RandomUse::kWeights).Fork(Hash(name));
    uint64_t counter = 0;
    for (float& value : tensor.values<float>()) {
      value = first.mean + first.spread * (2 * random.Uniform(counter++) - 1);
    }
  }
  return tensors;
}

ModelBuilder::ModelBuilder(const Shape& sample) { AddInput(kModelInput, sample); }

ModelBuilder::ModelBuilder(NewModel base) : model_(std::move(base)) {
  model_.graph.ClearOutputs();
  for (const Node& node : model_.graph.nodes()) {
    if (node.op == "dropout")
      dropouts_ = std::max(dropouts_, node.attrs<DropoutAttrs>().stream + 1);
  }
}

ModelBuilder& ModelBuilder::Layer(const std::string& name) {
  if (status_.ok()) model_.graph.SetLayer(name);
  return *this;
}

ValueId ModelBuilder::Op(const std::string& op, Values inputs, Attributes attributes) {
  const ValueId first = inputs[0];
  if (!status_.ok()) return first;
  const absl::StatusOr<ValueId> y =
      Apply(model_.graph, op, std::move(inputs), std::move(attributes));
  status_ = y.status();
  return y.value_or(first);
}

ValueId ModelBuilder::Tensor(Role role, const std::string& name, const TensorType& type,
                             Initializer first, Layout layout) {
  return NamedTensor(role, graph().layer() + "." + name, type, first, layout);
}

ValueId ModelBuilder::Parameter(const std::string& name, const Shape& shape, Initializer first,
                                Layout layout) {
  return NamedTensor(Role::kParameter, name, {DType::kFloat32, shape}, first, layout);
}

ValueId ModelBuilder::NamedTensor(Role role, const std::string& name, const TensorType& type,
                                  Initializer first, Layout layout) {
  constexpr int64_t kMostValues = int64_t{1} << 30;
  if (!status_.ok()) return kNone;
  if (name.ends_with(".range") || IsRunState(name)) {
    status_ = BadInput("'%s' cannot name a parameter. Choose another name.", name);
  } else if (!IsSane(type.shape) || type.elements() > kMostValues) {
    status_ = BadInput(
        "its weights of %s are past the limit of 2^30 values. Make the layer or its "
        "input smaller.",
        ToString(type.shape));
  } else if (graph().Find(name) != kNone || !model_.initializers.emplace(name, first).second) {
    status_ =
        BadInput("two tensors would be called '%s'. Rename the layer or the parameter.", name);
  }
  return status_.ok() ? model_.graph.Named(role, name, type, layout) : kNone;
}

ValueId ModelBuilder::Weighted(const std::string& op, ValueId x, const Shape& filters,
                               Attributes attributes, bool bias, WeightInit init) {
  double taps = 1;
  for (size_t axis = 1; axis + 1 < filters.size(); ++axis)
    taps *= static_cast<double>(filters[axis]);
  const double fan_in = taps * static_cast<double>(filters.back());
  const double variance = init == WeightInit::kHeFanOut
                              ? 2 / (taps * static_cast<double>(filters[0]))
                          : init == WeightInit::kHeFanIn ? 2 / fan_in
                                                         : 1 / (3 * fan_in);
  const ValueId w = Tensor(Role::kParameter, "weight", {DType::kFloat32, filters},
                           {.spread = static_cast<float>(std::sqrt(3 * variance))},
                           op == "dense" ? Layout::kPlain : Layout::kChannelsLast);
  const ValueId y = Op(op, {x, w}, std::move(attributes));
  return bias ? Bias(y, {.spread = static_cast<float>(1 / std::sqrt(fan_in))}) : y;
}

ValueId ModelBuilder::Bias(ValueId x, Initializer first) {
  return Op("bias", {x, Tensor(Role::kParameter, "bias", Floats(Channels(x)), first)});
}

ValueId ModelBuilder::ConvTranspose(ValueId x, const ConvOptions& options) {
  const Shape filters = {Channels(x), options.window.kernel[0], options.window.kernel[1],
                         options.filters};
  return Weighted("conv_transpose", x, filters, options.window, options.bias, options.init);
}

ValueId ModelBuilder::Conv(ValueId x, const ConvOptions& options) {
  WindowAttrs window = options.window;
  window.groups = options.groups;
  const Shape filters = {options.filters, window.kernel[0], window.kernel[1],
                         CeilDivide(Channels(x), options.groups)};
  return Weighted("conv", x, filters, window, options.bias, options.init);
}

ValueId ModelBuilder::Dense(ValueId x, int64_t units, bool bias, WeightInit init) {
  if (graph().IsImage(x)) {
    Fail(
        BadInput("it needs a vector, but its input is an image of %s. Put flatten or "
                 "global_avg_pool before it.",
                 ToString(SampleShape(graph().shape(x)))));
  }
  return Weighted("dense", x, {units, Channels(x)}, {}, bias, init);
}

ValueId ModelBuilder::OpWithTensors(const std::string& op, ValueId x, Attributes attributes,
                                    const std::string& part) {
  Values inputs = {x};
  for (const FixedInput& fixed : Ops().ops.at(op).fixed) {
    const Role role = fixed.kind == FixedInput::kPerChannel ? Role::kParameter : Role::kState;
    const TensorType type =
        fixed.kind == FixedInput::kCounter ? TensorType{DType::kInt64, {}} : Floats(Channels(x));
    inputs.push_back(Tensor(role, part + fixed.name, type, {.mean = fixed.initial}));
  }
  return Op(op, std::move(inputs), std::move(attributes));
}

ValueId ModelBuilder::BatchNorm(ValueId x, const std::string& part, double epsilon,
                                double momentum) {
  return OpWithTensors("batch_norm", x, BatchNormAttrs{epsilon, momentum}, part);
}

ValueId ModelBuilder::Scaled(ValueId x, std::vector<float> factor, std::vector<float> shift) {
  constexpr int64_t kMostChannels = 1 << 20;
  if (Channels(x) > kMostChannels)
    Fail(BadInput("it has over %d channels. Use fewer.", kMostChannels));
  if (!status_.ok()) return x;
  factor.resize(Channels(x), factor[0]);
  shift.resize(Channels(x), shift[0]);
  return Op("affine", {x, model_.graph.Constant(FloatVector(factor)),
                       model_.graph.Constant(FloatVector(shift))});
}

ValueId ModelBuilder::HardSigmoid(ValueId x, float slope, float middle) {
  return Op("clamp", {Scaled(x, {slope}, {middle})}, ClampAttrs{0, 1});
}

ValueId ModelBuilder::Dropout(ValueId x, double rate) {
  return Op("dropout", {x}, DropoutAttrs{rate, dropouts_++});
}

ValueId ModelBuilder::Reshape(ValueId x, Shape sample) {
  if (SampleOf(x) == sample) return x;
  if (graph().value(x).producer >= 0 && graph().producer(x).op == "reshape")
    return Reshape(graph().producer(x).inputs[0], std::move(sample));
  // So that it still fits after a head with other channels.
  if (const auto longest = std::ranges::max_element(sample);
      *longest > 1 && *longest == Elements(sample))
    *longest = -1;
  return Op("reshape", {x}, ReshapeAttrs{std::move(sample)});
}

ValueId ModelBuilder::Embedding(ValueId x, ValueId table) {
  const auto reads_input = [&](const Node& node) { return std::ranges::count(node.inputs, x) > 0; };
  if (graph().value(x).role == Role::kInput && std::ranges::none_of(graph().nodes(), reads_input))
    model_.graph.TakeAsIndices(x);
  return Op("embedding", {x, table});
}

ValueId ModelBuilder::Repeated(ValueId values, const Shape& sample) {
  const ValueId y = Op("constant", {values}, ReshapeAttrs{sample});
  return status_.ok() ? y : input();
}

ValueId ModelBuilder::Custom(const OctavoOp& op, Values inputs, Attributes settings) {
  std::vector<Shape> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) shapes[i] = graph().shape(inputs[i]);
  const absl::StatusOr<OctavoLayout> layout = LayoutOf(op, shapes, settings);
  status_.Update(layout.status());
  for (int i = 0; status_.ok() && i < layout->parameter_count; ++i) {
    const OctavoParameter& p = layout->parameters[i];
    inputs.push_back(
        Tensor(Role::kParameter, p.name, {DType::kFloat32, ShapeOf(p.shape)}, {p.mean, p.spread}));
  }
  return Op(kCustomPrefix + std::string(op.name), std::move(inputs), std::move(settings));
}

absl::StatusOr<NewModel> ModelBuilder::Finish(const Values& outputs) && {
  RETURN_IF_ERROR(status_);
  for (const ValueId output : outputs) model_.graph.AddOutput(output);
  return std::move(model_);
}

WindowAttrs SquareWindow(int kernel, int stride, int pad) {
  return {.kernel = {kernel, kernel}, .stride = {stride, stride}, .pads = {pad, pad, pad, pad}};
}

}  // namespace octavo
