// The portable kernels, compiled for the GPU.
#include "kernels/cuda/device_kernels.h"
#include "kernels/cuda/launcher.h"
#include "kernels/portable/all_gpu.h"

namespace octavo {
namespace {

using PortableFunction = KernelTable<gpu::BlockLauncher>::Function;

// The table holds addresses, so every launch must have the operands of the first.
class SharedLaunches {
 public:
  explicit SharedLaunches(PortableFunction function) : function_(function) {}

  void operator()(CudaQueue& queue, const Call& call) {
    if (table_ == nullptr) Record(queue, call);
    OCTAVO_CHECK(std::ranges::equal(call.operands, recorded_operands_));
    table_->Launch(queue);
  }

 private:
  void Record(CudaQueue& queue, const Call& call) {
    table_ = std::make_shared<LaunchTable>();
    recorded_operands_.assign(call.operands.begin(), call.operands.end());
    gpu::BlockLauncher launcher(queue, table_.get());
    auto input = call.operands.begin(), output = input + std::ssize(call.spec.inputs);
    for (const KernelSpec& member : MembersOf(call.spec)) {
      std::vector<void*> operands;
      for (size_t i = 0; i < member.inputs.size(); ++i) operands.push_back(*input++);
      for (size_t i = 0; i < member.outputs.size(); ++i) operands.push_back(*output++);
      table_->StartCall();
      function_(launcher, {member, operands});
    }
  }

  PortableFunction function_;
  std::shared_ptr<LaunchTable> table_;
  std::vector<void*> recorded_operands_;
};

}  // namespace

DeviceFunction FindDeviceKernel(const KernelSpec& spec) {
  static const auto kTable = portable::AllGpuKernels<gpu::BlockLauncher>();
  const PortableFunction function = kTable.Find(spec);
  if (function == nullptr) return nullptr;
  if (spec.attributes.As<SharedLaunchAttrs>().members > 1) return SharedLaunches(function);
  return [function](CudaQueue& queue, const Call& call) {
    gpu::BlockLauncher launcher(queue);
    function(launcher, call);
  };
}

}  // namespace octavo
