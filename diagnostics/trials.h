// Runs the float model beside one that is partly or wholly quantized, and compares them.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <optional>

#include "graph/ops/op.h"
#include "quant/algorithms/histograms.h"
#include "quant/quantized_model.h"
#include "training/steps.h"
#include "worker/executor.h"

namespace octavo {

// A fused layer whose weights or whose output the integer model rounds; or the model's input.
struct Place {
  std::string name, layer;
  const FusedLayer* fused;  // Null for the input.
  ValueId output;
  bool has_weights, is_rounded;
};

std::vector<Place> Places(const QuantizedModel& model);

// How one tensor strays from the float model's.
struct Stray {
  void Add(double exact, double other) {
    signal += exact * exact;
    noise += (other - exact) * (other - exact);
    ++count;
  }
  // Signal to noise; infinite without noise.
  double Decibels() const { return noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise); }

  double signal = 0, noise = 0, count = 0;
};

// The values of a place against its quantized range.
struct Spread {
  // The histogram has a bin for each quantized value, and this many more on either side. The outer
  // two count all that lies beyond them.
  static constexpr int kMargin = 128, kBins = kQuantMax + 1 + 2 * kMargin;

  void Add(size_t channel, float exact, uint8_t quantized);
  Interval Range() const { return {Dequantize(0, qparams), Dequantize(kQuantMax, qparams)}; }
  Interval HistogramSpan() const {
    return {Range().low - (kMargin + 0.5F) * qparams.scale,
            Range().high + (kMargin + 0.5F) * qparams.scale};
  }
  double ShareClipped() const;
  double ShareOfValuesUsed() const;
  // The channel that reaches furthest from zero, and how many times the width of a usual one that
  // is.
  std::pair<int, double> LargestChannel() const;

  QuantParams qparams;
  std::vector<Interval> channels;
  Interval seen = {0, 0};
  double count = 0;
  std::array<double, kBins> histogram = {};   // Of the float values that are not zero.
  std::array<bool, kQuantMax + 1> used = {};  // By the whole integer model.
};

// The float model, with only a part of one place quantized.
struct Trial {
  const Place* place = nullptr;  // If null, nothing is; or with `whole`, everything.
  bool whole = false, weights = true, rounding = true;
  std::optional<Interval> range;  // In place of its own.
};

struct TrialResult {
  pb::Score score;
  Stray output;  // Of the model.
  // Of the place: in the trial, and in the whole integer model.
  Stray alone, accumulated;
  std::optional<Spread> spread;
};

// Runs trials one after the other on the same samples, a few at a time.
class TrialRunner {
 public:
  using Launch = std::function<absl::StatusOr<std::unique_ptr<Executor>>(int micro_batches,
                                                                         const StepGraph& step)>;

  // It takes the tensors that the worker has.
  TrialRunner(const StepRecipe& recipe, const SourcePtr& source, int threads, Launch launch);

  const StepRecipe& recipe() const { return recipe_; }
  int64_t samples() const { return source_->size(); }
  absl::StatusOr<TrialResult> Run(const Trial& trial) const;

 private:
  StepRecipe recipe_;
  SourcePtr source_;
  int threads_;
  Launch launch_;
};

}  // namespace octavo
