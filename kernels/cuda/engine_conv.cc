#include "kernels/cuda/engine_conv.h"

#include "kernels/cuda/device_kernels.h"

namespace octavo {
namespace {

// One of the EngineSteps, ready to run.
class Step {
 public:
  explicit Step(const EngineSteps::Step& spec)
      : spec_(spec.value_or(KernelSpec())), function_(spec ? FindDeviceKernel(spec_) : nullptr) {}

  bool needed() const { return function_ != nullptr; }
  int64_t input_bytes() const { return spec_.inputs[0].bytes(); }
  int64_t output_bytes() const { return spec_.outputs[0].bytes(); }
  void Run(CudaQueue& queue, std::initializer_list<void*> operands) const {
    function_(queue, {spec_, operands});
  }

 private:
  KernelSpec spec_;
  DeviceFunction function_;
};

class EngineConv final : public Kernel {
 public:
  EngineConv(ConvPass pass, const EngineSteps& steps, Engine engine, std::string name)
      : pass_(pass),
        engine_(std::move(engine)),
        name_(std::move(name)),
        weights_(steps.weights),
        shortfall_(steps.shortfall),
        first_(steps.first),
        second_(steps.second),
        last_(steps.last) {}

  absl::Status Allocate() {
    if (weights_.needed()) {
      ASSIGN_OR_RETURN(packed_weights_, AllocateOnGpu(weights_.output_bytes()));
    }
    if (shortfall_.needed()) {
      ASSIGN_OR_RETURN(shortfalls_, AllocateOnGpu(shortfall_.output_bytes()));
    }
    return absl::OkStatus();
  }

  std::string provider() const override { return name_; }

  void SetWeights(Queue& any_queue, Operands operands) override {
    auto& queue = static_cast<CudaQueue&>(any_queue);
    queue.StartLaunch();
    if (weights_.needed()) weights_.Run(queue, {operands[1], packed_weights_.get()});
    if (shortfall_.needed()) shortfall_.Run(queue, {operands[1], shortfalls_.get()});
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CudaQueue&>(any_queue);
    queue.StartLaunch();
    void* a = first_.needed() ? queue.Scratch<char>(first_.output_bytes()) : operands[0];
    void* b = weights_.needed()  ? packed_weights_.get()
              : second_.needed() ? queue.Scratch<char>(second_.output_bytes())
                                 : operands[1];
    void* result = last_.needed() ? queue.Scratch<char>(last_.input_bytes()) : operands.back();
    if (pass_ == ConvPass::kAccumulators) {
      first_.Run(queue, {operands[0], operands[2], a});
      engine_(queue, a, b, result);
      return last_.Run(queue, {result, shortfalls_.get(), operands.back()});
    }
    if (first_.needed()) first_.Run(queue, {operands[0], a});
    if (second_.needed()) second_.Run(queue, {operands[1], b});
    engine_(queue, a, b, result);
    if (last_.needed()) last_.Run(queue, {result, operands.back()});
  }

 private:
  ConvPass pass_;
  Engine engine_;
  std::string name_;
  Step weights_, shortfall_, first_, second_, last_;
  DeviceMemory packed_weights_, shortfalls_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> NewEngineConv(const KernelSpec& spec, Engine engine,
                                                      std::string name) {
  auto kernel = std::make_unique<EngineConv>(ProblemOf(spec).pass, StepsOf(spec), std::move(engine),
                                             std::move(name));
  RETURN_IF_ERROR(kernel->Allocate());
  return kernel;
}

}  // namespace octavo
