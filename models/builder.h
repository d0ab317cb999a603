// Builds a model layer by layer, for the job's layer list and for the zoo.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/status.h"
#include "graph/ops/op.h"
#include "kernels/plugins.h"

namespace octavo {

// A parameter's first values: `mean` plus noise that is uniform within `spread` of zero.
struct Initializer {
  float mean = 0;
  float spread = 0;
};

struct NewModel {
  ModelGraph graph;
  std::map<std::string, Initializer> initializers;  // Of each parameter and state.

  std::set<std::string> added_layers;  // The job's own, on top of a base.

  // Each tensor depends on the seed and its own name alone.
  TensorMap InitialTensors(uint64_t seed) const;
};

// The variance of a layer's first weights.
enum class WeightInit {
  kDefault,   // 1 / (3 fan-in), as in PyTorch's layers.
  kHeFanIn,   // 2 / fan-in, which carries a signal through ReLUs without batch norm.
  kHeFanOut,  // 2 / fan-out, as in torchvision.
};

struct ConvOptions {
  int64_t filters;
  WindowAttrs window;  // Its `kernel` is required.
  int groups = 1;
  bool bias = false;
  WeightInit init = WeightInit::kDefault;
};

// The first error sticks, and later calls do nothing but return their input. Tensors are named as
// in PyTorch: "<layer>.weight", "<layer>.running_mean" and so on.
class ModelBuilder {
 public:
  // Without an input, until one is added.
  ModelBuilder() = default;
  explicit ModelBuilder(const Shape& sample);
  // Continues a model, which loses its outputs.
  explicit ModelBuilder(NewModel base);

  const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& status) { status_.Update(status); }
  // Lets the builder go on after an error.
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }
  const ModelGraph& graph() const { return model_.graph; }
  ValueId input() const { return 0; }
  ValueId AddInput(const std::string& name, const Shape& sample) {
    return model_.graph.AddInput(name, sample);
  }
  int64_t Channels(ValueId x) const { return graph().type(x).columns(); }
  Shape SampleOf(ValueId x) const { return SampleShape(graph().shape(x)); }

  // Begins the layer that the next ops belong to.
  ModelBuilder& Layer(const std::string& name);
  ValueId Op(const std::string& op, Values inputs, Attributes attributes = {});
  // The same on one activation, with a new tensor for each fixed input that the op has. `part` goes
  // between the layer's name and the tensors'.
  ValueId OpWithTensors(const std::string& op, ValueId x, Attributes attributes = {},
                        const std::string& part = "");
  ValueId Conv(ValueId x, const ConvOptions& options);
  // The window is that of the op conv_transpose; there are no groups.
  ValueId ConvTranspose(ValueId x, const ConvOptions& options);
  ValueId Dense(ValueId x, int64_t units, bool bias, WeightInit init = WeightInit::kDefault);
  ValueId BatchNorm(ValueId x, const std::string& part = "", double epsilon = 1e-5,
                    double momentum = 0.1);
  ValueId Relu(ValueId x) { return Op("clamp", {x}, ClampAttrs{.low = 0}); }
  ValueId Relu6(ValueId x) { return Op("clamp", {x}, ClampAttrs{0, 6}); }
  // x * factor + shift, by constants: one for all channels, or one for each.
  ValueId Scaled(ValueId x, std::vector<float> factor, std::vector<float> shift);
  // The same by parameters.
  ValueId LearnedScale(ValueId x) { return OpWithTensors("affine", x); }
  ValueId HardSigmoid(ValueId x, float slope = 1.0F / 6, float middle = 0.5F);
  ValueId Silu(ValueId x) { return Op("mul", {x, Op("sigmoid", {x})}); }
  ValueId Power(ValueId x, float exponent) {
    return Op("pow", {x}, FunctionAttrs{.exponent = exponent});
  }
  ValueId Prelu(ValueId x, const std::string& part = "") {
    return OpWithTensors("prelu", x, {}, part);
  }
  ValueId Bias(ValueId x, Initializer first);
  ValueId Dropout(ValueId x, double rate);
  // Adds nothing if `x` has that shape, or has just been reshaped from it.
  ValueId Reshape(ValueId x, Shape sample);
  // The rows of `table` that the model's input `x` names, which so becomes one of indices.
  ValueId Embedding(ValueId x, ValueId table);
  // An activation that is the same for every sample, with the values of a fixed tensor.
  ValueId Repeated(ValueId values, const Shape& sample);
  // It has the whole name that is given. After an error it is kNone.
  ValueId Parameter(const std::string& name, const Shape& shape, Initializer first,
                    Layout layout = Layout::kPlain);
  ValueId Constant(octavo::Tensor values) { return model_.graph.Constant(std::move(values)); }
  void NameOutput(ValueId id, const std::string& name) { model_.graph.SetName(id, name); }

  // An op of a plug-in, with its parameters.
  ValueId Custom(const OctavoOp& op, Values inputs, Attributes settings);

  absl::StatusOr<NewModel> Finish(const Values& outputs) &&;

 private:
  ValueId Tensor(Role role, const std::string& name, const TensorType& type, Initializer first,
                 Layout layout = Layout::kPlain);
  ValueId NamedTensor(Role role, const std::string& name, const TensorType& type, Initializer first,
                      Layout layout);
  ValueId Weighted(const std::string& op, ValueId x, const Shape& filters, Attributes attributes,
                   bool bias, WeightInit init);

  NewModel model_;
  absl::Status status_;
  int dropouts_ = 0;
};

// A square window with `pad` pixels around the image.
WindowAttrs SquareWindow(int kernel, int stride, int pad);

}  // namespace octavo
