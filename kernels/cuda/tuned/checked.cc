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
      {"tuned_batch_matmul", {gpu::BatchMatmul, defined::BatchMatmul}},
      {"tuned_batch_matmul_accumulators", {gpu::BatchMatmul, defined::BatchMatmul}},
      {"tuned_conv_accumulators", {gpu::ConvAccumulators, defined::ConvAccumulators}},
      {"tuned_conv_requantize", {gpu::ConvRequantize, defined::ConvRequantize}},
      {"tuned_conv_input_gradient", {gpu::ConvInputGradient, defined::ConvInputGradient}},
      {"tuned_conv_weight_gradient", {gpu::ConvWeightGradient, defined::ConvWeightGradient}},
      {"tuned_depthwise_accumulators",
       {gpu::DepthwiseAccumulators, defined::DepthwiseAccumulators}},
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

// One run of a tuned kernel and of its definition, on the same inputs.
class Trial {
 public:
  Trial(const KernelSpec& spec, CudaQueue& queue) : spec_(spec), queue_(queue) {}

  absl::Status Check(const TunedKernel& kernel) {
    ASSIGN_OR_RETURN(const std::vector<void*> inputs, Inputs());
    ASSIGN_OR_RETURN(const std::vector<char*> wanted, Outputs(kernel.definition, inputs));
    ASSIGN_OR_RETURN(const std::vector<char*> given, Outputs(kernel.tuned, inputs));
    for (size_t i = 0; i < wanted.size(); ++i) {
      int64_t differences = 0;
      ASSIGN_OR_RETURN(char* count, Zeros(sizeof differences));
      gpu::definitions::CountDifferences(queue_, wanted[i], given[i], spec_.outputs[i].bytes(),
                                         reinterpret_cast<int64_t*>(count));
      queue_.Download(&differences, count, sizeof differences);
      RETURN_IF_ERROR(queue_.Finish());
      if (differences == 0) continue;
      return absl::DataLossError(
          absl::StrFormat("%s differs from its definition in %d bytes of its output '%s'",
                          ToString(spec_), differences, FindKernelDef(spec_)->outputs[i].name));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<char*> Zeros(int64_t bytes) {
    ASSIGN_OR_RETURN(memory_.emplace_back(), AllocateOnGpu(bytes));
    queue_.Zero(memory_.back().get(), bytes);
    return memory_.back().get();
  }

  absl::StatusOr<std::vector<void*>> Inputs() {
    std::vector<void*> inputs;
    for (const Tensor& start : TrialInputs(spec_)) {
      const int64_t period = start.type().bytes(), bytes = spec_.inputs[inputs.size()].bytes();
      ASSIGN_OR_RETURN(char* input, Zeros(bytes));
      queue_.Upload(input, start.data(), period);
      if (period < bytes) gpu::definitions::RepeatBytes(queue_, input, period, bytes);
      inputs.push_back(input);
    }
    return inputs;
  }

  // They start as zeros, as sums and observed ranges do in a step.
  absl::StatusOr<std::vector<char*>> Outputs(CheckedKernels::Function function,
                                             std::vector<void*> operands) {
    std::vector<char*> outputs;
    for (const TensorType& type : spec_.outputs) {
      ASSIGN_OR_RETURN(outputs.emplace_back(), Zeros(type.bytes()));
      operands.push_back(outputs.back());
    }
    function(queue_, {spec_, operands});
    return outputs;
  }

  const KernelSpec& spec_;
  CudaQueue& queue_;
  std::vector<DeviceMemory> memory_;
};

}  // namespace

absl::StatusOr<CheckedKernels::Function> CheckedKernels::Find(const KernelSpec& spec) {
  const TunedKernel& kernel = TunedKernelNamed(spec.name);
  // Layers of one shape differ only in the counter of their faults. A trial is a step of one
  // micro-batch, so that its made-up gradients stay below the limit at which a sum is a fault.
  KernelSpec trial = spec;
  if (spec.attributes.As<AccumulateAttrs>().index >= 0)
    trial.attributes = spec.attributes.With(
        AccumulateAttrs{.index = 0, .scaled = spec.attributes.As<AccumulateAttrs>().scaled});
  const std::string key = ToString(trial);
  if (passed_.contains(key)) return kernel.tuned;
  const absl::Status checked = Trial(trial, queue_).Check(kernel);
  if (absl::IsInternal(checked)) {
    // Such an error spoils the CUDA context, so this process cannot fall back.
    return absl::InternalError(absl::StrFormat(
        "The tuned GPU kernel %s could not run. %s Please report it, and go on with --set "
        "placement.tuned_kernels=false.",
        key, checked.message()));
  }
  RETURN_IF_ERROR(checked);
  passed_.insert(key);
  return kernel.tuned;
}

}  // namespace octavo
