#include "kernels/cpu/region_crops.h"

#include "kernels/cpu/launcher.h"
#include "kernels/portable/regions.h"

namespace octavo {
namespace {

class RegionCrops final : public Kernel {
 public:
  explicit RegionCrops(KernelSpec spec) : spec_(std::move(spec)) {}

  void Launch(Queue& /*queue*/, Operands operands) const override {
    const Call call = {spec_, operands};
    auto* out = call.Out<float>(0);
    std::fill_n(out, call.output(0).elements(), 0);
    if (spec_.name == "crop_regions_gradient") {
      const portable::CroppedLevel level(call, call.output(0), call.attrs<LevelAttrs>().level);
      return AddTaps</*kBackward=*/true>(level, call.input(1).rows(), call.In<float>(1), out);
    }
    for (int i = 1; i < std::ssize(spec_.inputs); ++i) {
      const portable::CroppedLevel level(call, call.input(i), i - 1);
      AddTaps</*kBackward=*/false>(level, call.output(0).rows(), call.In<float>(i), out);
    }
  }

 private:
  // From the level to the bins, or the other way.
  template <bool kBackward>
  static void AddTaps(const portable::CroppedLevel& level, int64_t bins, const float* from,
                      float* to) {
    CpuLauncher(ThisCpu(), nullptr).Map(1, 1, [=](int64_t, int64_t) {
      for (int64_t bin = 0, n = level.channels; bin < bins; ++bin) {
        level.ForEachTap(bin, [&](int64_t pixel, float share) {
          const float* source = from + (kBackward ? bin : pixel) * n;
          float* sums = to + (kBackward ? pixel : bin) * n;
          OCTAVO_INDEPENDENT
          for (int64_t c = 0; c < n; ++c) sums[c] += share * source[c];
        });
      }
    });
  }

  KernelSpec spec_;
};

}  // namespace

std::unique_ptr<Kernel> NewRegionCrops(const KernelSpec& spec) {
  return spec.name.starts_with("crop_regions") ? std::make_unique<RegionCrops>(spec) : nullptr;
}

}  // namespace octavo
