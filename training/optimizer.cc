#include "training/optimizer.h"

#include <cmath>
#include <numbers>

namespace octavo {
namespace {

ValueId ClipFactor(StepGraph& g, const std::map<ValueId, ValueId>& gradients,
                   const pb::Train& train) {
  if (!train.has_clip_norm()) return g.Constant(FloatVector({1}));
  Values squares;
  int64_t count = 0;
  for (const auto& [parameter, gradient] : gradients) {
    const Shape shape = g.shape(gradient);
    const int64_t parts = shape.size() > 1 ? shape[0] : 1;
    squares.push_back(g.Emit("square_sums", {gradient}, Floats(parts)));
    count += parts;
  }
  return g.Emit("clip_factor", {g.Emit("concat", squares, Floats(count))}, Floats(1),
                ClipAttrs{train.clip_norm()});
}

// One update kernel, and what it needs beside a parameter and its gradient.
struct Rule {
  std::string kernel;
  Attributes attributes;
  std::vector<std::string> moments;
  Values shared;
};

Rule SgdRule(const pb::Optimizer::Sgd& sgd) {
  return {
      "sgd",
      SgdAttrs{.momentum = sgd.momentum(), .l2 = sgd.weight_decay(), .nesterov = sgd.nesterov()},
      {"velocity"}};
}

Rule AdamRule(StepGraph& g, const pb::Optimizer::Adam& adam, bool decoupled) {
  const ValueId corrections =
      g.Named(Role::kState, std::string(kOptimizerPrefix) + "corrections", Floats(2));
  const Tensor betas =
      FloatVector({static_cast<float>(adam.beta1()), static_cast<float>(adam.beta2())});
  g.EmitInto("adam_corrections", {g.Constant(betas)}, {corrections});
  return {"adam",
          AdamAttrs{.beta1 = adam.beta1(),
                    .beta2 = adam.beta2(),
                    .epsilon = adam.epsilon(),
                    .l2 = decoupled ? 0 : adam.weight_decay(),
                    .decay = decoupled ? adam.weight_decay() : 0},
          {"mean", "square"},
          {corrections}};
}

}  // namespace

void AddUpdates(StepGraph& step, const std::map<ValueId, ValueId>& gradients,
                const pb::Train& train) {
  step.SetLayer("optimizer");
  const ValueId rate = step.Named(Role::kSetting, kLearningRate, Floats(1));
  const ValueId clip = ClipFactor(step, gradients, train);
  const pb::Optimizer& optimizer = train.optimizer();
  const Rule rule = optimizer.has_sgd()     ? SgdRule(optimizer.sgd())
                    : optimizer.has_adamw() ? AdamRule(step, optimizer.adamw(), /*decoupled=*/true)
                                            : AdamRule(step, optimizer.adam(), /*decoupled=*/false);
  for (const auto& [parameter, gradient] : gradients) {
    Values inputs = {gradient, rate, clip}, outputs = {parameter};
    inputs.insert(inputs.end(), rule.shared.begin(), rule.shared.end());
    for (const std::string& moment : rule.moments) {
      const std::string name = kOptimizerPrefix + moment + "/" + step.value(parameter).name;
      outputs.push_back(step.Named(Role::kState, name, step.type(parameter)));
    }
    step.EmitInto(rule.kernel, inputs, outputs, rule.attributes);
  }
}

bool IsOptimizerState(const std::string& tensor) { return tensor.starts_with(kOptimizerPrefix); }

double LearningRate(const pb::Stage& stage, int64_t step, int64_t steps) {
  const pb::Schedule& schedule = stage.schedule();
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const int64_t warmup = schedule.warmup_steps();
  if (step < warmup) return stage.learning_rate() * ratio(step + 1, warmup);
  if (schedule.has_step()) {
    return stage.learning_rate() *
           std::pow(schedule.step().factor(), step / schedule.step().every());
  }
  if (schedule.has_cosine()) {
    const double left = (1 + std::cos(std::numbers::pi * ratio(step - warmup, steps - warmup))) / 2;
    return stage.learning_rate() * std::lerp(schedule.cosine().final(), 1.0, left);
  }
  return stage.learning_rate();
}

}  // namespace octavo
