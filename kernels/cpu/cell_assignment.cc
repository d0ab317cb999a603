#include "kernels/cpu/cell_assignment.h"

#include <numeric>

#include "kernels/portable/losses/detection.h"

namespace octavo {
namespace {

// A cell's anchor lies around its corner, so this is the cell's own middle.
std::pair<double, double> MiddleOf(const Box& cell) {
  return {cell.left + cell.width, cell.top + cell.height};
}

bool IsNear(const Box& cell, const Box& object) {
  constexpr double kStrides = 1.5;
  const auto [x, y] = MiddleOf(cell);
  return std::abs(object.left + object.width / 2 - x) < kStrides * cell.width &&
         std::abs(object.top + object.height / 2 - y) < kStrides * cell.height;
}

bool IsWithin(const Box& cell, const Box& object) {
  const auto [x, y] = MiddleOf(cell);
  return x > object.left && x < object.left + object.width && y > object.top &&
         y < object.top + object.height;
}

// A cell near some object.
struct Candidate {
  Candidate(size_t place, const Box& cell, const CellPredictions& predictions)
      : cell(place),
        box(Decode(predictions.offsets + 4 * place, cell, kCellScales)),
        class_costs(predictions.classes) {
    constexpr double kLeast = 1e-12;
    const auto sigmoid = [](double logit) { return 1 / (1 + std::exp(-logit)); };
    double of_none = 0;
    for (size_t c = 0; c < class_costs.size(); ++c) {
      const double score =
          std::clamp(std::sqrt(sigmoid(predictions.objectness[place]) *
                               sigmoid(predictions.logits[place * class_costs.size() + c])),
                     kLeast, 1 - kLeast);
      of_none -= std::log(1 - score);
      class_costs[c] = std::log((1 - score) / score);
    }
    for (double& class_cost : class_costs) class_cost += of_none;
  }

  size_t cell;
  Box box;
  std::vector<double> class_costs;  // The cross-entropy of its scores with each class.
  double cost = HUGE_VAL;           // For the object that has it.
};

// The object takes as many of the cheapest cells as its ten best IoUs add up to, unless another
// object has them more cheaply.
void Claim(const Annotation& object, std::span<const Box> cells, std::vector<Candidate>& candidates,
           const CellTargets& targets) {
  constexpr double kIouWeight = 3, kWhenFar = 1e6, kLeastIou = 1e-8;
  constexpr size_t kBestIous = 10;
  std::vector<double> ious;
  std::vector<std::pair<double, size_t>> costs;
  for (const Candidate& candidate : candidates) {
    const double iou = ious.emplace_back(Iou(candidate.box, object.box));
    const double cost =
        candidate.class_costs[object.label] - kIouWeight * std::log(iou + kLeastIou);
    // A diverged model has no order among its costs.
    costs.emplace_back(
        (std::isnan(cost) ? 0 : cost) + (IsNear(cells[candidate.cell], object.box) ? 0 : kWhenFar),
        costs.size());
  }
  std::vector<double> best(std::min(kBestIous, ious.size()));
  std::ranges::partial_sort_copy(ious, best, std::greater());
  const auto count =
      static_cast<int64_t>(std::max(1.0, std::accumulate(best.begin(), best.end(), 0.0)));
  std::ranges::partial_sort(costs, costs.begin() + count);
  for (const auto& [cost, place] : std::span(costs).first(count)) {
    Candidate& candidate = candidates[place];
    if (cost >= candidate.cost) continue;
    candidate.cost = cost;
    targets.classes[candidate.cell] = object.label;
    targets.ious[candidate.cell] = static_cast<float>(ious[place]);
    Encode(object.box, cells[candidate.cell], kCellScales, targets.offsets + 4 * candidate.cell);
  }
}

}  // namespace

float AssignCells(const BoxLabel& label, std::span<const Box> cells,
                  const CellPredictions& predictions, const CellTargets& targets) {
  std::vector<Annotation> objects, left_out;
  for (const Annotation& object : label.annotations()) {
    const SeenObject seen(object, label.frame, label.frame.sample);
    if (seen.box.area() > 0) (seen.counts ? objects : left_out).push_back({seen.box, object.label});
  }
  std::fill_n(targets.offsets, 4 * cells.size(), 0);
  std::fill_n(targets.ious, cells.size(), 0);
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool is_ignored = std::ranges::any_of(
        left_out, [&](const Annotation& object) { return IsWithin(cells[i], object.box); });
    targets.classes[i] = is_ignored ? portable::kIgnored : portable::kBackground;
    if (std::ranges::any_of(objects,
                            [&](const Annotation& object) { return IsNear(cells[i], object.box); }))
      candidates.emplace_back(i, cells[i], predictions);
  }
  if (candidates.empty()) return 1;
  for (const Annotation& object : objects) Claim(object, cells, candidates, targets);
  return 1 / Widen(std::ranges::count_if(candidates,
                                         [](const Candidate& one) { return one.cost < HUGE_VAL; }));
}

}  // namespace octavo
