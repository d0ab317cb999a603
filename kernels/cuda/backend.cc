#include "kernels/cuda/backend.h"

#include <nvtx3/nvToolsExt.h>

#include "base/log.h"
#include "kernels/conv_check.h"
#include "kernels/cuda/device_kernels.h"
#include "kernels/cuda/engine_conv.h"

namespace octavo {
namespace {

class DeviceKernel final : public Kernel {
 public:
  DeviceKernel(KernelSpec spec, DeviceFunction function)
      : spec_(std::move(spec)), function_(std::move(function)) {}

  std::string maker() const override { return ConvPassOf(spec_) ? kPortableMaker : ""; }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CudaQueue&>(any_queue);
    if (!std::exchange(checked_, true)) queue.Note(CheckOnDevice(operands));
    nvtxRangePushA(spec_.name.c_str());
    queue.StartLaunch();
    function_(queue, {spec_, operands});
    nvtxRangePop();
  }

 private:
  // A host pointer would end as an "illegal address" far from its cause.
  absl::Status CheckOnDevice(Operands operands) const {
    for (const void* operand : operands) {
      cudaPointerAttributes attributes = {};
      RETURN_IF_ERROR(
          CudaStatus(cudaPointerGetAttributes(&attributes, operand), "checking an operand"));
      if (attributes.type == cudaMemoryTypeDevice) continue;
      return absl::InternalError(
          "The GPU kernel " + spec_.name +
          " was given host memory. This is a bug in octavo; please report it.");
    }
    return absl::OkStatus();
  }

  KernelSpec spec_;
  DeviceFunction function_;
  mutable bool checked_ = false;
};

class CudaBackend final : public Backend {
 public:
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override { return AllocateOnGpu(bytes); }

  std::unique_ptr<Queue> NewQueue(QueueKind /*kind*/) override {
    return std::make_unique<CudaQueue>();
  }

  absl::StatusOr<std::unique_ptr<Kernel>> NewKernel(const KernelSpec& spec) override {
    KernelSpec own = spec;
    if (ConvPassOf(spec) && ConvShapeOf(*ConvPassOf(spec), spec).depthwise()) {
      own.name = "depthwise_" + spec.name;
    } else if (ConvPassOf(spec)) {
      const std::string problem = DescribeConv(spec);
      if (!engines_.contains(problem)) {
        ASSIGN_OR_RETURN(engines_[problem], ChooseEngine(spec, problem));
      }
      const Choice& choice = engines_[problem];
      if (choice.engine) return NewEngineConv(spec, choice.engine, choice.name);
    }
    DeviceFunction function = FindDeviceKernel(own);
    if (function == nullptr)
      return absl::UnimplementedError("The GPU has no kernel '" + spec.name + "'.");
    return std::make_unique<DeviceKernel>(std::move(own), std::move(function));
  }

 private:
  struct Choice {
    Engine engine;
    std::string name;
  };

  // The first that builds and agrees with the definition, or else none.
  absl::StatusOr<Choice> ChooseEngine(const KernelSpec& spec, const std::string& problem) {
    constexpr int kMostChecks = 4;
    ASSIGN_OR_RETURN(const std::vector<EngineOffer> offers, OfferedEngines(ProblemOf(spec)));
    std::string last_word = "none is offered";
    int checks = 0;
    for (auto offer = offers.begin(); offer != offers.end() && checks < kMostChecks; ++offer) {
      absl::StatusOr<Engine> engine = offer->build();
      absl::Status verdict = engine.status();
      if (engine.ok()) {
        ++checks;
        ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel,
                         NewEngineConv(spec, *engine, offer->name));
        verdict = CheckConv(*this, spec, *kernel);
        if (verdict.ok()) return Choice{*engine, offer->name};
        if (absl::IsAborted(verdict)) return verdict;  // Out of memory.
        Warn("A library's plan for %s failed its check and is not used: %s.", problem,
             verdict.message());
      }
      last_word = std::string(verdict.message());
    }
    Warn("No library plan for %s (%s). The portable kernel is exact, but much slower.", problem,
         last_word);
    return Choice();
  }

  std::map<std::string, Choice> engines_;  // By DescribeConv.
};

}  // namespace

std::unique_ptr<Backend> NewCudaBackend() { return std::make_unique<CudaBackend>(); }

}  // namespace octavo
