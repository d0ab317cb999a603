// Scores and stages' results, as text and as JSON.
#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>

#include "formats/json.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// To a score, or to one class of it.
template <class Scored>
void AddMetric(const std::string& name, double value, Scored& scored) {
  pb::Score::Metric& metric = *scored.add_metrics();
  metric.set_name(name);
  metric.set_value(value);
}

pb::Score::OfClass& AddClass(const std::string& name, int64_t samples, pb::Score& score);

// The loss, a metric, the mean of a metric over the classes that occur, or that of one class, as in
// "recall.broken". Nothing if the score has no such figure.
std::optional<double> FigureOf(const pb::Score& score, const std::string& name);

// By the figure of that name, or by the first metric if it is empty.
bool IsBetter(const pb::Score& a, const pb::Score& b, std::string name, bool loss_breaks_ties);

// What ranks a class: its recall, IoU or AP. One that does not occur comes last.
inline double Strength(const pb::Score::OfClass& one) {
  return one.samples() > 0 ? one.metrics().rbegin()->value() : HUGE_VAL;
}

// Without the confusion matrix, and with only the weakest class.
pb::Score Abridged(pb::Score score);

// Without its classes.
Json ToJson(const pb::Score& score);
Json ToJson(const pb::StageResult& stage);
Json ToJson(const pb::FloatComparison& comparison);
// What is no number counts as NaN.
pb::Score ScoreFromJson(const Json& json);
// The loss and the metrics, by name.
std::map<std::string, double> Figures(const pb::Score& score);

// As a job spells it.
std::string ModeName(pb::Stage::Mode mode);

// Whether it is a fraction, of which more is better. The others are errors.
inline bool IsShare(const pb::Score::Metric& metric) { return !metric.name().starts_with("rmse"); }

// "loss 0.2071, accuracy 92.51%".
std::string ScoreText(const pb::Score& score);

// A sentence on what the integer model loses, for a comparison that has a loss.
std::string ComparisonText(const pb::FloatComparison& comparison);

// Of a score that compares two models' outputs, whose loss is the noise as a share of the signal.
inline double Decibels(const pb::Score& agreement) { return -10 * std::log10(agreement.loss()); }

}  // namespace octavo
