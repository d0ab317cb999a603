#include "formats/class_scores.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "formats/scores.h"

namespace octavo {
namespace {

std::string Percentage(double share) {
  return std::isnan(share) ? "-" : absl::StrFormat("%.1f%%", 100 * share);
}

// What a class's `samples` count.
std::string NounFor(const pb::Score::OfClass& one) {
  const std::string& metric = one.metrics(0).name();
  return metric == "iou" ? "pixel" : metric.ends_with("ap") ? "object" : "sample";
}

std::string ConfusionText(const pb::Score& score) {
  constexpr int kMostClasses = 12;
  const int classes = score.per_class_size();
  if (score.confusion().empty() || classes > kMostClasses) return "";
  std::vector<std::vector<std::string>> rows = {{"true \\ predicted"}};
  for (int truth = 0; truth < classes; ++truth) {
    rows[0].push_back(Shown(score.per_class(truth).name(), 12));
    rows.push_back({Shown(score.per_class(truth).name())});
    for (int guess = 0; guess < classes; ++guess)
      rows.back().push_back(WithCommas(score.confusion(truth * classes + guess)));
  }
  return "\n" + Table(rows);
}

}  // namespace

Json ClassScoresJson(const pb::Score& score) {
  Json json = Json::object();
  for (const pb::Score::OfClass& one : score.per_class()) {
    Json& entry =
        json["per_class"].emplace_back(Json{{"name", one.name()}, {"samples", one.samples()}});
    for (const pb::Score::Metric& metric : one.metrics()) entry[metric.name()] = metric.value();
  }
  for (auto row = score.confusion().begin(); row != score.confusion().end();
       row += score.per_class_size())
    json["confusion"].push_back(std::vector<int64_t>(row, row + score.per_class_size()));
  return json;
}

std::string ClassScoresText(const pb::Score& score) {
  constexpr size_t kMostRows = 30;
  std::vector<pb::Score::OfClass> shown(score.per_class().begin(), score.per_class().end());
  if (shown.empty()) return "";
  const bool is_cut = shown.size() > kMostRows;
  if (is_cut) {
    std::ranges::stable_sort(shown, {}, Strength);
    shown.resize(kMostRows);
  }
  std::vector<std::vector<std::string>> rows = {{"class", NounFor(shown[0]) + "s"}};
  for (const pb::Score::Metric& metric : shown[0].metrics()) rows[0].push_back(metric.name());
  for (const pb::Score::OfClass& one : shown) {
    rows.push_back({Shown(one.name()), WithCommas(one.samples())});
    for (const pb::Score::Metric& metric : one.metrics())
      rows.back().push_back(Percentage(metric.value()));
  }
  return "\n" + Table(rows) + (is_cut ? "These are the weakest classes. --json has all.\n" : "") +
         ConfusionText(score);
}

std::string WeakestClassText(const pb::Score& score) {
  constexpr double kNotableGap = 0.1;
  if (score.per_class().empty()) return "";
  const pb::Score::OfClass weakest = std::ranges::min(score.per_class(), {}, Strength);
  if (Strength(weakest) > score.metrics(0).value() - kNotableGap) return "";
  return absl::StrFormat(
      "The weakest class is %s, with %s %s on %s. octavo eval shows each class.\n",
      Shown(weakest.name()), weakest.metrics().rbegin()->name(), Percentage(Strength(weakest)),
      Counted(weakest.samples(), NounFor(weakest)));
}

}  // namespace octavo
