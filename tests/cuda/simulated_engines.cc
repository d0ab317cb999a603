// Stand-ins for the engines of cuDNN and cuBLASLt.
#include "cuda/simulator.h"
#include "kernels/cuda/engine.h"

namespace octavo {
namespace {

std::vector<double> Widened(const void* data, DType dtype, int64_t count) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = dtype == DType::kInt8       ? Widen(static_cast<const int8_t*>(data)[i])
                : dtype == DType::kBFloat16 ? Widen(static_cast<const BFloat16*>(data)[i])
                                            : static_cast<const float*>(data)[i];
  }
  return values;
}

// What a library's engine does. Each pass sums the same products into another of x, w and y.
void RunEngine(const EngineProblem& p, const void* a, const void* b, void* result, double error) {
  const ConvShape& s = p.shape;
  const bool of_weights = p.pass == ConvPass::kWeightGradient,
             of_input = p.pass == ConvPass::kInputGradient;
  const bool forward = !of_weights && !of_input;
  const auto operand = [&](bool is_result, const void* data, int64_t count) {
    return is_result ? std::vector<double>(count, error) : Widened(data, p.operands, count);
  };
  std::vector<double> x = operand(of_input, forward ? a : b, s.window.input_pixels() * s.inputs);
  std::vector<double> w = operand(of_weights, b, s.outputs * s.filter_size());
  std::vector<double> y = operand(forward, a, s.window.output_pixels() * s.outputs);
  const int64_t n = s.group_inputs();
  for (int64_t pixel = 0; pixel < s.window.output_pixels(); ++pixel) {
    s.window.ForEachUnder(s.window.OutputPixel(pixel), [&](int64_t under, int tap) {
      for (int o = 0; o < s.outputs; ++o) {
        double *xs = &x[under * s.inputs + s.FirstInput(o)],
               *ws = &w[o * s.filter_size() + tap * n];
        double& out = y[pixel * s.outputs + o];
        for (int64_t i = 0; forward && i < n; ++i) out += xs[i] * ws[i];
        for (int64_t i = 0; of_input && i < n; ++i) xs[i] += out * ws[i];
        for (int64_t i = 0; of_weights && i < n; ++i) ws[i] += out * xs[i];
      }
    });
  }
  const std::vector<double>& sums = forward ? y : of_input ? x : w;
  for (size_t i = 0; i < sums.size(); ++i) {
    if (p.result == DType::kInt32) static_cast<int32_t*>(result)[i] = static_cast<int32_t>(sums[i]);
    if (p.result == DType::kFloat32) static_cast<float*>(result)[i] = Widen(sums[i]);
    if (p.result == DType::kBFloat16)
      static_cast<BFloat16*>(result)[i] = Narrow<BFloat16>(Widen(sums[i]));
  }
}

}  // namespace

absl::StatusOr<std::vector<EngineOffer>> OfferedEngines(const EngineProblem& problem) {
  const char* library = problem.shape.window.taps() == 1 ? "cuBLASLt" : "cuDNN";
  std::vector<EngineOffer> offers = {{absl::StrCat(library, " engine 0"), [] {
                                        return absl::InternalError("this one does not build");
                                      }}};
  for (int i = 0; i < 2; ++i) {
    const double error = i < simulator::Setting("WRONG_PLANS") ? 1 : 0;
    const auto build = [=] {
      return Engine([=](CudaQueue& queue, const void* a, const void* b, void* result) {
        if (!queue.ok()) return;
        for (const void* operand : {a, b, static_cast<const void*>(result)}) {
          simulator::Require(simulator::IsDeviceMemory(operand),
                             "an engine works on device memory");
        }
        simulator::EnqueueKernel(queue.stream(), [=] { RunEngine(problem, a, b, result, error); });
      });
    };
    offers.push_back({absl::StrCat(library, " engine ", i + 1), build});
  }
  return offers;
}

std::string LoadEngineLibraries() { return ""; }

void AddEngineVersions(GpuVersions& versions) {
  versions.cudnn = versions.cudnn_built = 91900;
  versions.cudnn_runtime = simulator::Setting("CUDNN_CUDA", CUDART_VERSION);
  versions.cublas = 130100;
}

}  // namespace octavo
