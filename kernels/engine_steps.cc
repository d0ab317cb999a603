#include "kernels/engine_steps.h"

#include "kernels/conv_check.h"

namespace octavo {
namespace {

TensorType Images(DType dtype, int64_t pixels, int groups, int channels) {
  return {dtype, {pixels * groups, 1, 1, channels / groups}};
}

TensorType Filters(DType dtype, const ConvShape& s) {
  return {dtype, {s.groups, s.group_outputs(), s.window.taps(), s.group_inputs()}};
}

EngineSteps::Step Repack(const TensorType& from, const TensorType& to) {
  return from == to ? EngineSteps::Step() : KernelSpec{"repack", {from}, {to}};
}

}  // namespace

bool WantsEngine(const KernelSpec& spec) {
  const std::optional<ConvPass> pass = ConvPassOf(spec);
  return pass && !ConvShapeOf(*pass, spec).depthwise();
}

KernelSpec WithoutEngine(KernelSpec spec) {
  if (ConvPassOf(spec) && !WantsEngine(spec)) spec.name = "depthwise_" + spec.name;
  return spec;
}

EngineProblem ProblemOf(const KernelSpec& spec) {
  const ConvPass pass = *ConvPassOf(spec);
  const DType operands = pass == ConvPass::kAccumulators ? DType::kInt8 : spec.inputs[0].dtype;
  ConvShape s = ConvShapeOf(pass, spec);
  // Tensor cores read 16 bytes at a time. A first layer's few bytes are cheaper left at four.
  const int64_t lanes = operands == DType::kFloat32 ? 1 : 16 / SizeOf(operands);
  const int64_t input_lanes =
      operands == DType::kInt8 && s.groups == 1 && s.inputs <= 4 ? 4 : lanes;
  s.inputs = s.groups * static_cast<int>(RoundUp(s.group_inputs(), input_lanes));
  s.outputs = s.groups * static_cast<int>(RoundUp(s.group_outputs(), lanes));
  for (WindowAxis* axis : {&s.window.y, &s.window.x}) {
    if (pass != ConvPass::kAccumulators) continue;
    axis->in = axis->padded();
    axis->before = axis->after = 0;
  }
  return {pass, s, operands, spec.outputs[0].dtype};
}

EngineSteps StepsOf(const KernelSpec& spec) {
  const EngineProblem problem = ProblemOf(spec);
  const ConvShape s = ConvShapeOf(problem.pass, spec), &wide = problem.shape;
  const auto x = [&](const ConvShape& of) {
    return Images(problem.operands, s.window.input_pixels(), s.groups, of.inputs);
  };
  const auto y = [&](const ConvShape& of) {
    return Images(problem.operands, s.window.output_pixels(), s.groups, of.outputs);
  };
  if (problem.pass == ConvPass::kWeightGradient) {
    return {.first = Repack(y(s), y(wide)),
            .second = Repack(x(s), x(wide)),
            .last = Repack(Filters(DType::kFloat32, wide), Filters(DType::kFloat32, s))};
  }
  const EngineSteps::Step weights =
      Repack(Filters(spec.inputs[1].dtype, s), Filters(problem.operands, wide));
  if (problem.pass == ConvPass::kForward)
    return {.weights = weights, .first = Repack(x(s), x(wide)), .last = Repack(y(wide), y(s))};
  if (problem.pass == ConvPass::kInputGradient)
    return {.weights = weights, .first = Repack(y(s), y(wide)), .last = Repack(x(wide), x(s))};
  const Window& w = wide.window;
  const TensorType per_filter = {DType::kInt32, {s.outputs}};
  const TensorType padded = {DType::kInt8,
                             {w.batch, w.y.in, w.x.in, s.groups, wide.group_inputs()}},
                   sums = {DType::kInt32, {w.output_pixels(), s.groups, wide.group_outputs()}};
  return {
      .weights = weights,
      .shortfall = KernelSpec{"signed_shortfall", {spec.inputs[1]}, {per_filter}},
      .first =
          KernelSpec{"signed_values", {spec.inputs[0], spec.inputs[2]}, {padded}, spec.attributes},
      .last = KernelSpec{"unsigned_sums", {sums, per_filter}, spec.outputs}};
}

}  // namespace octavo
