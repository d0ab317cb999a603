// A model has hundreds of small tensors, and each takes the same few kernels once a step. They are
// put in an order in which many calls of one kernel are ready together.
#include <algorithm>
#include <set>

#include "kernels/conv_check.h"
#include "kernels/gpu_launches.h"
#include "kernels/signatures.h"
#include "placement/gpu/fusions.h"

namespace octavo {
namespace {

// Per node: the earlier ones that write what it touches, or read what it overwrites.
std::vector<std::set<int>> Dependencies(const StepGraph& step, const std::vector<Node>& nodes,
                                        const Values& owners) {
  std::vector<std::set<int>> dependencies(nodes.size());
  std::vector<std::vector<int>> writers(step.values().size()), readers(step.values().size());
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    const auto follow = [&](const std::vector<int>& earlier) {
      dependencies[index].insert(earlier.begin(), earlier.end());
    };
    const auto memory = [&](ValueId output) { return node.op == kView ? output : owners[output]; };
    for (const ValueId id : node.inputs) {
      follow(writers[id]);
      follow(writers[owners[id]]);
    }
    for (const ValueId id : node.outputs) {
      follow(writers[memory(id)]);
      follow(readers[memory(id)]);
    }
    for (const ValueId id : node.inputs) readers[owners[id]].push_back(index);
    for (const ValueId id : node.outputs) writers[memory(id)].push_back(index);
  }
  return dependencies;
}

bool CanShare(const KernelSpec& spec) {
  return spec.name != kView && spec.name != kToHost && !ConvPassOf(spec);
}

// Calls that differ only in their shapes make the same launches in the same order.
std::string KindOf(KernelSpec spec) {
  for (TensorType& input : spec.inputs) input.shape.clear();
  for (TensorType& output : spec.outputs) output.shape.clear();
  return ToString(spec);
}

void EmitTogether(StepGraph& step, const std::vector<Node>& nodes,
                  const std::vector<int>& members) {
  const Node& first = nodes[members[0]];
  step.SetLayer(first.layer);
  if (members.size() == 1 || !CanShare(step.SpecOf(first))) {
    for (const int index : members)
      step.EmitInto(first.op, nodes[index].inputs, nodes[index].outputs, first.attributes);
    return;
  }
  Values inputs, outputs;
  for (const int index : members) {
    inputs.insert(inputs.end(), nodes[index].inputs.begin(), nodes[index].inputs.end());
    outputs.insert(outputs.end(), nodes[index].outputs.begin(), nodes[index].outputs.end());
  }
  step.EmitInto(first.op, inputs, outputs,
                first.attributes.With(SharedLaunchAttrs{static_cast<int>(members.size())}));
}

// Takes, time and again, the kind that has the greatest share of its calls ready.
void EmitProgram(StepGraph& step, const std::vector<Node>& nodes, const Values& owners) {
  const std::vector<std::set<int>> dependencies = Dependencies(step, nodes, owners);
  std::map<std::string, std::vector<int>> waiting;
  for (int index = 0; index < std::ssize(nodes); ++index)
    waiting[KindOf(step.SpecOf(nodes[index]))].push_back(index);
  std::vector<bool> done(nodes.size());
  const auto ready = [&](int index) {
    return std::ranges::all_of(dependencies[index], [&](int other) -> bool { return done[other]; });
  };
  const auto share_ready = [&](const auto& kind) {
    return static_cast<double>(std::ranges::count_if(kind.second, ready)) /
           static_cast<double>(kind.second.size());
  };
  while (!waiting.empty()) {
    const auto kind = std::ranges::max_element(waiting, {}, share_ready);
    std::vector<int>& calls = kind->second;
    const auto rest = std::stable_partition(calls.begin(), calls.end(), ready);
    const std::vector<int> members(calls.begin(), rest);
    calls.erase(calls.begin(), rest);
    if (calls.empty()) waiting.erase(kind);
    EmitTogether(step, nodes, members);
    for (const int index : members) done[index] = true;
  }
}

}  // namespace

void ShareLaunches(StepGraph& step) {
  const Values owners = step.Owners();
  std::map<Phase, std::vector<Node>> programs;
  for (Node& node : step.TakeNodes()) programs[node.phase].push_back(std::move(node));
  EmitProgram(step, programs[Phase::kPrepare], owners);
  for (const Node& node : programs[Phase::kMicroBatch]) {
    step.SetLayer(node.layer);
    step.EmitInto(node.op, node.inputs, node.outputs, node.attributes);
  }
  EmitProgram(step, programs[Phase::kUpdate], owners);
}

}  // namespace octavo
