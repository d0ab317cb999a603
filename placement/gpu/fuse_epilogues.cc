#include <algorithm>

#include "graph/passes/rewriting.h"
#include "placement/gpu/fusions.h"

namespace octavo {
namespace {

// A convolution requantizes its accumulators while they are in registers.
void FuseAccumulatorsAndRequantization(StepGraph& step) {
  Rewriting old(step);
  old.Run([&](const Node& node) {
    if (node.op != "tuned_requantize" || old.Readers(node.inputs[0]).size() > 1) return false;
    for (const std::string kind : {"tuned_conv", "tuned_depthwise"}) {
      const Node* conv = old.Producer(node.inputs[0], kind + "_accumulators");
      if (conv == nullptr) continue;
      Values inputs = conv->inputs;
      inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
      step.EmitInto(kind + "_requantize", inputs, node.outputs,
                    node.attributes.With(conv->attrs<WindowAttrs>()));
      return true;
    }
    return false;
  });
}

// The last inputs of a kernel with a gradient's epilogue, counted from the end.
enum EpilogueInput { kAddend = -3, kMask, kBranchMask };

bool IsPresent(const StepGraph& step, ValueId id) { return step.type(id).elements() > 0; }

bool HasGradientEpilogue(const Node& node) {
  return node.op == "tuned_pass_gradient" || node.op == "tuned_conv_input_gradient" ||
         node.op == "tuned_depthwise_input_gradient" || node.op == "tuned_max_pool_gradient";
}

// The kernel that makes a gradient adds the other readers' gradient to it, and applies the mask.
void FuseGradientEpilogues(StepGraph& step) {
  Rewriting old(step);
  const auto present = [&](ValueId id) { return IsPresent(step, id); };
  const auto fuse = [&](const Node& node, ValueId gradient, ValueId addend) {
    if (step.value(gradient).producer < 0 || old.Readers(gradient).size() > 1) return false;
    Node producer = step.producer(gradient);  // It may be a fused one itself.
    if (!HasGradientEpilogue(producer)) return false;
    ValueId &its_addend = producer.inputs.end()[kAddend], &its_mask = producer.inputs.end()[kMask];
    if (present(its_mask) || (present(its_addend) && present(addend))) return false;
    if (present(addend)) its_addend = addend;
    its_mask = node.inputs.end()[kMask];
    step.SetLayer(producer.layer);
    step.EmitInto(producer.op, producer.inputs, node.outputs, producer.attributes);
    return true;
  };
  old.Run([&](const Node& node) {
    return node.op == "tuned_pass_gradient" && (fuse(node, node.inputs[0], node.inputs[1]) ||
                                                fuse(node, node.inputs[1], node.inputs[0]));
  });
}

// The gradient of an addition has two readers. The kernel that makes it also masks it for one.
void FuseBranchMasks(StepGraph& step) {
  Rewriting old(step);
  old.Run([&](Node node) {
    if (!HasGradientEpilogue(node)) return false;
    for (const Node* reader : old.Readers(node.outputs[0])) {
      if (reader->op != "tuned_pass_gradient" || IsPresent(step, reader->inputs.end()[kAddend]))
        continue;
      node.inputs.end()[kBranchMask] = reader->inputs.end()[kMask];
      node.outputs[1] = reader->outputs[0];
      step.EmitInto(node.op, node.inputs, node.outputs, node.attributes);
      old.Drop(*reader);
      return true;
    }
    return false;
  });
}

// The weight gradient has the output's gradient at hand, and sums it for the bias as well.
void FuseBiasGradients(StepGraph& step) {
  Rewriting old(step);
  std::map<const Node*, ValueId> bias_sums;
  std::set<const Node*> fused;
  for (const Node& node : old.nodes()) {
    if (node.op != "tuned_conv_weight_gradient" && node.op != "tuned_depthwise_weight_gradient")
      continue;
    const ValueId dy = node.inputs[0];
    const auto sums = std::ranges::find(old.Readers(dy), "column_sums", &Node::op);
    if (sums == old.Readers(dy).end() ||
        step.type((*sums)->outputs[0]).elements() != step.type(dy).columns())
      continue;
    const Node* accumulate = old.SoleReader((*sums)->outputs[0], "accumulate");
    if (accumulate == nullptr || !fused.insert(accumulate).second) continue;
    bias_sums[&node] = accumulate->outputs[0];
    old.Drop(*accumulate);
  }
  old.Run([&](const Node& node) {
    if (!bias_sums.contains(&node)) return false;
    step.EmitInto(node.op, node.inputs, {node.outputs[0], bias_sums[&node], node.outputs[2]},
                  node.attributes);
    return true;
  });
}

}  // namespace

void FuseEpilogues(StepGraph& step) {
  FuseAccumulatorsAndRequantization(step);
  FuseGradientEpilogues(step);
  FuseBranchMasks(step);
  FuseBiasGradients(step);
}

}  // namespace octavo
