#include "kernels/cpu/anchor_ops.h"

#include <algorithm>

#include "kernels/portable/losses/detection.h"

namespace octavo {
namespace {

void Encode(const Box& box, const Box& anchor, float* offsets) {
  const double plain[] = {(box.left - anchor.left + (box.width - anchor.width) / 2) / anchor.width,
                          (box.top - anchor.top + (box.height - anchor.height) / 2) / anchor.height,
                          std::log(box.width / anchor.width), std::log(box.height / anchor.height)};
  for (int i = 0; i < 4; ++i) offsets[i] = static_cast<float>(plain[i] * kOffsetScales[i]);
}

Box Decode(const float* offsets, const Box& anchor) {
  const auto plain = [&](int i) { return offsets[i] / kOffsetScales[i]; };
  const double width = anchor.width * std::exp(std::min(plain(2), kMostLogRatio)),
               height = anchor.height * std::exp(std::min(plain(3), kMostLogRatio));
  return {anchor.left + (0.5 + plain(0)) * anchor.width - width / 2,
          anchor.top + (0.5 + plain(1)) * anchor.height - height / 2, width, height};
}

// From the highest logit down, keeps each box that no kept one of its class overlaps too much.
void Suppress(const float* offsets, std::span<const float> logits, std::span<const Box> anchors,
              const DetectionAttrs& settings, std::span<DetectionRow> rows) {
  const double score = settings.min_score, least = std::log(score / (1 - score)),
               most_iou = settings.nms_iou;
  const size_t classes = logits.size() / anchors.size();
  thread_local std::vector<size_t> heap;
  thread_local std::vector<Detection> kept;
  heap.clear();
  kept.clear();
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] >= least) heap.push_back(i);
  }
  const auto worse = [&](size_t a, size_t b) {
    return std::pair(logits[a], b) < std::pair(logits[b], a);
  };
  std::ranges::make_heap(heap, worse);
  for (; !heap.empty() && kept.size() < rows.size(); heap.pop_back()) {
    std::ranges::pop_heap(heap, worse);
    const size_t anchor = heap.back() / classes;
    const Detection next = {Decode(offsets + 4 * anchor, anchors[anchor]),
                            static_cast<float>(1 / (1 + std::exp(-double{logits[heap.back()]}))),
                            static_cast<int32_t>(heap.back() % classes)};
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
    const int64_t count = std::ssize(anchors);
    for (int64_t i = 0; i < call.input(0).shape[0]; ++i) {
      if (spec_.name == "suppress") {
        const int64_t logits = call.input(1).columns(), rows = call.output(0).shape[1];
        Suppress(call.In<float>(0) + 4 * i * count,
                 std::span(call.In<float>(1) + i * logits, logits), anchors,
                 call.attrs<DetectionAttrs>(),
                 std::span(call.Out<DetectionRow>(0) + i * rows, rows));
      } else {
        const auto& label =
            *reinterpret_cast<const BoxLabel*>(call.In<int32_t>(0) + i * call.input(0).columns());
        call.Out<float>(1)[i] =
            MatchAnchors(label, anchors, call.attrs<DetectionAttrs>(),
                         call.Out<int32_t>(0) + i * count, call.Out<float>(2) + 4 * i * count);
      }
    }
  }

 private:
  KernelSpec spec_;
};

}  // namespace

// A crowd, and an object that a crop has left too little of, are neither found nor background.
float MatchAnchors(const BoxLabel& label, std::span<const Box> anchors,
                   const DetectionAttrs& settings, int32_t* classes, float* offsets) {
  constexpr double kEnoughSeen = 0.3, kMostlyInside = 0.5;
  const double match = settings.match_iou, background = settings.background_iou;
  std::fill_n(classes, anchors.size(), portable::kBackground);
  std::fill_n(offsets, 4 * anchors.size(), 0);
  thread_local std::vector<double> best, ious;
  best.assign(anchors.size(), 0);
  ious.resize(anchors.size());
  for (const Annotation& object : label.annotations()) {
    const Box whole = label.frame.ToSample(Intersection(object.box, label.frame.image)),
              seen = Intersection(whole, label.frame.sample);
    if (seen.area() == 0) continue;
    const bool counts = !object.crowd && seen.area() >= kEnoughSeen * whole.area();
    for (size_t i = 0; i < anchors.size(); ++i) ious[i] = Iou(anchors[i], seen);
    if (counts) ReserveNearest(seen, anchors, best, ious);
    for (size_t i = 0; i < anchors.size(); ++i) {
      if (counts && ious[i] >= match && ious[i] > best[i]) {
        best[i] = ious[i];
        classes[i] = object.label;
        Encode(seen, anchors[i], offsets + 4 * i);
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
