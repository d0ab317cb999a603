#include "kernels/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

std::map<std::string, const OctavoOp*>& LoadedOps() {
  static auto* ops = new std::map<std::string, const OctavoOp*>;
  return *ops;
}

OctavoShape ForPlugin(const Shape& shape) {
  OctavoShape converted = {static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, converted.sizes);
  return converted;
}

std::vector<double> SettingsOf(const OctavoOp& op, const Attributes& given) {
  std::vector<double> values(op.setting_count);
  for (int i = 0; i < op.setting_count; ++i) {
    const auto entry = given.entries().find(op.settings[i].name);
    const bool is_given = entry != given.entries().end() && !entry->second.empty();
    values[i] = is_given ? entry->second[0] : op.settings[i].value;
  }
  return values;
}

bool IsPossible(const OctavoShape& shape, int most_axes) {
  return shape.rank >= 0 && shape.rank <= most_axes && IsSane(ShapeOf(shape)) &&
         Elements(ShapeOf(shape)) > 0;
}

// What a function of a plug-in says is wrong, or has thrown. Empty if nothing.
std::string Guarded(absl::FunctionRef<const char*()> function) {
  try {
    const char* failure = function();
    return failure == nullptr ? "" : *failure == 0 ? "no reason is given" : failure;
  } catch (const std::exception& error) {
    return absl::StrCat("it threw '", error.what(), "'");
  } catch (...) {
    return "it threw an exception";
  }
}

class CustomKernel final : public Kernel {
 public:
  CustomKernel(const OctavoOp& op, KernelSpec spec)
      : op_(op), spec_(std::move(spec)), settings_(SettingsOf(op, spec_.attributes)) {}

  void Launch(Queue& queue, Operands operands) const override {
    const Call call = {spec_, operands};
    std::vector<OctavoTensor> tensors(spec_.inputs.size());
    for (size_t i = 0; i < tensors.size(); ++i)
      tensors[i] = {ForPlugin(call.input(i).shape), call.In<float>(i)};
    const bool forward = spec_.name.starts_with(kCustomPrefix);
    const OctavoCall theirs = {tensors.data(), settings_.data(),
                               forward ? ForPlugin(call.output(0).shape) : tensors.back().shape};
    const std::string failure =
        Guarded([&] { return forward ? Forward(call, theirs) : Gradient(call, theirs); });
    if (!failure.empty())
      queue.Note(NotRetryable("The op %s of a plug-in failed: %s.", op_.name, failure));
  }

 private:
  // Starting from NaN shows an output that is left unwritten.
  const char* Forward(const Call& call, const OctavoCall& theirs) const {
    const auto finite = [](const float* x, const TensorType& type) {
      return std::all_of(x, x + type.elements(), [](float value) { return std::isfinite(value); });
    };
    std::fill_n(call.Out<float>(0), call.output(0).elements(), NAN);
    if (const char* failure = op_.forward(&theirs, call.Out<float>(0))) return failure;
    if (finite(call.Out<float>(0), call.output(0))) return nullptr;
    for (size_t i = 0; i < spec_.inputs.size(); ++i) {
      if (!finite(call.In<float>(i), call.input(i))) return nullptr;  // The fault lies earlier.
    }
    return "from finite values, it left part of its output unwritten or not finite";
  }

  const char* Gradient(const Call& call, const OctavoCall& theirs) const {
    std::vector<float*> gradients(spec_.outputs.size());
    for (size_t i = 0; i < gradients.size(); ++i)
      std::fill_n(gradients[i] = call.Out<float>(i), call.output(i).elements(), 0);
    const size_t inputs = spec_.inputs.size();
    return op_.gradient(&theirs, call.In<float>(inputs - 2), call.In<float>(inputs - 1),
                        gradients.data());
  }

  const OctavoOp& op_;
  KernelSpec spec_;
  std::vector<double> settings_;
};

}  // namespace

