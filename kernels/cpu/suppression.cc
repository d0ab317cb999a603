#include "kernels/cpu/suppression.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "base/box_coding.h"

namespace octavo {
namespace {

// One sample's. `objectness` is null for a detector that has none.
struct Scores {
  double Of(size_t i) const {
    return SigmoidOf(logits[i]) * (objectness != nullptr ? SigmoidOf(objectness[i / classes]) : 1);
  }

  std::span<const float> logits;
  const float* objectness;
  size_t classes;
};

// From the highest score down, keeps each box that no kept one of its class overlaps too much.
void Suppress(const Scores& scores, absl::FunctionRef<Box(size_t anchor)> box_of,
              const DetectionAttrs& settings, std::span<DetectionRow> rows) {
  const double least = std::log(settings.min_score / (1 - settings.min_score));
  thread_local std::vector<std::pair<double, size_t>> heap;
  thread_local std::vector<Detection> kept;
  heap.clear();
  kept.clear();
  for (size_t i = 0; i < scores.logits.size(); ++i) {
    if (!(scores.logits[i] >= least)) continue;
    if (scores.objectness == nullptr) {
      heap.emplace_back(scores.logits[i], i);
    } else if (scores.objectness[i / scores.classes] >= least &&
               scores.Of(i) >= settings.min_score) {
      heap.emplace_back(scores.Of(i), i);
    }
  }
  const auto worse = [](const auto& a, const auto& b) {
    return std::pair(a.first, b.second) < std::pair(b.first, a.second);
  };
  std::ranges::make_heap(heap, worse);
  for (; !heap.empty() && kept.size() < rows.size(); heap.pop_back()) {
    std::ranges::pop_heap(heap, worse);
    const size_t best = heap.back().second;
    const Detection next = {box_of(best / scores.classes), static_cast<float>(scores.Of(best)),
                            static_cast<int32_t>(best % scores.classes)};
    if (next.box.area() > 0 && std::ranges::none_of(kept, [&](const Detection& better) {
          return better.label == next.label && Iou(better.box, next.box) > settings.nms_iou;
        }))
      kept.push_back(next);
  }
  std::ranges::fill(rows, DetectionRow{});
  std::ranges::transform(kept, rows.begin(), [](const Detection& one) {
    return DetectionRow::Of(one.box, one.score, one.label);
  });
}

Box DecodeAsImported(const float* raw, const CodedAnchor& anchor, const CodingAttrs& coding) {
  std::array<double, 4> numbers = anchor.shifts;
  for (int i = 0; i < 4; ++i) {
    numbers[i] += anchor.gains[i] * ValueOf(static_cast<BoxFunction>(coding.functions[i]),
                                            std::span(raw + i * coding.bins, coding.bins));
  }
  return BoxOfNumbers(numbers, coding.corners);
}

class Suppression final : public Kernel {
 public:
  explicit Suppression(KernelSpec spec) : spec_(std::move(spec)) {}

  void Launch(Queue& /*queue*/, Operands operands) const override {
    const Call call = {spec_, operands};
    const auto coding = call.attrs<CodingAttrs>();
    const bool has_cells = spec_.name == "suppress_cells",
               has_regions = spec_.name == "suppress_regions";
    const size_t of_anchors = spec_.inputs.size() - 1;
    const int64_t anchors = call.input(of_anchors).shape[has_regions ? 1 : 0],
                  rows = call.output(0).shape[1];
    for (int64_t i = 0; i < call.input(0).shape[0]; ++i) {
      const auto in = [&](size_t k) {
        const int64_t width = Elements(SampleShape(call.input(k).shape));
        return std::span(call.In<float>(k) + i * width, width);
      };
      const auto box_of = [&, offsets = in(0).data()](size_t anchor) {
        const float* raw = offsets + anchor * 4 * coding.bins;
        if (has_regions)
          return Decode(raw, call.In<DetectionRow>(of_anchors)[i * anchors + anchor].box(),
                        kOffsetScales);
        return coding.functions.empty()
                   ? Decode(raw, call.In<Box>(of_anchors)[anchor],
                            has_cells ? kCellScales : kOffsetScales)
                   : DecodeAsImported(raw, call.In<CodedAnchor>(of_anchors)[anchor], coding);
      };
      const std::span logits = in(of_anchors - 1);
      Suppress({logits, has_cells ? in(1).data() : nullptr, logits.size() / anchors}, box_of,
               call.attrs<DetectionAttrs>(), std::span(call.Out<DetectionRow>(0) + i * rows, rows));
    }
  }

 private:
  KernelSpec spec_;
};

}  // namespace

std::unique_ptr<Kernel> NewSuppression(const KernelSpec& spec) {
  return IsSuppression(spec.name) ? std::make_unique<Suppression>(spec) : nullptr;
}

}  // namespace octavo
