#include "kernels/cpu/anchor_ops.h"

#include <algorithm>

#include "kernels/cpu/cell_assignment.h"
#include "kernels/portable/losses/detection.h"

namespace octavo {
namespace {

// An object gets its nearest anchor however little they overlap, unless an earlier one has so got
// it. That overlap is raised by 1. Of anchors that hold a small object whole, the most central
// wins.
void ReserveNearest(const Box& object, std::span<const Box> anchors, std::span<const double> best,
                    std::span<double> ious) {
  double* nearest = nullptr;
  double most = -HUGE_VAL;
  for (size_t i = 0; i < anchors.size(); ++i) {
    if (ious[i] == 0 || best[i] > 1) continue;
    const Box& anchor = anchors[i];
    const double apart = std::abs(object.left - anchor.left + (object.width - anchor.width) / 2) +
                         std::abs(object.top - anchor.top + (object.height - anchor.height) / 2);
    if (const double nearness = ious[i] - 1e-10 * apart; nearness > most) {
      most = nearness;
      nearest = &ious[i];
    }
  }
  if (nearest != nullptr) *nearest += 1;
}

class AnchorKernel final : public Kernel {
 public:
  explicit AnchorKernel(KernelSpec spec) : spec_(std::move(spec)) {}

  void Launch(Queue& /*queue*/, Operands operands) const override {
    const Call call = {spec_, operands};
    const std::span<const Box> anchors(call.In<Box>(spec_.inputs.size() - 1),
                                       spec_.inputs.back().shape[0]);
    for (int64_t i = 0; i < call.input(0).shape[0]; ++i) {
      const auto in = [&](size_t k) { return call.In<float>(k) + i * call.input(k).columns(); };
      const auto out = [&](size_t k) { return call.Out<float>(k) + i * call.output(k).columns(); };
      const auto& label =
          *reinterpret_cast<const BoxLabel*>(call.In<int32_t>(0) + i * call.input(0).columns());
      int32_t* classes = call.Out<int32_t>(0) + i * std::ssize(anchors);
      call.Out<float>(1)[i] =
          spec_.name != "assign_cells"
              ? MatchAnchors(label, anchors, call.attrs<DetectionAttrs>(), classes, out(2))
              : AssignCells(label, anchors,
                            {in(1), in(2), in(3), call.input(3).columns() / std::ssize(anchors)},
                            {classes, out(2), out(3)});
      if (spec_.name == "match_objects") AsOneClass(std::span(classes, anchors.size()));
    }
  }

 private:
  KernelSpec spec_;
};

}  // namespace

float MatchAnchors(const BoxLabel& label, std::span<const Box> anchors,
                   const DetectionAttrs& settings, int32_t* classes, float* offsets) {
  constexpr double kMostlyInside = 0.5;
  const double match = settings.match_iou, background = settings.background_iou;
  std::fill_n(classes, anchors.size(), portable::kBackground);
  std::fill_n(offsets, 4 * anchors.size(), 0);
  thread_local std::vector<double> best, ious;
  best.assign(anchors.size(), 0);
  ious.resize(anchors.size());
  for (const Annotation& object : label.annotations()) {
    const auto [seen, counts] = SeenObject(object, label.frame, label.frame.sample);
    if (seen.area() == 0) continue;
    for (size_t i = 0; i < anchors.size(); ++i) ious[i] = Iou(anchors[i], seen);
    if (counts) ReserveNearest(seen, anchors, best, ious);
    for (size_t i = 0; i < anchors.size(); ++i) {
      if (counts && ious[i] >= match && ious[i] > best[i]) {
        best[i] = ious[i];
        classes[i] = object.label;
        Encode(seen, anchors[i], kOffsetScales, offsets + 4 * i);
      } else if (best[i] == 0 && (ious[i] >= background ||
                                  (!counts && ShareInside(anchors[i], seen) > kMostlyInside))) {
        classes[i] = portable::kIgnored;
      }
    }
  }
  return 1 / Widen(std::max<int64_t>(1, std::ssize(best) - std::ranges::count(best, 0)));
}

void AsOneClass(std::span<int32_t> classes) {
  for (int32_t& label : classes) label = std::min(label, 0);
}

std::unique_ptr<Kernel> NewAnchorKernel(const KernelSpec& spec) {
  return IsAnchorOp(spec.name) ? std::make_unique<AnchorKernel>(spec) : nullptr;
}

}  // namespace octavo
