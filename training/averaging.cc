#include "training/averaging.h"

#include "formats/checkpoint.h"
#include "quant/state.h"

namespace octavo {
namespace {

// Ranges follow their own rules.
bool IsAveraged(const std::string& name, const TensorType& type) {
  return type.dtype == DType::kFloat32 && !IsRunState(name) && !IsRangeName(name);
}

std::string AverageName(const std::string& tensor) { return std::string(kAveragePrefix) + tensor; }

}  // namespace

double AverageShare(double decay, int64_t steps) {
  return std::max(1 - decay, 9 / (10 + static_cast<double>(steps)));
}

void MoveAverages(StepGraph& step) {
  step.SetLayer("optimizer");
  const ValueId share = step.Named(Role::kSetting, kAverageShare, Floats(1));
  for (ValueId id = 0; id < share; ++id) {
    const std::string name = step.value(id).name;
    if (step.value(id).persistent() && IsAveraged(name, step.type(id)))
      step.EmitInto("move_average", {id, share},
                    {step.Named(Role::kState, AverageName(name), step.type(id))});
  }
}

absl::Status RestartAverages(State& state) {
  ASSIGN_OR_RETURN(TensorMap tensors, state.Save(std::not_fn(IsRunState)));
  TensorMap averages;
  for (auto& [name, tensor] : tensors) {
    if (IsAveraged(name, tensor.type())) averages[AverageName(name)] = std::move(tensor);
  }
  return state.Load(averages);
}

absl::Status SwapAverages(State& state) {
  ASSIGN_OR_RETURN(TensorMap averages, state.Save(IsAverage));
  if (averages.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(RestartAverages(state));
  TakeAverages(averages);
  return state.Load(averages);
}

absl::Status AdoptAverages(State& state) {
  RETURN_IF_ERROR(SwapAverages(state));
  state.EraseIf(IsAverage);
  return absl::OkStatus();
}

bool IsAverage(const std::string& tensor) { return tensor.starts_with(kAveragePrefix); }

}  // namespace octavo
