#pragma once

#include <string>
#include <vector>

#include "data/loader.h"
#include "kernels/gpu_survey.h"
#include "models/builder.h"
#include "quant/quantized_model.h"
#include "worker/executor.h"

namespace octavo {

// The model that `yaml`, the `model` key of a job, describes. It may use the example plug-in.
NewModel ModelFrom(const std::string& yaml);

// Layers named "float_..." are left in float.
QuantizedModel QuantizedForTest(const ModelGraph& model, Scheme scheme = {});

enum class Form { kLiveStatistics, kFrozenStatistics, kQuantized };

enum class Kernels { kFast, kPortable, kGpu };

// The GPU that tests run on: a real one, or the one that $OCTAVO_GPU_BACKEND simulates.
const GpuSurvey& TestGpus();

struct Pass {
  double loss = 0;
  Tensor logits;
  TensorMap gradients;
};

// Changes a step after its ops are placed.
using Tamper = std::function<void(StepGraph&)>;

// Runs a model forward and backward on one fixed batch of random samples.
class ModelRunner {
 public:
  ModelRunner(const ModelGraph& model, Form form, DType precision = DType::kFloat32,
              Kernels kernels = Kernels::kFast, int micro_batch = 4, const Tamper& tamper = nullptr,
              Scheme scheme = {});

  Pass Run(const TensorMap& tensors);
  // `tensors` with ranges that hold the batch.
  TensorMap Calibrated(const TensorMap& tensors);

 private:
  static constexpr int kMicroBatches = 2;

  Values AddSamples(StepGraph& step) const;
  std::unique_ptr<Executor> Launch(StepGraph& step, const Tamper& tamper = nullptr);

  const ModelGraph& model_;
  QuantizedModel quantized_;
  int micro_batch_;
  Communicator communicator_;
  Worker worker_;
  Batch batch_;
  std::unique_ptr<Executor> executor_;
  ValueId logits_, losses_;
  std::map<ValueId, ValueId> gradients_;
};

}  // namespace octavo
