#include "kernels/cpu/region_matching.h"

#include <algorithm>

#include "base/random.h"
#include "base/runs.h"
#include "kernels/portable/losses/detection.h"

namespace octavo {
namespace {

class ObjectFinder {
 public:
  ObjectFinder(const BoxLabel& label, double least_iou) : least_iou_(least_iou) {
    for (const Annotation& object : label.annotations())
      objects_.emplace_back(object, label.frame, label.frame.sample);
  }

  const std::vector<SeenObject>& objects() const { return objects_; }

  // The place of the object that overlaps a region most, or kBackground, or kIgnored.
  int32_t ObjectOf(const Box& region) const {
    constexpr double kMostlyInside = 0.5;
    if (!(region.area() > 0)) return portable::kIgnored;
    int32_t found = portable::kBackground;
    double best = least_iou_;
    for (int32_t i = 0; i < std::ssize(objects_); ++i) {
      if (!objects_[i].counts) {
        if (found < 0 && ShareInside(region, objects_[i].box) > kMostlyInside)
          found = portable::kIgnored;
      } else if (const double iou = Iou(region, objects_[i].box); iou >= best) {
        best = iou;
        found = i;
      }
    }
    return found;
  }

 private:
  std::vector<SeenObject> objects_;
  double least_iou_;
};

// The true boxes are drawn from too, so that the heads learn before the proposals are good.
void SampleRegions(const BoxLabel& label, std::span<const DetectionRow> proposals,
                   const DetectionAttrs& settings, Random random, std::span<DetectionRow> sampled) {
  const ObjectFinder finder(label, settings.match_iou);
  std::vector<Box> boxes(proposals.size());
  std::ranges::transform(proposals, boxes.begin(), &DetectionRow::box);
  for (const SeenObject& object : finder.objects()) {
    if (object.counts) boxes.push_back(object.box);
  }
  std::vector<std::pair<uint64_t, size_t>> with_object, without;
  for (size_t i = 0; i < boxes.size(); ++i) {
    if (const int32_t object = finder.ObjectOf(boxes[i]); object != portable::kIgnored)
      (object >= 0 ? with_object : without).emplace_back(random.Bits(i), i);
  }
  std::ranges::sort(with_object);
  std::ranges::sort(without);
  with_object.resize(std::min(with_object.size(), sampled.size() / 2));
  with_object.insert(with_object.end(), without.begin(), without.end());
  for (size_t i = 0; i < sampled.size(); ++i)
    sampled[i] = i < with_object.size() ? DetectionRow::Of(boxes[with_object[i].second], 1, 0)
                                        : DetectionRow{};
}

class RegionMatching final : public Kernel {
 public:
  explicit RegionMatching(KernelSpec spec) : spec_(std::move(spec)) {}

  void Launch(Queue& /*queue*/, Operands operands) const override {
    const Call call = {spec_, operands};
    const auto settings = call.attrs<DetectionAttrs>();
    const int64_t count = call.input(1).shape[1], width = call.output(0).shape[1];
    for (int64_t i = 0; i < call.input(0).shape[0]; ++i) {
      const auto& label =
          *reinterpret_cast<const BoxLabel*>(call.In<int32_t>(0) + i * call.input(0).columns());
      const std::span regions(call.In<DetectionRow>(1) + i * count, count);
      if (spec_.name == "sample_regions") {
        const auto* context = call.In<int64_t>(2);
        SampleRegions(label, regions, settings,
                      Random(context[kSeed], RandomUse::kRegions).Fork(context[kFirstPosition] + i),
                      std::span(call.Out<DetectionRow>(0) + i * width, width));
        continue;
      }
      const std::span wanted(call.Out<int32_t>(0) + i * width, width);
      call.Out<float>(1)[i] = spec_.name == "match_masks"
                                  ? MatchMasks(label, regions, settings, wanted)
                                  : MatchRegions(label, regions, settings, wanted.data(),
                                                 call.Out<float>(2) + 4 * i * width);
    }
  }

 private:
  KernelSpec spec_;
};

}  // namespace

float MatchRegions(const BoxLabel& label, std::span<const DetectionRow> regions,
                   const DetectionAttrs& settings, int32_t* classes, float* offsets) {
  const ObjectFinder finder(label, settings.match_iou);
  std::fill_n(offsets, 4 * regions.size(), 0);
  int64_t found = 0;
  for (size_t i = 0; i < regions.size(); ++i) {
    const int32_t object = classes[i] = finder.ObjectOf(regions[i].box());
    if (object < 0) continue;
    classes[i] = label.annotations()[object].label;
    Encode(finder.objects()[object].box, regions[i].box(), kOffsetScales, offsets + 4 * i);
    ++found;
  }
  return 1 / Widen(std::max<int64_t>(1, found));
}

float MatchMasks(const BoxLabel& label, std::span<const DetectionRow> regions,
                 const DetectionAttrs& settings, std::span<int32_t> cells) {
  const ObjectFinder finder(label, settings.match_iou);
  const Frame& frame = label.frame;
  const int64_t side = std::lround(std::sqrt(cells.size() / regions.size()));
  const auto pixel_at = [&](const Frame::Axis& axis, double begin, double length, int64_t cell) {
    const double share = (static_cast<double>(cell) + 0.5) / static_cast<double>(side);
    return std::floor(axis.origin + axis.step * (begin + length * share));
  };
  std::ranges::fill(cells, portable::kIgnored);
  int64_t counted = 0;
  for (int64_t i = 0; i < std::ssize(regions); ++i) {
    const Box box = regions[i].box();
    const int32_t object = finder.ObjectOf(box);
    if (object < 0) continue;
    const RunsView mask = MaskOf(label, object);
    for (int64_t cell = 0; cell < side * side; ++cell, ++counted) {
      const double x = pixel_at(frame.x, box.left, box.width, cell % side),
                   y = pixel_at(frame.y, box.top, box.height, cell / side);
      const bool is_inside = y >= 0 && y < frame.image.height &&
                             HasPixel(mask, std::lround(x * frame.image.height + y));
      cells[i * side * side + cell] = is_inside ? 0 : portable::kBackground;
    }
  }
  return 1 / Widen(std::max<int64_t>(1, counted));
}

std::unique_ptr<Kernel> NewRegionMatching(const KernelSpec& spec) {
  return IsRegionMatching(spec.name) ? std::make_unique<RegionMatching>(spec) : nullptr;
}

}  // namespace octavo
