#pragma once

#include <string>
#include <vector>

#include "data/loader.h"
#include "graph/builder.h"
#include "worker/executor.h"

namespace octavo {

// The model that `yaml`, the `model` key of a job, describes.
NewModel ModelFrom(const std::string& yaml);

enum class Form { kLiveStatistics, kFrozenStatistics, kQuantized };

struct Pass {
  double loss = 0;
  Tensor logits;
  TensorMap gradients;
};

// Runs a model forward and backward on one fixed batch of random samples.
class ModelRunner {
 public:
  ModelRunner(const Graph& model, Form form, DType precision = DType::kFloat32,
              CpuKernels kernels = CpuKernels::kFast, int micro_batch = 4);

  Pass Run(const TensorMap& tensors);
  // `tensors` with ranges that hold the batch.
  TensorMap Calibrated(const TensorMap& tensors);

 private:
  static constexpr int kMicroBatches = 2;

  ValueId AddSamples(Graph& step) const;
  std::unique_ptr<Executor> Launch(Graph& step);

  const Graph& model_;
  int micro_batch_;
  World world_;
  Worker worker_;
  Batch batch_;
  std::unique_ptr<Executor> executor_;
  ValueId logits_, losses_;
  std::map<ValueId, ValueId> gradients_;
};

}  // namespace octavo
