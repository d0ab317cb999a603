// RoIAlign (He and others, 2017): a square of bins for each region, from the level of a feature
// pyramid that suits its size. A bin is the mean of bilinear samples at most a pixel apart.
#pragma once

#include "base/boxes.h"
#include "kernels/portable/launch.h"

namespace octavo::portable {

// Where the bins of a region lie along one axis of its level.
struct BinAxis {
  // A sample takes these shares of two neighbouring pixels.
  struct Taps {
    int first, second;
    float of_first, of_second;
  };

  OCTAVO_PORTABLE BinAxis(float corner, float length, float stride, int bins, int extent)
      : begin(corner / stride - 0.5F),
        bin(((corner + length) / stride - 0.5F - begin) / Widen(bins)),
        samples(static_cast<int>(Clamp(ceilf(bin), 0.0F, 64.0F))),
        pixels(extent) {}

  // A sample that is over a pixel outside the level counts as zero.
  OCTAVO_PORTABLE Taps At(int index, int sample) const {
    const float place = begin + Widen(index) * bin + (Widen(sample) + 0.5F) * bin / Widen(samples),
                inside = Clamp(place, 0.0F, Widen(pixels - 1)),
                share = place >= -1 && place <= Widen(pixels) ? 1 / Widen(samples) : 0;
    const int first = static_cast<int>(inside);
    const float past = inside - Widen(first);
    return {first, Min(first + 1, pixels - 1), (1 - past) * share, past * share};
  }
  OCTAVO_PORTABLE float ShareOf(int index, int pixel) const {
    float share = 0;
    for (int sample = 0; sample < samples; ++sample) {
      const Taps taps = At(index, sample);
      share +=
          (taps.first == pixel ? taps.of_first : 0) + (taps.second == pixel ? taps.of_second : 0);
    }
    return share;
  }
  OCTAVO_PORTABLE bool MayReach(int bins, int pixel) const {
    return Widen(pixel) > begin - 2 && Widen(pixel) < begin + bin * Widen(bins) + 3;
  }

  float begin, bin;
  int samples, pixels;
};

// One level of the pyramid, and the regions of each of its images.
struct CroppedLevel {
  CroppedLevel() = default;
  CroppedLevel(const Call& call, const TensorType& images, int index)
      : regions(call.In<DetectionRow>(0)),
        count(call.input(0).shape[1]),
        channels(images.columns()),
        height(static_cast<int>(images.shape[1])),
        width(static_cast<int>(images.shape[2])),
        size(call.attrs<CropAttrs>().size),
        stride(Widen(call.attrs<CropAttrs>().strides[index])),
        least_area(call.attrs<CropAttrs>().LeastArea(index)),
        area_of_next(call.attrs<CropAttrs>().LeastArea(index + 1)) {}

  OCTAVO_PORTABLE bool Has(int64_t region) const {
    const float area = regions[region].width * regions[region].height;
    return area >= least_area && area < area_of_next;
  }
  OCTAVO_PORTABLE BinAxis Down(int64_t region) const {
    return {regions[region].top, regions[region].height, stride, size, height};
  }
  OCTAVO_PORTABLE BinAxis Across(int64_t region) const {
    return {regions[region].left, regions[region].width, stride, size, width};
  }
  // Calls visit(pixel of the level, its share) for each that a bin of all the crops is made of.
  template <class Visit>
  OCTAVO_PORTABLE void ForEachTap(int64_t bin, Visit visit) const {
    const int64_t region = bin / size / size, top = region / count * height;
    if (!Has(region)) return;
    const BinAxis down = Down(region), across = Across(region);
    for (int i = 0; i < down.samples; ++i) {
      const BinAxis::Taps y = down.At(static_cast<int>(bin / size % size), i);
      for (int j = 0; j < across.samples; ++j) {
        const BinAxis::Taps x = across.At(static_cast<int>(bin % size), j);
        visit((top + y.first) * width + x.first, y.of_first * x.of_first);
        visit((top + y.first) * width + x.second, y.of_first * x.of_second);
        visit((top + y.second) * width + x.first, y.of_second * x.of_first);
        visit((top + y.second) * width + x.second, y.of_second * x.of_second);
      }
    }
  }

  const DetectionRow* regions = nullptr;
  int64_t count = 0, channels = 0;
  int height = 0, width = 0, size = 1;
  float stride = 1, least_area = 0, area_of_next = 0;
};

struct CroppedPyramid {
  CroppedLevel levels[CropAttrs::kMostLevels];
  const float* images[CropAttrs::kMostLevels];
};

// regions[N, R, 6], the levels -> crops[N * R, size, size, C]
template <class L>
void CropRegions(L& launch, const Call& call) {
  CroppedPyramid pyramid = {};
  const int count = static_cast<int>(call.spec.inputs.size()) - 1;
  for (int i = 0; i < count; ++i) {
    pyramid.levels[i] = {call, call.input(i + 1), i};
    pyramid.images[i] = call.In<float>(i + 1);
  }
  float* crops = call.Out<float>(0);
  const int64_t n = call.output(0).columns();
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t bin, int64_t c) {
    float sum = 0;
    for (int i = 0; i < count; ++i) {
      pyramid.levels[i].ForEachTap(bin, [&](int64_t pixel, float share) {
        sum += share * pyramid.images[i][pixel * n + c];
      });
    }
    crops[bin * n + c] = sum;
  });
}

// regions, dcrops -> the gradient of one level. Each pixel gathers its own, in a fixed order.
template <class L>
void CropRegionsGradient(L& launch, const Call& call) {
  const CroppedLevel level(call, call.output(0), call.attrs<LevelAttrs>().level);
  const float* dcrops = call.In<float>(1);
  float* dx = call.Out<float>(0);
  const int64_t n = level.channels;
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c) {
    const int x = static_cast<int>(pixel % level.width), size = level.size,
              y = static_cast<int>(pixel / level.width % level.height);
    const int64_t first = pixel / level.width / level.height * level.count;
    float sum = 0;
    for (int64_t region = first; region < first + level.count; ++region) {
      if (!level.Has(region)) continue;
      const BinAxis down = level.Down(region), across = level.Across(region);
      for (int i = 0; i < size && down.MayReach(size, y) && across.MayReach(size, x); ++i) {
        const float of_row = down.ShareOf(i, y);
        for (int j = 0; j < size && of_row != 0; ++j)
          sum += of_row * across.ShareOf(j, x) * dcrops[((region * size + i) * size + j) * n + c];
      }
    }
    dx[pixel * n + c] = sum;
  });
}

template <class L>
void AddRegionKernels(KernelTable<L>& table) {
  table.template Add<float>("crop_regions", CropRegions<L>);
  table.template Add<float>("crop_regions_gradient", CropRegionsGradient<L>);
}

inline Signatures RegionSignatures() {
  return {{"crop_regions", "F32 regions, F32 levels...", "F32 crops", AttributeNames<CropAttrs>()},
          {"crop_regions_gradient", "F32 regions, F32 dcrops", "F32 dlevel",
           AttributeNames<CropAttrs, LevelAttrs>()}};
}

}  // namespace octavo::portable
