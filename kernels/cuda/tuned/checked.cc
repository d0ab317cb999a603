#include "kernels/cuda/tuned/checked.h"

#include "kernels/cuda/tuned/definitions.h"
#include "kernels/cuda/tuned/trial_operands.h"
#include "kernels/cuda/tuned/tuned.h"
#include "kernels/signatures.h"

namespace octavo {
namespace {

struct TunedKernel {
  CheckedKernels::Function tuned, definition;
};

const TunedKernel& TunedKernelNamed(const std::string& name) {
  namespace defined = gpu::definitions;
  static const std::map<std::string, TunedKernel> kKernels = {
      {"tuned_conv_sums", {gpu::ConvSums, defined::ConvSums}},
      {"tuned_conv_requantize", {gpu::ConvRequantize, defined::ConvRequantize}},
      {"tuned_conv_input_gradient", {gpu::ConvInputGradient, defined::ConvInputGradient}},
      {"tuned_conv_weight_gradient", {gpu::ConvWeightGradient, defined::ConvWeightGradient}},
      {"tuned_depthwise_sums", {gpu::DepthwiseSums, defined::DepthwiseSums}},
      {"tuned_depthwise_requantize", {gpu::DepthwiseRequantize, defined::DepthwiseRequantize}},
      {"tuned_depthwise_input_gradient", {gpu::DepthwiseInputGradient, defined::ConvInputGradient}},
      {"tuned_depthwise_weight_gradient",
       {gpu::DepthwiseWeightGradient, defined::ConvWeightGradient}},
      {"tuned_requantize", {gpu::Requantize, defined::Requantize}},
      {"tuned_center_requantize", {gpu::CenterRequantize, defined::CenterRequantize}},
      {"tuned_add_requantize", {gpu::AddRequantize, defined::AddRequantize}},
      {"tuned_quantize_pixels", {gpu::QuantizePixels, defined::QuantizePixels}},
      {"tuned_pass_gradient", {gpu::PassGradient, defined::PassGradient}},
      {"tuned_unfold", {gpu::Unfold, defined::Unfold}},
      {"tuned_max_pool", {gpu::MaxPool, defined::MaxPool}},
      {"tuned_max_pool_gradient", {gpu::MaxPoolGradient, defined::MaxPoolGradient}}};
  return kKernels.at(name);
}

// The outputs start as zeros, as sums and spans do in a step.
absl::StatusOr<std::vector<Tensor>> Outputs(CheckedKernels::Function function, CudaQueue& queue,
                                            const KernelSpec& spec, std::vector<void*> operands) {
  std::vector<DeviceMemory> memory;
  for (const TensorType& type : spec.outputs) {
    ASSIGN_OR_RETURN(memory.emplace_back(), AllocateOnGpu(type.bytes()));
    operands.push_back(memory.back().get());
    queue.Zero(operands.back(), type.bytes());
  }
  function(queue, {spec, operands});
  std::vector<Tensor> outputs(spec.outputs.begin(), spec.outputs.end());
  for (size_t i = 0; i < outputs.size(); ++i)
    queue.Download(outputs[i].data(), memory[i].get(), spec.outputs[i].bytes());
  RETURN_IF_ERROR(queue.Finish());
  return outputs;
}

absl::Status Check(const TunedKernel& kernel, const KernelSpec& spec, CudaQueue& queue) {
  const std::vector<Tensor> inputs = TrialInputs(spec);
  std::vector<DeviceMemory> memory;
  std::vector<void*> operands;
  for (const Tensor& input : inputs) {
    ASSIGN_OR_RETURN(memory.emplace_back(), AllocateOnGpu(input.type().bytes()));
    operands.push_back(memory.back().get());
    queue.Upload(operands.back(), input.data(), input.type().bytes());
  }
  ASSIGN_OR_RETURN(const auto wanted, Outputs(kernel.definition, queue, spec, operands));
  ASSIGN_OR_RETURN(const auto given, Outputs(kernel.tuned, queue, spec, operands));
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (given[i].bytes() == wanted[i].bytes()) continue;
    return absl::DataLossError(absl::StrFormat("%s differs from its definition in its output '%s'",
                                               ToString(spec),
                                               FindKernelDef(spec)->outputs[i].name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CheckedKernels::Function> CheckedKernels::Find(const KernelSpec& spec) {
  const TunedKernel& kernel = TunedKernelNamed(spec.name);
  // Layers of one shape differ only in the counter of their faults.
  KernelSpec trial = spec;
  if (spec.attributes.Has("index")) trial.attributes.Set("index", {0});
  const std::string key = ToString(trial);
  if (passed_.contains(key)) return kernel.tuned;
  RETURN_IF_ERROR(Check(kernel, trial, queue_));
  passed_.insert(key);
  return kernel.tuned;
}

}  // namespace octavo
