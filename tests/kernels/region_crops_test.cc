#include <gtest/gtest.h>

#include <numeric>

#include "base/boxes.h"
#include "base/random.h"
#include "kernels/cpu/cpu_backend.h"

namespace octavo {
namespace {

Tensor NoiseOfShape(const Shape& shape, uint64_t seed) {
  Tensor tensor({DType::kFloat32, shape});
  for (uint64_t i = 0; float& value : tensor.values<float>())
    value = Random(seed, RandomUse::kProbe).Uniform(i++) - 0.5F;
  return tensor;
}

Tensor RunOnCpu(CpuKernels kernels, KernelSpec spec, std::vector<Tensor> inputs) {
  Tensor output(spec.outputs[0]);
  std::vector<void*> operands;
  for (Tensor& input : inputs) {
    spec.inputs.push_back(input.type());
    operands.push_back(input.data());
  }
  operands.push_back(output.data());
  const auto cpu = NewCpuBackend(nullptr, kernels);
  (*cpu->NewKernel(spec))->Launch(*cpu->NewQueue(Backend::QueueKind::kMain), operands);
  return output;
}

double DotProduct(const Tensor& a, const Tensor& b) {
  const std::span<const float> x = a.values<float>();
  return std::inner_product(x.begin(), x.end(), b.values<float>().begin(), 0.0);
}

// Cropping is linear, so its gradient is right if it is the transpose.
TEST(RegionCropsTest, BothKernelsAgreeAndTheirGradientsAreTheTranspose) {
  const std::vector<DetectionRow> rows = {{3, 2, 5, 7},     {-9, -6, 30, 25}, {0, 0, 0, 0},
                                          {20, 15, 40, 30}, {1.5, 9, 2, 1},   {6, 4, 11, 10}};
  const Tensor regions({DType::kFloat32, {2, 3, DetectionRow::kFloats}}, rows.data());
  const std::vector<Tensor> levels = {NoiseOfShape({2, 12, 16, 5}, 1),
                                      NoiseOfShape({2, 6, 8, 5}, 2)};
  const Tensor dcrops = NoiseOfShape({6, 3, 3, 5}, 3);
  const Attributes attributes = CropAttrs{3, {2, 4}, {12}};
  const KernelSpec crop = {"crop_regions", {}, {dcrops.type()}, attributes};
  const Tensor crops = RunOnCpu(CpuKernels::kPortable, crop, {regions, levels[0], levels[1]});
  EXPECT_TRUE(crops == RunOnCpu(CpuKernels::kFast, crop, {regions, levels[0], levels[1]}));
  ASSERT_GT(std::abs(DotProduct(crops, dcrops)), 0.01);
  for (const CpuKernels kernels : {CpuKernels::kPortable, CpuKernels::kFast}) {
    double backward = 0;
    for (int i = 0; i < 2; ++i) {
      const KernelSpec gradient = {
          "crop_regions_gradient", {}, {levels[i].type()}, attributes.With(LevelAttrs{i})};
      backward += DotProduct(levels[i], RunOnCpu(kernels, gradient, {regions, dcrops}));
    }
    EXPECT_NEAR(backward, DotProduct(crops, dcrops), 1e-5);
  }
}

}  // namespace
}  // namespace octavo
