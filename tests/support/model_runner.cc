#include "support/model_runner.h"

#include "base/random.h"
#include "graph/ops/losses.h"
#include "graph/passes/differentiate.h"
#include "graph/passes/lower.h"
#include "kernels/tuned_shapes.h"
#include "models/build_model.h"
#include "models/model.h"
#include "orchestrator/job/load.h"
#include "placement/cluster.h"
#include "placement/memory_plan.h"
#include "placement/this_rank.h"
#include "quant/algorithms/range_search.h"
#include "quant/lowering.h"
#include "quant/quantized_model.h"
#include "support/testing.h"

namespace octavo {

NewModel ModelFrom(const std::string& yaml) {
  const TempFolder folder;
  const Path file = folder.Write(
      "job.yaml",
      "{data: {train: {synthetic: {samples: 1}}}, train: {batch: 1, stages: {mode: ptq}}}");
  const Job job = Must(
      LoadJob(file, {.assignments = {"model=" + yaml,
                                     "plugins=" + (BuildFolder() / "lib/libsnake.so").string()}}));
  return Must(BuildModel(job.spec.model(), 10));
}

QuantizedModel QuantizedForTest(const ModelGraph& model, Scheme scheme) {
  pb::Quantization::Layers& layers = *scheme.job.add_layers();
  layers.set_key("float_*");
  layers.mutable_value()->set_float_(true);
  return {model, std::move(scheme)};
}

const GpuSurvey& TestGpus() {
  static const GpuSurvey kSurvey = SurveyGpus();
  OCTAVO_CHECK(!kSurvey.gpus.empty() || std::getenv("OCTAVO_REQUIRE_GPU") == nullptr);
  return kSurvey;
}

ModelRunner::ModelRunner(const ModelGraph& model, Form form, DType precision, Kernels kernels,
                         int micro_batch, const Tamper& tamper, Scheme scheme)
    : model_(model),
      quantized_(QuantizedForTest(model, std::move(scheme))),
      micro_batch_(micro_batch),
      worker_(communicator_, 2,
              kernels == Kernels::kGpu ? Must(TestGpus().library->NewBackend(TestGpus().gpus[0]))
                                       : nullptr,
              kernels == Kernels::kPortable ? CpuKernels::kPortable : CpuKernels::kFast) {
  const int batch = micro_batch_ * kMicroBatches;
  const Random random(1, RandomUse::kSynthetic);
  uint64_t counter = 0;
  batch_.tensors[kLabels] = Tensor({DType::kInt32, {batch}});
  for (const ValueId id : model.inputs()) {
    Tensor& samples = batch_.tensors[model.LayerOf(id)] =
        Tensor({model.type(id).dtype, Batched(batch, SampleShape(model.shape(id)))});
    if (model.HoldsIndices(id)) {
      for (int32_t& x : samples.values<int32_t>())
        x = static_cast<int32_t>(random.Bits(counter++) % InputsOf(model)[0].entries);
    } else {
      for (float& x : samples.values<float>()) x = 8 * random.Uniform(counter++) - 3;
    }
  }
  for (int32_t& label : batch_.tensors[kLabels].values<int32_t>()) {
    label = static_cast<int32_t>(random.Bits(counter++) % model.type(model.outputs()[0]).columns());
  }

  StepGraph g(kMicroBatches);
  const Values x = AddSamples(g);
  const Lowering to = {g, true, [&](const std::string&) { return form == Form::kLiveStatistics; }};
  logits_ = form == Form::kQuantized
                ? LowerQuantized(quantized_, g, x, QuantizedUse::kTraining).outputs[0]
                : LowerFloat(model, to, x, precision)[0];
  losses_ = CrossEntropy(g, logits_,
                         g.Named(Role::kInput, kLabels, {DType::kInt32, {micro_batch_}}), 0.1);
  const ValueId ones = g.Constant(FloatVector(std::vector<float>(micro_batch_, 1)));
  gradients_ = Differentiate(g, losses_, ones, g.WithRole(Role::kParameter), precision);
  g.AddOutput(logits_);
  g.AddOutput(losses_);
  for (const auto& [parameter, gradient] : gradients_) g.AddOutput(gradient);
  executor_ = Launch(g, tamper);
}

Values ModelRunner::AddSamples(StepGraph& step) const {
  Values inputs;
  for (const ValueId id : model_.inputs())
    inputs.push_back(
        step.Named(Role::kInput, model_.LayerOf(id),
                   {model_.type(id).dtype, Batched(micro_batch_, SampleShape(model_.shape(id)))}));
  return inputs;
}

std::unique_ptr<Executor> ModelRunner::Launch(StepGraph& step, const Tamper& tamper) {
  FuseRequantization(step);
  step.EliminateDeadCode();
  if (worker_.gpu != nullptr)
    PlaceAndFuse(step, {.on_gpus = true,
                        .tuned_kernels = TestGpus().gpus[0].capability >= kOldestTunedCapability});
  if (tamper) tamper(step);
  pb::Plan plan = PlanMemory(step);
  ShareOut(AssignThreads({ReportThisRank(worker_.pool.size())}), kMicroBatches, plan);
  return Must(Executor::Create(plan, worker_));
}

Pass ModelRunner::Run(const TensorMap& tensors) {
  Must(worker_.state.Load(tensors));
  executor_->Prepare({});
  Must(executor_->Run(batch_, 0));
  Pass pass = {.logits = executor_->Output(logits_)};
  for (const float loss : executor_->Output(losses_).values<float>()) pass.loss += loss;
  for (const auto& [parameter, gradient] : gradients_) {
    pass.gradients[executor_->graph().value(parameter).name] = executor_->Output(gradient);
  }
  return pass;
}

TensorMap ModelRunner::Calibrated(const TensorMap& tensors) {
  Must(worker_.state.Load(tensors));
  StepGraph g(kMicroBatches);
  Statistics statistics(quantized_);
  g.AddOutput(statistics.EmitMinMax(g, AddSamples(g)));
  const std::unique_ptr<Executor> executor = Launch(g);
  executor->Prepare({});
  Must(executor->Run(batch_, 0));
  statistics.AddMinMax(executor->Output(g.outputs()[0]).values<float>());
  TensorMap calibrated =
      ChooseRanges({quantized_, statistics, tensors}, RangeSearch::kMinMax).ranges;
  calibrated.merge(Must(worker_.state.Save()));
  return calibrated;
}

}  // namespace octavo
