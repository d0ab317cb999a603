#include "diagnostics/self_tests.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/stopwatch.h"
#include "kernels/conv_check.h"

namespace octavo {

absl::Status TestConvolutions(Backend& backend, bool as_matrix_product, DType floats,
                              const std::string& provider) {
  // So many inputs that an integer sum passes what float32 holds.
  const Shape x = as_matrix_product ? Shape{8, 4608} : Shape{2, 4, 4, 512};
  const Shape w = as_matrix_product ? Shape{32, 4608} : Shape{32, 3, 3, 512};
  const Shape y = as_matrix_product ? Shape{8, 32} : Shape{2, 4, 4, 32};
  const Attributes window =
      as_matrix_product ? Attributes() : WindowAttrs{.kernel = {3, 3}, .same = true};
  const KernelSpec specs[] = {
      {"conv_accumulators",
       {{DType::kUint8, x}, {DType::kInt8, w}, Floats(2)},
       {{DType::kInt32, y}},
       window},
      {"conv", {{floats, x}, {DType::kFloat32, w}}, {{floats, y}}, window},
      {"conv_input_gradient", {{floats, y}, {DType::kFloat32, w}}, {{floats, x}}, window},
      {"conv_weight_gradient", {{floats, y}, {floats, x}}, {{DType::kFloat32, w}}, window}};
  for (const KernelSpec& spec : specs) {
    ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, backend.NewKernel(spec));
    if (kernel->provider() != provider && !kernel->provider().starts_with(provider + " "))
      return absl::NotFoundError(kernel->provider() + " had to stand in for " + DescribeConv(spec));
    RETURN_IF_ERROR(At(spec.name, CheckConv(backend, spec, *kernel)));
  }
  return absl::OkStatus();
}

absl::Status TestTunedKernels(Backend& gpu) {
  const TensorType x = {DType::kUint8, {2, 8, 8, 64}}, dy = x.As(DType::kBFloat16);
  const TensorType w = {DType::kInt8, {64, 3, 3, 64}}, counts = {DType::kInt64, {64}};
  const TensorType mask = {DType::kUint8, {x.elements() / 8}};
  const Attributes window = WindowAttrs{.kernel = {3, 3}, .same = true};
  const KernelSpec specs[] = {
      {"tuned_conv_accumulators", {x, w, Floats(2)}, {x.As(DType::kInt32)}, window},
      {"tuned_conv_input_gradient", {dy, w.As(DType::kBFloat16), dy, mask, mask}, {dy, dy}, window},
      {"tuned_conv_weight_gradient",
       {dy, x, Floats(2)},
       {w.As(DType::kInt64), counts, counts},
       window.With(AccumulateAttrs{.index = 0})}};
  for (const KernelSpec& spec : specs) RETURN_IF_ERROR(gpu.NewKernel(spec).status());
  return absl::OkStatus();
}

absl::StatusOr<double> TimeSum(Backend& backend, Collective& collective, int ranks, int64_t bytes) {
  constexpr int kRounds = 4;
  std::vector<int64_t> values(bytes / 8), sums(values.size());
  std::iota(values.begin(), values.end(), int64_t{1} << 40);
  ASSIGN_OR_RETURN(const DeviceMemory memory, backend.Allocate(bytes));
  const std::unique_ptr<Queue> queue = backend.NewQueue(Backend::QueueKind::kMain);
  double fastest = HUGE_VAL;
  for (int round = 0; round < kRounds; ++round) {
    queue->Upload(memory.get(), values.data(), bytes);
    RETURN_IF_ERROR(queue->Finish());
    const Stopwatch stopwatch;
    collective.Follow(*queue);
    collective.StartSum(memory.get(), std::ssize(values), DType::kInt64);
    collective.Join(*queue);
    RETURN_IF_ERROR(collective.Wait());
    fastest = std::min(fastest, stopwatch.Seconds());
  }
  queue->Download(sums.data(), memory.get(), bytes);
  RETURN_IF_ERROR(queue->Finish());
  if (std::ranges::equal(values, sums,
                         [&](int64_t value, int64_t sum) { return sum == value * ranks; }))
    return fastest;
  return absl::DataLossError("the sum is wrong");
}

}  // namespace octavo