absl::Status LoadPlugin(const Path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    return BadInput("%s. Check the path, and that the library was built for this machine.",
                    dlerror());
  auto* entry = reinterpret_cast<decltype(&octavo_plugin)>(dlsym(library, "octavo_plugin"));
  const OctavoPlugin* plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr)
    return BadInput("%s is no plug-in: it does not define octavo_plugin(). See octavo/plugin.h.",
                    path.string());
  if (plugin->abi != OCTAVO_PLUGIN_ABI) {
    return BadInput(
        "%s is for plug-in ABI %d, and this octavo has ABI %d. Build it with this octavo's "
        "plugin.h.",
        path.string(), plugin->abi, OCTAVO_PLUGIN_ABI);
  }
  if (plugin->op_size < static_cast<int32_t>(sizeof(OctavoOp)))
    return BadInput("%s gives too small an op_size. Set it to sizeof(OctavoOp).", path.string());
  for (int i = 0; i < plugin->op_count; ++i) {
    const auto& op = *reinterpret_cast<const OctavoOp*>(reinterpret_cast<const char*>(plugin->ops) +
                                                        int64_t{i} * plugin->op_size);
    if (op.name == nullptr || op.shape == nullptr || op.forward == nullptr ||
        op.gradient == nullptr || op.input_count < 1 || op.setting_count < 0) {
      return BadInput(
          "%s: op %d lacks its name, its inputs or one of its three functions. Fill them in.",
          path.string(), i);
    }
    if (LoadedOps().emplace(op.name, &op).first->second != &op) {
      return BadInput("%s defines the op '%s', which is defined already. Rename one of them.",
                      path.string(), op.name);
    }
  }
  return absl::OkStatus();
}

const std::map<std::string, const OctavoOp*>& CustomOps() { return LoadedOps(); }

const OctavoOp* FindCustomOp(const std::string& name) {
  const size_t colon = name.find(':');
  const auto op =
      colon == std::string::npos ? CustomOps().end() : CustomOps().find(name.substr(colon + 1));
  return op == CustomOps().end() ? nullptr : op->second;
}

absl::StatusOr<OctavoLayout> LayoutOf(const OctavoOp& op, const std::vector<Shape>& inputs,
                                      const Attributes& settings) {
  std::vector<OctavoShape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), ForPlugin);
  OctavoLayout layout = {};
  const std::string refusal =
      Guarded([&] { return op.shape(shapes.data(), SettingsOf(op, settings).data(), &layout); });
  if (!refusal.empty()) {
    return BadInput("the op %s says: %s.", op.name, refusal);
  }
  const OctavoShape& y = layout.output;
  if (!IsPossible(y, OCTAVO_MAX_RANK) || (y.rank != 2 && y.rank != 4) ||
      y.sizes[0] != inputs[0][0]) {
    return BadInput(
        "the op %s must give two or four axes, with the samples first. Fix its shape rule.",
        op.name);
  }
  const auto valid = [](const OctavoParameter& p) {
    return p.name != nullptr && IsPossible(p.shape, 3);
  };
  if (layout.parameter_count < 0 || layout.parameter_count > OCTAVO_MAX_PARAMETERS ||
      !std::all_of(layout.parameters, layout.parameters + layout.parameter_count, valid)) {
    return BadInput(
        "the op %s may have %d parameters, each with a name and at most three axes. Fix its shape "
        "rule.",
        op.name, OCTAVO_MAX_PARAMETERS);
  }
  return layout;
}

Shape ShapeOf(const OctavoShape& shape) { return {shape.sizes, shape.sizes + shape.rank}; }

std::unique_ptr<Kernel> NewCustomKernel(const KernelSpec& spec) {
  const OctavoOp* op = FindCustomOp(spec.name);
  return op == nullptr ? nullptr : std::make_unique<CustomKernel>(*op, spec);
}

}  // namespace octavo
