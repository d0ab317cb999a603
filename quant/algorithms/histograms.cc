#include "quant/algorithms/histograms.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/passes/lower.h"
#include "quant/channel_factors.h"
#include "quant/quantized_model.h"

namespace octavo {
namespace {

// Each tensor is watched as soon as it is made, so that its memory can be used again.
void WatchFloatModel(const QuantizedModel& model, StepGraph& step, const Values& inputs,
                     const std::function<void(const std::string& range, ValueId)>& watch) {
  const auto made = [&](ValueId in_model, ValueId in_step) {
    if (const std::string* range = model.OwnRange(in_model))
      watch(*range, DivideByFactors(model, step, in_model, in_step));
  };
  for (size_t i = 0; i < inputs.size(); ++i) made(model.graph().inputs()[i], inputs[i]);
  LowerFloat(model.graph(), {step}, inputs, DType::kFloat32, made);
}

struct Bins {
  float At(double bin) const {
    return static_cast<float>(
        std::lerp(whole.low, whole.high, bin / static_cast<double>(counts.size())));
  }

  Interval whole;
  std::span<const double> counts;
};

Interval Percentiles(const Bins& bins, double percent) {
  const double spare =
      std::accumulate(bins.counts.begin(), bins.counts.end(), 0.0) * (1 - percent / 100);
  const auto dropped = [&](auto count, auto end) {
    double number = 0;
    for (double sum = 0; count != end && (sum += *count) <= spare; ++count) ++number;
    return number;
  };
  return {std::min(0.0F, bins.At(dropped(bins.counts.begin(), bins.counts.end()))),
          std::max(0.0F, bins.At(static_cast<double>(bins.counts.size()) -
                                 dropped(bins.counts.rbegin(), bins.counts.rend())))};
}

double RoundingError(const Bins& bins, QuantParams qparams) {
  double error = 0;
  for (size_t bin = 0; bin < bins.counts.size(); ++bin) {
    const float x = bins.At(static_cast<double>(bin) + 0.5);
    const double cut = x - std::clamp(x, Dequantize(0, qparams), Dequantize(kQuantMax, qparams));
    error += bins.counts[bin] * (cut * cut + double{qparams.scale} * qparams.scale / 12);
  }
  return error;
}

// Draws in both ends together, and then each on its own.
Interval LeastSquares(const Bins& bins, bool symmetric) {
  constexpr int kTrials = 128;
  constexpr double kShrink = 0.96;
  const auto error = [&](Interval range) {
    return RoundingError(bins, (symmetric ? SymmetricQParamsOf : QParamsOf)(range.low, range.high));
  };
  Interval best = bins.whole;
  double least = error(best);
  for (const auto& [low, high] : {std::pair(true, true), {true, false}, {false, true}}) {
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto share = static_cast<float>(std::pow(kShrink, trial));
      const Interval range = {low ? bins.whole.low * share : best.low,
                              high ? bins.whole.high * share : best.high};
      if (const double now = error(range); now < least)
        std::tie(best, least) = std::pair(range, now);
    }
  }
  return best;
}

}  // namespace

ValueId Histograms(const QuantizedModel& model, const std::set<std::string>& ranges,
                   StepGraph& step, const Values& inputs) {
  constexpr int64_t kParts = 64;
  const TensorType bins = Floats(kHistogramBins);
  std::map<std::string, ValueId> totals;
  WatchFloatModel(model, step, inputs, [&](const std::string& range, ValueId x) {
    if (!ranges.contains(range)) return;
    const ValueId parts = step.Emit("histogram", {x, RangeState(step, range)},
                                    {DType::kFloat32, {kParts, kHistogramBins}});
    const ValueId counts = step.Emit("column_sums", {parts}, bins);
    totals[range] =
        totals.contains(range) ? step.Emit("add", {totals[range], counts}, bins) : counts;
  });
  Values all;
  for (const auto& [range, counts] : totals) all.push_back(counts);
  return step.SumOverBatch(step.Emit("concat", all, Floats(std::ssize(all) * kHistogramBins)));
}

Interval Narrowed(Interval whole, std::span<const double> counts, const pb::Calibration& how,
                  bool symmetric) {
  const Interval part = how.has_percentile()
                            ? Percentiles({whole, counts}, how.percentile().percent())
                        : how.has_mse() ? LeastSquares({whole, counts}, symmetric)
                                        : whole;
  return part.high - part.low < kLeastRangeWidth || std::ranges::max(counts) == 0 ? whole : part;
}

}  // namespace octavo
