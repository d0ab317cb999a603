// The storage that a ModelGraph and a StepGraph have in common.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/layout.h"
#include "base/status.h"
#include "base/tensor.h"
#include "kernels/call.h"

namespace octavo {

namespace pb {
class Graph;
}

// The name of a model's input, if it has only one. No layer may have it.
inline constexpr char kModelInput[] = "input";

// What a run keeps beside its model, such as the optimizer's state, has a slash in its name.
inline bool IsRunState(const std::string& tensor) { return tensor.find('/') != std::string::npos; }

using ValueId = int;
using Values = std::vector<ValueId>;
inline constexpr ValueId kNone = -1;

enum class Role {
  kComputed,
  kInput,      // Uploaded for each micro-batch.
  kSetting,    // Uploaded for each step.
  kParameter,  // Lasts from step to step, and learns from its gradient.
  kState,      // Lasts from step to step.
  kConstant,
  kAllreduced,  // Written by micro-batches, and read once it is summed over all ranks.
};

// The three programs of a step. A node runs in the earliest that has all its inputs.
enum class Phase { kPrepare, kMicroBatch, kUpdate };

struct Value {
  TensorType type;
  Role role = Role::kComputed;
  std::string name;                // Unique, or empty.
  Tensor data;                     // Of a constant.
  Layout layout = Layout::kPlain;  // Only a model's values say this.
  int producer = -1;               // The node of a computed value.

  // Only a step's values have these.
  Phase phase = Phase::kPrepare;
  ValueId qparams = kNone;  // The scale and zero point of a quantized activation.
  bool on_host = false;     // Whether a step for a GPU keeps it in the host's memory.

  bool persistent() const { return role == Role::kParameter || role == Role::kState; }
  // In a model: whether it is the same for every sample.
  bool fixed() const { return persistent() || role == Role::kConstant; }
};

struct Node {
  std::string op;  // In a step, the name of a kernel.
  std::string layer;
  Values inputs;
  Values outputs;
  Attributes attributes;
  Phase phase = Phase::kPrepare;

  template <TypedAttributes T>
  T attrs() const {
    return attributes.As<T>();
  }
};

// Nodes are in an order in which they can run. Adding to a graph invalidates references into it.
class Graph {
 public:
  const std::vector<Value>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Value& value(ValueId id) const { return values_[id]; }
  TensorType type(ValueId id) const { return values_[id].type; }
  Shape shape(ValueId id) const { return values_[id].type.shape; }
  const Node& producer(ValueId id) const { return nodes_[values_[id].producer]; }
  // kNone if no value has that name.
  ValueId Find(const std::string& name) const;
  Values WithRole(Role role) const;

  // What is read after the graph has run.
  const Values& outputs() const { return outputs_; }
  void AddOutput(ValueId id) { outputs_.push_back(id); }
  void ClearOutputs() { outputs_.clear(); }

  // The layer that new nodes belong to.
  const std::string& layer() const { return layer_; }
  void SetLayer(std::string layer) { layer_ = std::move(layer); }

  // The value of that name, which is added if it is new.
  ValueId Named(Role role, const std::string& name, const TensorType& type,
                Layout layout = Layout::kPlain);
  ValueId Constant(Tensor data, Layout layout = Layout::kPlain);
  ValueId AddValue(Value value);
  // For a value without a name.
  void SetName(ValueId id, const std::string& name) { values_[names_[name] = id].name = name; }
  void Replace(int index, Node node) { nodes_[index] = std::move(node); }

 protected:
  Graph() = default;

  Value& mutable_value(ValueId id) { return values_[id]; }
  std::vector<Node>& mutable_nodes() { return nodes_; }
  // Adds a node that writes to existing values.
  void AddNode(const std::string& op, Values inputs, Values outputs, Attributes attributes);

 private:
  friend absl::Status ReadGraph(const pb::Graph& proto, Graph& graph);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  Values outputs_;
  std::map<std::string, ValueId> names_;
  std::string layer_;
};

}  // namespace octavo
