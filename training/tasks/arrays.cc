#include "training/tasks/arrays.h"

#include "data/loader.h"

namespace octavo {

absl::Status CheckGivesArray(const ModelGraph& model, const Shape& shape,
                             const std::string& because) {
  const ValueId last = model.outputs().back();
  Shape given = {0};
  for (const ValueId output : model.outputs()) given[0] += model.type(output).elements();
  if (model.outputs().size() == 1) given = SampleShape(model.shape(last));
  Shape ours = given, wanted = shape;
  std::erase(ours, 1);
  std::erase(wanted, 1);
  if (Elements(ours) == Elements(wanted) &&
      (ours == wanted || ours.size() < 2 || wanted.size() < 2))
    return absl::OkStatus();
  return BadInput("model ends in %s, and gives %s, but %s %s. End it with %s.", model.LayerOf(last),
                  ToString(given), because, ToString(shape),
                  shape.size() == 1 ? absl::StrFormat("'dense: {units: %d}'", shape[0])
                                    : "a layer of that shape");
}

ValueId JoinedOutputs(StepGraph& step, const Values& outputs) {
  Shape all = {step.shape(outputs[0])[0], 0};
  Values rows;
  for (const ValueId output : outputs) {
    rows.push_back(step.View(output, {all[0], step.type(output).elements() / all[0]}));
    all[1] += step.type(rows.back()).columns();
  }
  return rows.size() == 1 ? rows[0] : step.EmitMove("concat", rows, all);
}

std::vector<float> JoinedOutputs(const SampleOutputs& outputs) {
  std::vector<float> all;
  for (const std::span<const float> output : outputs)
    all.insert(all.end(), output.begin(), output.end());
  return all;
}

ValueId LabelRows(StepGraph& step, ValueId rows, const Shape& label) {
  const Shape shape = step.shape(rows);
  // Before the data is open, its labels' shape is not known.
  return step.View(step.Named(Role::kInput, kLabels,
                              {DType::kFloat32, label.empty() ? shape : Batched(shape[0], label)}),
                   shape);
}

}  // namespace octavo
