#include "kernels/gpu_cost.h"

#include "kernels/engine_steps.h"
#include "kernels/gpu_launches.h"
#include "kernels/portable/all_gpu.h"
#include "kernels/tuned_shapes.h"

namespace octavo {
namespace {

// Notes, for each launch that cuda/launcher.h may make, whether it would.
struct CountingLauncher {
  void Once(auto... /*work*/) { made.push_back(true); }
  void Map(int64_t rows, int64_t columns, auto... /*work*/) { made.push_back(rows * columns > 0); }
  void ReduceRows(int64_t rows, auto... /*work*/) { made.push_back(rows > 0); }
  void ReduceColumns(int64_t rows, int64_t columns, auto... /*work*/) {
    made.insert(made.end(), {true, ColumnSplit(rows, columns).parts > 1});
  }
  void ReduceWindows(auto... /*work*/) { made.push_back(true); }
  void ReduceWindowsOver(auto... /*work*/) { made.push_back(true); }
  void Accumulate(auto... /*work*/) { made.push_back(true); }

  std::vector<bool> made;
};

const KernelTable<CountingLauncher>& CountedKernels() {
  static const auto kTable = portable::AllGpuKernels<CountingLauncher>();
  return kTable;
}

int64_t PortableLaunches(const KernelSpec& spec) {
  char unused = 0;  // Only the work that is not run would touch an operand.
  std::vector<bool> shared;
  for (const KernelSpec& member : MembersOf(spec)) {
    const std::vector<void*> operands(member.inputs.size() + member.outputs.size(), &unused);
    CountingLauncher launcher;
    CountedKernels().Find(member)(launcher, {member, operands});
    shared.resize(launcher.made.size());
    for (size_t i = 0; i < shared.size(); ++i) shared[i] = shared[i] || launcher.made[i];
  }
  return std::count(shared.begin(), shared.end(), true);
}

int64_t OperandBytes(const KernelSpec& spec) {
  int64_t bytes = 0;
  for (const TensorType& input : spec.inputs) bytes += input.bytes();
  for (const TensorType& output : spec.outputs) bytes += output.bytes();
  return bytes;
}

GpuCost CostOfSteps(std::initializer_list<EngineSteps::Step> steps) {
  GpuCost cost;
  for (const EngineSteps::Step& step : steps) {
    if (step) cost.Add({PortableLaunches(*step), OperandBytes(*step)});
  }
  return cost;
}

}  // namespace

bool GpuHasKernel(const KernelSpec& spec) {
  return IsTuned(spec.name) || CountedKernels().Find(spec) != nullptr;
}

GpuCost LaunchCost(const KernelSpec& spec) {
  GpuCost cost = {1, OperandBytes(spec)};
  if (WantsEngine(spec)) {
    const EngineSteps steps = StepsOf(spec);
    cost.Add(CostOfSteps({steps.first, steps.second, steps.last}));
  } else if (!IsTuned(spec.name)) {
    cost.launches = PortableLaunches(WithoutEngine(spec));
  }
  return cost;
}

GpuCost SetWeightsCost(const KernelSpec& spec) {
  if (!WantsEngine(spec)) return {};
  const EngineSteps steps = StepsOf(spec);
  return CostOfSteps({steps.weights, steps.shortfall});
}

}  // namespace octavo
