#include "orchestrator/job/learning_rates.h"

#include <algorithm>

namespace octavo {

double DefaultLearningRate(const pb::JobSpec& job, int stage) {
  constexpr double kFromScratch = 1e-3, kGentle = 1e-4, kGentlest = 1e-5;
  const pb::Model& model = job.model();
  const auto& stages = job.train().stages();
  const bool is_pretrained = model.has_weights() || model.has_onnx();
  // Adam's step is about as large as its rate, and that of SGD is far smaller.
  const auto for_optimizer = [&](double rate) {
    return job.train().optimizer().has_sgd() ? 10 * rate : rate;
  };
  if (stages[stage].mode() == pb::Stage::FLOAT) {
    const bool freezes = !model.freeze().empty() || !stages[stage].freeze().empty();
    return is_pretrained && !freezes ? for_optimizer(kGentle) : kFromScratch;
  }
  for (int i = stage - 1; i >= 0; --i) {
    if (stages[i].steps() == 0 && stages[i].epochs() == 0) continue;
    const double earlier =
        stages[i].learning_rate() / (stages[i].mode() == pb::Stage::FLOAT ? 10 : 1);
    const double most = for_optimizer(is_pretrained ? kGentlest : kGentle);
    return earlier > 0 ? std::min(earlier, most) : most;
  }
  if (!is_pretrained) return kFromScratch;
  const bool may_have_new_head = model.has_classes() || model.has_cut();
  return for_optimizer(may_have_new_head ? kGentle : kGentlest);
}

}  // namespace octavo
