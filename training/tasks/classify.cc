// One class for each sample: from one vector of logits, or under arcface from an embedding.
#include "graph/ops/losses.h"
#include "kernels/portable/losses/task_losses.h"
#include "models/builder.h"
#include "training/tasks/class_counts.h"
#include "training/tasks/logits.h"
#include "training/tasks/task.h"
#include "worker/executor.h"

namespace octavo {
namespace {

ValueId ClassLabels(StepGraph& step, ValueId output) {
  return step.Named(Role::kInput, kLabels, {DType::kInt32, {step.shape(output)[0]}});
}

class Classify : public Task {
 public:
  explicit Classify(const pb::Manifest& manifest) : loss_(manifest), counts_(loss_.classes()) {}

  LabelKind labels() const override { return LabelKind::kClass; }
  int64_t HeadOutputs() const override { return loss_.Logits(/*given=*/1); }
  bool takes_logits() const override { return true; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckEndsInVector(model, loss_.Logits(model.type(model.outputs()[0]).elements()),
                             loss_.ThereAre());
  }
  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    return loss_.Emit(step, outputs[0], ClassLabels(step, outputs[0]));
  }
  ValueId DistanceFromTeacher(StepGraph& step, const Values& outputs, const Values& taught,
                              const pb::Distill& distill) const override {
    return takes_logits() && !loss_.is_binary()
               ? SoftDivergence(step, outputs[0], taught[0], distill.temperature())
               : Task::DistanceFromTeacher(step, outputs, taught, distill);
  }

  MetricAccumulator NewAccumulator() const override { return counts_.NewAccumulator(); }
  void Count(const SampleOutputs& outputs, const char* stored,
             MetricAccumulator& accumulator) const override {
    const int32_t label = *reinterpret_cast<const int32_t*>(stored);
    CountSample(LossOf(outputs.back(), label), accumulator);
    counts_.Count(outputs.back(), label, accumulator);
  }
  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    counts_.AddMetrics(accumulator, score);
    return score;
  }

  std::vector<std::string> Columns(int top) const override { return loss_.Columns(top); }
  std::vector<std::string> Predict(const SampleOutputs& outputs, int top) const override {
    return loss_.Likeliest(outputs[0], top);
  }

 protected:
  const ClassLoss& loss() const { return loss_; }

 private:
  virtual double LossOf(std::span<const float> logits, int32_t label) const {
    return loss_.Of(logits, label);
  }

  ClassLoss loss_;
  ClassCounts counts_;
};

// Each class has a centre, which learns with the model but is no part of it. A sample's class is
// that of the centre at the least angle to its embedding.
class Embed final : public Classify {
 public:
  explicit Embed(const pb::Manifest& manifest)
      : Classify(manifest), spec_(manifest.job().train().loss().arcface()) {}

  int64_t HeadOutputs() const override { return spec_.embedding(); }
  bool embeds() const override { return true; }
  bool takes_logits() const override { return false; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    const int64_t size = model.type(model.outputs()[0]).elements();
    return CheckEndsInVector(model, size > 1 ? size : spec_.embedding(),
                             "arcface takes an embedding");
  }

  TensorMap InitialTensors(const ModelGraph& model, uint64_t seed) const override {
    NewModel head = {.initializers = {{kCentres, {.spread = 0.1F}}}};
    Centres(head.graph, model.type(model.outputs()[0]).columns());
    return head.InitialTensors(seed);
  }

  Values Scored(StepGraph& step, const Values& outputs) const override {
    return {outputs[0], Cosines(step, outputs[0], Centres(step, step.type(outputs[0]).columns()))};
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    const ValueId labels = ClassLabels(step, outputs[0]);
    return loss().Emit(
        step, AddMargin(step, Scored(step, outputs)[1], labels, spec_.margin(), spec_.scale()),
        labels);
  }

  std::vector<std::string> Predict(const SampleOutputs& outputs, int top) const override {
    return loss().Likeliest(Scaled({outputs[1].begin(), outputs[1].end()}), top);
  }

 private:
  static constexpr char kCentres[] = "arcface.centres";

  ValueId Centres(Graph& g, int64_t size) const {
    return g.Named(Role::kParameter, kCentres,
                   {DType::kFloat32, {std::ssize(loss().classes()), size}});
  }

  std::vector<float> Scaled(std::vector<float> cosines) const {
    for (float& cosine : cosines) cosine *= static_cast<float>(spec_.scale());
    return cosines;
  }

  double LossOf(std::span<const float> given, int32_t label) const override {
    std::vector<float> cosines(given.begin(), given.end());
    cosines[label] = portable::AngularMargin(MarginAttrs{spec_.margin()}).Of(cosines[label]);
    return loss().Of(Scaled(std::move(cosines)), label);
  }

  pb::Loss::ArcFace spec_;
};

}  // namespace

std::unique_ptr<Task> NewClassify(const pb::Manifest& manifest) {
  if (manifest.job().train().loss().has_arcface()) return std::make_unique<Embed>(manifest);
  return std::make_unique<Classify>(manifest);
}

}  // namespace octavo
