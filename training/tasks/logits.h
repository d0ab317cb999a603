// What one sample's logits, or one pixel's, say. Under binary cross-entropy, two classes may share
// one logit, which is that of the second.
#pragma once

#include <span>

#include "graph/ir/step_graph.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

int32_t BestClass(std::span<const float> logits);

// Whether the outputs go into a softmax, so that a shift of all of them is no error. An imported
// model's outputs are only taken for logits, so this is not assumed of a few.
bool IgnoresCommonShift(const pb::Manifest& manifest);

// The loss of a job whose logits stand for classes.
class ClassLoss {
 public:
  explicit ClassLoss(const pb::Manifest& manifest);

  const std::vector<std::string>& classes() const { return classes_; }
  const std::vector<float>& weights() const { return weights_; }
  bool is_binary() const { return binary_; }
  // "there are 2 classes (a and b)".
  std::string ThereAre() const;
  // The number of logits that a model with `given` of them should have.
  int64_t Logits(int64_t given) const;

  // For each row of the logits, with the classes' weights.
  ValueId Emit(StepGraph& step, ValueId logits, ValueId labels) const;
  // Without the weights.
  double Of(std::span<const float> logits, int32_t label) const;

  // For Task::Columns and Task::Predict.
  std::vector<std::string> Columns(int top) const;
  std::vector<std::string> Likeliest(std::span<const float> logits, int top) const;

 private:
  bool binary_;
  double smoothing_;
  std::vector<std::string> classes_;
  std::vector<float> weights_;
};

double LogSumExp(std::span<const float> logits);

}  // namespace octavo
