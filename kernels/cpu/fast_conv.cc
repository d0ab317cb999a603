#include "kernels/cpu/fast_conv.h"

#include <algorithm>

#include "base/log.h"
#include "kernels/conv_check.h"
#include "kernels/cpu/avx2_conv.h"
#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/onednn_conv.h"

namespace octavo {
namespace {

// A bf16 convolution for CPUs without bf16: a float32 one between conversions.
class WidenedConv final : public Kernel {
 public:
  WidenedConv(ConvPass pass, KernelSpec spec, std::unique_ptr<Kernel> wide)
      : has_weights_(pass != ConvPass::kWeightGradient),
        spec_(std::move(spec)),
        wide_(std::move(wide)) {}

  void SetWeights(Queue& queue, Operands operands) override {
    if (!has_weights_) return;
    const auto* w = static_cast<const float*>(operands[1]);
    rounded_.resize(spec_.inputs[1].elements());
    std::transform(w, w + rounded_.size(), rounded_.begin(),
                   [](float x) { return Widen(Narrow<BFloat16>(x)); });
    void* const wide[] = {nullptr, rounded_.data(), nullptr};
    wide_->SetWeights(queue, wide);
  }

  void Launch(Queue& queue, Operands operands) const override {
    thread_local std::vector<float> copies[2];
    const auto widen = [&](int i) {
      const auto* x = static_cast<const BFloat16*>(operands[i]);
      copies[i].resize(spec_.inputs[i].elements());
      std::transform(x, x + copies[i].size(), copies[i].begin(),
                     [](BFloat16 v) { return Widen(v); });
      return copies[i].data();
    };
    if (!has_weights_) {
      void* const wide[] = {widen(0), widen(1), operands[2]};
      return wide_->Launch(queue, wide);
    }
    std::vector<float>& result = copies[1];
    result.resize(spec_.outputs[0].elements());
    void* const wide[] = {widen(0), nullptr, result.data()};
    wide_->Launch(queue, wide);
    std::transform(result.begin(), result.end(), static_cast<BFloat16*>(operands[2]),
                   [](float x) { return Narrow<BFloat16>(x); });
  }

 private:
  bool has_weights_;
  KernelSpec spec_;
  std::unique_ptr<Kernel> wide_;
  std::vector<float> rounded_;
};

constexpr int kCandidates = 3;

// With AMX, which these do not use, oneDNN has the faster instructions.
std::unique_ptr<Kernel> Avx512Candidate(ConvPass pass, const KernelSpec& spec) {
  if (!ThisCpu().bf16 || spec.inputs[0].dtype == DType::kFloat32) return nullptr;
  const ConvShape shape = ConvShapeOf(pass, spec);
  if (shape.depthwise() && pass != ConvPass::kAccumulators) return NewAvx512Depthwise(pass, shape);
  if (shape.groups > 1 || ThisCpu().amx) return nullptr;
  return pass == ConvPass::kWeightGradient ? NewAvx512WeightGradient(shape)
                                           : NewAvx512Products(pass, spec);
}

// The kernels worth trying, best first. Any may be null.
std::unique_ptr<Kernel> Candidate(int choice, ConvPass pass, KernelSpec spec) {
  if (choice == 0) return Avx512Candidate(pass, spec);
  const CpuFeatures& cpu = ThisCpu();
  if (pass == ConvPass::kAccumulators) {
    if (choice == 1)
      return cpu.vnni || ConvShapeOf(pass, spec).depthwise() ? NewOneDnnConv(pass, spec) : nullptr;
    return cpu.avx2 ? NewAvx2Sums(spec) : nullptr;
  }
  if (spec.inputs[0].dtype == DType::kBFloat16) {
    if (choice == 1) return cpu.bf16 ? NewOneDnnConv(pass, spec) : nullptr;
    KernelSpec wide = spec;
    wide.inputs[0].dtype = wide.inputs[1].dtype = wide.outputs[0].dtype = DType::kFloat32;
    std::unique_ptr<Kernel> kernel = NewOneDnnConv(pass, wide);
    if (kernel == nullptr) return nullptr;
    return std::make_unique<WidenedConv>(pass, std::move(spec), std::move(kernel));
  }
  if (choice == 2) return NewOneDnnConv(pass, spec);
  const bool ours = pass == ConvPass::kWeightGradient && cpu.avx2 && !cpu.avx512;
  return ours ? NewAvx2WeightGradient(spec) : nullptr;
}

}  // namespace

std::unique_ptr<Kernel> FastConvolutions::NewKernel(Backend& backend, const KernelSpec& spec) {
  const std::optional<ConvPass> pass = ConvPassOf(spec);
  if (!pass) return nullptr;
  const std::string problem = DescribeConv(spec);
  if (const auto known = choices_.find(problem); known != choices_.end()) {
    return known->second < kCandidates ? Candidate(known->second, *pass, spec) : nullptr;
  }
  for (int& choice = choices_[problem]; choice < kCandidates; ++choice) {
    std::unique_ptr<Kernel> kernel = Candidate(choice, *pass, spec);
    if (kernel == nullptr) continue;
    const absl::Status verdict = CheckConv(backend, spec, *kernel);
    if (verdict.ok()) return kernel;
    Warn("A fast kernel for %s failed its check and is not used: %s.", problem, verdict.message());
  }
  Warn("No fast kernel for %s on this CPU (%s). The portable one is exact, but much slower.",
       problem, ThisCpu().Name());
  return nullptr;
}

}  // namespace octavo
