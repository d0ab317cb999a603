#include "orchestrator/run/curves.h"

#include <fstream>

#include "formats/scores.h"

namespace octavo {
namespace {

// At most so many points, each the mean of those that it stands for.
Curve Thinned(const Curve& curve) {
  constexpr int64_t kMostPoints = 300;
  const int64_t count = std::ssize(curve.points), run = CeilDivide(count, kMostPoints);
  Curve thin = {curve.title};
  for (int64_t first = 0; first < count; first += run) {
    const int64_t end = std::min(count, first + run);
    double sum = 0;
    for (int64_t i = first; i < end; ++i) sum += curve.points[i].second;
    thin.points.emplace_back(curve.points[end - 1].first, sum / static_cast<double>(end - first));
  }
  return thin;
}

}  // namespace

std::vector<Curve> TrainingCurves(const RunFolder& folder, int64_t last_step) {
  std::ifstream file(folder.metrics());
  std::map<std::string, Curve> curves;
  for (std::string text; std::getline(file, text);) {
    const Json line = ParseJsonOrNull(text);
    if (!line.contains("step") || !line["step"].is_number() || line["step"] > last_step) continue;
    const auto take = [&](const std::string& title, const Json& value) {
      if (value.is_number())
        curves.try_emplace(title, Curve{title})
            .first->second.points.emplace_back(line["step"].get<double>(), value.get<double>());
    };
    take("training loss", line.value("loss", Json()));
    if (!line.contains("validation")) continue;
    for (const auto& [name, value] : Figures(ScoreFromJson(line["validation"]))) {
      if (std::isfinite(value)) take("validation " + name, value);
    }
  }
  std::vector<Curve> all;
  all.reserve(curves.size());
  for (const auto& [title, curve] : curves) all.push_back(Thinned(curve));
  return all;
}

}  // namespace octavo
