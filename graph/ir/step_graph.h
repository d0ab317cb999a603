#pragma once

#include <numeric>

#include "graph/ir/graph.h"

namespace octavo {

// A row length that divides so many values, for a kernel that may see them in rows of any length.
// Long rows vectorize.
inline int64_t HandyColumns(int64_t elements) { return std::gcd(elements, 256 * 3 * 5 * 7); }

// The op of a node whose output is its input's memory under another shape.
inline constexpr char kView[] = "view";
// The ops of nodes that copy their input between the host and the device.
inline constexpr char kToHost[] = "to_host", kToDevice[] = "to_device";

// What a worker runs. Its nodes are kernels, on a micro-batch or on what all micro-batches share.
// Each must fit its kernel's signature when it is emitted.
class StepGraph : public Graph {
 public:
  // The micro-batches are those of all ranks.
  explicit StepGraph(int micro_batches = 1) : micro_batches_(micro_batches) {}

  KernelSpec SpecOf(const Node& node) const;
  // For each value, the one whose memory it has. That is itself, unless it is a view.
  Values Owners() const;

  void SetQParams(ValueId quantized, ValueId qparams) {
    mutable_value(quantized).qparams = qparams;
  }
  void SetType(ValueId id, TensorType type) { mutable_value(id).type = std::move(type); }
  void MoveToHost(ValueId id) { mutable_value(id).on_host = true; }

  // Adds a node with new outputs of the given types.
  Values EmitAll(const std::string& kernel, Values inputs, const std::vector<TensorType>& outputs,
                 Attributes attributes = {});
  ValueId Emit(const std::string& kernel, Values inputs, const TensorType& output,
               Attributes attributes = {});
  // Adds a node that writes to existing values.
  void EmitInto(const std::string& kernel, Values inputs, Values outputs,
                Attributes attributes = {});
  // For a kernel that moves its first input's values, which keep their scale and zero point.
  ValueId EmitMove(const std::string& kernel, Values inputs, Shape shape,
                   Attributes attributes = {});
  // These two return `x` itself if it has that shape or type.
  ValueId View(ValueId x, Shape shape);
  ValueId Cast(ValueId x, DType dtype);

  // The input that tells kernels their micro-batch: see ContextItem.
  ValueId Context();
  static constexpr char kContext[] = "context";
  // A float32 value of each of the step's micro-batches, side by side along a new first axis.
  ValueId Gather(ValueId x, const std::string& name = "");
  // The exact sum of a float32 value over the step's micro-batches.
  ValueId SumOverBatch(ValueId x);
  // Lets the ranks add the results of SumOverBatch in bf16.
  void AllowFastAllreduce();
  // Lets a device that is faster so round the gradients of integer layers to 8 bits.
  void AllowInt8Gradients() { allows_int8_gradients_ = true; }
  bool allows_int8_gradients() const { return allows_int8_gradients_; }
  // Holds a count for each SumOverBatch, which is not zero if an addend was out of range.
  static constexpr char kFaults[] = "faults";

  // Drops the nodes that no output and no persistent value depends on.
  void EliminateDeadCode();
  // Removes the nodes and leaves the values, for a pass that emits the nodes anew.
  std::vector<Node> TakeNodes() { return std::exchange(mutable_nodes(), {}); }

 private:
  int micro_batches_;
  bool allows_int8_gradients_ = false;
};

}  // namespace octavo
