// One graph type serves from the model to the plan. A model's nodes are ops (graph/ops/op.h) on one
// sample. A step's nodes are kernels, on a micro-batch or on what all micro-batches share.
#pragma once

#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "kernels/call.h"

namespace octavo {

// The name of a model's input, which is no layer's.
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
  kExchanged,  // Written by micro-batches, and read once it is summed over all ranks.
};

// The three programs of a step. A node runs in the earliest that has all its inputs.
enum class Phase { kPrepare, kMicroBatch, kUpdate };

struct Value {
  TensorType type;
  Role role = Role::kComputed;
  std::string name;  // Unique, or empty.
  Tensor data;       // Of a constant.
  Phase phase = Phase::kPrepare;
  int producer = -1;     // The node of a computed value.
  ValueId grid = kNone;  // Of codes.

  bool on_host = false;  // In a step for a GPU: in the host's memory.

  bool persistent() const { return role == Role::kParameter || role == Role::kState; }
  // In a model: whether it is the same for every sample.
  bool fixed() const { return persistent() || role == Role::kConstant; }
};

struct Node {
  std::string op;
  std::string layer;
  Values inputs;
  Values outputs;
  Attributes attributes;
  Phase phase = Phase::kPrepare;
};

// A row length that divides so many values, for a kernel to which any will do. A long one
// vectorizes.
inline int64_t HandyColumns(int64_t elements) { return std::gcd(elements, 256 * 3 * 5 * 7); }

// The op of a node whose output is its input's memory under another shape.
inline constexpr char kView[] = "view";
// The ops of nodes that copy their input between the host and the device.
inline constexpr char kToHost[] = "to_host", kToDevice[] = "to_device";

// Nodes are in an order in which they can run. Adding to a graph invalidates references into it.
class Graph {
 public:
  Graph() = default;
  // For a step of so many micro-batches, over all ranks. Each node that is added to it must fit its
  // kernel's signature.
  explicit Graph(int micro_batches) : micro_batches_(micro_batches), is_step_(true) {}

  const std::vector<Value>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const Value& value(ValueId id) const { return values_[id]; }
  TensorType type(ValueId id) const { return values_[id].type; }
  Shape shape(ValueId id) const { return values_[id].type.shape; }
  const Node& producer(ValueId id) const { return nodes_[values_[id].producer]; }
  ValueId Find(const std::string& name) const;
  Values WithRole(Role role) const;
  KernelSpec SpecOf(const Node& node) const;
  // Per value: the one whose memory it has. That is itself, unless it is a view.
  Values Owners() const;

  // What is read after the graph has run.
  const Values& outputs() const { return outputs_; }
  void AddOutput(ValueId id) { outputs_.push_back(id); }
  void ClearOutputs() { outputs_.clear(); }

  // The layer that new nodes belong to.
  const std::string& layer() const { return layer_; }
  void SetLayer(std::string layer) { layer_ = std::move(layer); }
  void SetGrid(ValueId codes, ValueId grid) { values_[codes].grid = grid; }

  void SetShape(ValueId id, Shape shape) { values_[id].type.shape = std::move(shape); }
  void SetType(ValueId id, TensorType type) { values_[id].type = std::move(type); }
  void MoveToHost(ValueId id) { values_[id].on_host = true; }

  // The value of that name, which is added if it is new.
  ValueId Named(Role role, const std::string& name, const TensorType& type);
  ValueId Constant(Tensor data);
  ValueId AddValue(Value value);

  // Adds a node with new outputs of the given types.
  Values EmitAll(const std::string& op, Values inputs, const std::vector<TensorType>& outputs,
                 Attributes attributes = {});
  ValueId Emit(const std::string& op, Values inputs, const TensorType& output,
               Attributes attributes = {});
  // Adds a node that writes to existing values.
  void EmitInto(const std::string& op, Values inputs, Values outputs, Attributes attributes = {});
  ValueId View(ValueId x, Shape shape);
  // `x` itself if it has that type.
  ValueId Cast(ValueId x, DType dtype);

  // The input that tells kernels their micro-batch: see ContextItem.
  ValueId Context();
  static constexpr char kContext[] = "context";
  // A float32 value of each of the step's micro-batches, side by side along a new first axis.
  ValueId Gather(ValueId x, const std::string& name = "");
  // The exact sum of a float32 value over the step's micro-batches.
  ValueId SumOverBatch(ValueId x);
  // Lets the ranks add those sums in bf16.
  void AllowFastSums();
  static constexpr char kFast[] = "fast";
  // Holds a count for each SumOverBatch, which is not zero if an addend was out of range.
  static constexpr char kFaults[] = "faults";

  // Drops the nodes that no output and no persistent value depends on.
  void Prune();
  // Leaves the values, for a pass that emits the nodes anew.
  std::vector<Node> TakeNodes() { return std::exchange(nodes_, {}); }
  void Replace(int index, Node node) { nodes_[index] = std::move(node); }

 private:
  int micro_batches_ = 1;
  bool is_step_ = false;
  std::vector<Value> values_;
  std::vector<Node> nodes_;
  Values outputs_;
  std::map<std::string, ValueId> names_;
  std::string layer_;
};

}  // namespace octavo
