#include "kernels/cpu/anchor_ops.h"

#include <algorithm>

#include "kernels/cpu/cell_assignment.h"
#include "kernels/portable/losses/detection.h"

namespace octavo {
namespace {

double Sigmoid(float logit) { return 1 / (1 + std::exp(-double{logit})); }

// From the highest score down, keeps each box that no kept one of its class overlaps too much.
// `objectness` is null for a detector with anchors.
void Suppress(const float* offsets, const float* objectness, std::span<const float> logits,
              std::span<const Box> anchors, const DetectionAttrs& settings,
              std::span<DetectionRow> rows) {
  const double score = settings.min_score, least = std::log(score / (1 - score)),
               most_iou = settings.nms_iou;
  const size_t classes = logits.size() / anchors.size();
  const auto score_of = [&](size_t i) {
    return Sigmoid(logits[i]) * (objectness != nullptr ? Sigmoid(objectness[i / classes]) : 1);
  };
  thread_local std::vector<std::pair<double, size_t>> heap;
  thread_local std::vector<Detection> kept;
  heap.clear();
  kept.clear();
  for (size_t i = 0; i < logits.size(); ++i) {
    if (!(logits[i] >= least)) continue;
    if (objectness == nullptr) {
      heap.emplace_back(logits[i], i);
    } else if (objectness[i / classes] >= least && score_of(i) >= score) {
      heap.emplace_back(score_of(i), i);
    }
  }
  const auto worse = [](const auto& a, const auto& b) {
    return std::pair(a.first, b.second) < std::pair(b.first, a.second);
  };
  std::ranges::make_heap(heap, worse);
  for (; !heap.empty() && kept.size() < rows.size(); heap.pop_back()) {
    std::ranges::pop_heap(heap, worse);
    const size_t best = heap.back().second, anchor = best / classes;
    const Detection next = {Decode(offsets + 4 * anchor, anchors[anchor],
                                   objectness != nullptr ? kCellScales : kOffsetScales),
                            static_cast<float>(score_of(best)),
                            static_cast<int32_t>(best % classes)};
    if (std::ranges::none_of(kept, [&](const Detection& better) {
          return better.label == next.label && Iou(better.box, next.box) > most_iou;
        }))
      kept.push_back(next);
  }
  std::ranges::fill(rows, DetectionRow{});
  std::ranges::transform(kept, rows.begin(), [](const Detection& d) {
    return DetectionRow{Widen(d.box.left),   Widen(d.box.top), Widen(d.box.width),
                        Widen(d.box.height), d.score,          Widen(d.label)};
  });
}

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
      if (spec_.name.starts_with("suppress")) {
        const size_t logits = spec_.inputs.size() - 2;
        const int64_t rows = call.output(0).shape[1];
        Suppress(in(0), logits == 2 ? in(1) : nullptr,
                 std::span(in(logits), call.input(logits).columns()), anchors,
                 call.attrs<DetectionAttrs>(),
                 std::span(call.Out<DetectionRow>(0) + i * rows, rows));
        continue;
      }
      const auto& label =
          *reinterpret_cast<const BoxLabel*>(call.In<int32_t>(0) + i * call.input(0).columns());
      int32_t* classes = call.Out<int32_t>(0) + i * std::ssize(anchors);
      call.Out<float>(1)[i] =
          spec_.name == "match_anchors"
              ? MatchAnchors(label, anchors, call.attrs<DetectionAttrs>(), classes, out(2))
              : AssignCells(label, anchors,
                            {in(1), in(2), in(3), call.input(3).columns() / std::ssize(anchors)},
                            {classes, out(2), out(3)});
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

std::unique_ptr<Kernel> NewAnchorKernel(const KernelSpec& spec) {
  return IsAnchorOp(spec.name) ? std::make_unique<AnchorKernel>(spec) : nullptr;
}

}  // namespace octavo
