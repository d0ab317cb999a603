#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "data/loader.h"
#include "graph/ir/step_graph.h"
#include "proto/plan.pb.h"
#include "worker/comm/allreduce.h"
#include "worker/profile.h"
#include "worker/worker.h"

namespace octavo {

// An output of a training step, beside StepGraph::kFaults: the loss of each sample of the batch.
inline constexpr char kLosses[] = "losses";

// Counts each start and each end of Executor::Start and Executor::Collect in this process, so it is
// odd during one.
inline std::atomic<int64_t> executor_turns = 0;

// Runs this rank's share of a plan, step after step.
class Executor {
 public:
  static absl::StatusOr<std::unique_ptr<Executor>> Create(const pb::Plan& plan, Worker& worker);

  const StepGraph& graph() const { return graph_; }
  Worker& worker() const { return worker_; }
  // The samples of steps [first_step, end_step) that this rank runs.
  Shard ShardOf(int64_t first_step, int64_t end_step) const;

  // Runs the first program. `settings` gives settings, and this rank's part of allreduced values
  // that no kernel writes.
  void Prepare(const TensorMap& settings);
  // Starts the other two. A plan that allreduces nothing may start again without Prepare. A pinned
  // batch must stay as it is until its step is collected.
  absl::Status Start(const Batch& batch, uint64_t seed);
  // Waits for the earliest step that is not collected yet, and makes its outputs those of Output.
  absl::Status Collect();
  absl::Status Run(const Batch& batch, uint64_t seed);
  // Whether one more step may start before the last is collected, so that a GPU never waits for
  // the host.
  bool CanRunAhead() const;

  // The seconds that a stream took for a micro-batch in the last Run. A GPU runs ahead of the host,
  // so there it is 0.
  double pace() const { return pace_; }

  // From now on it adds its times to `profile`. On a GPU it then waits for every kernel.
  void ProfileInto(Profile* profile) { profile_ = profile; }

  // An output of the step that was collected last. That of a micro-batch has one for each of this
  // rank's micro-batches, along a new first axis.
  const Tensor& Output(ValueId id) const { return results_[SlotOf(collected_ - 1)].outputs.at(id); }

 private:
  // A queue with its own copy of a space on each side, and the operands of each node that it runs.
  struct Stream {
    std::unique_ptr<Queue> queue, host_queue;
    DeviceMemory memory, host_memory;
    std::vector<std::vector<void*>> operands;
    absl::Status status;
    Profile profile;  // Of this step.

    bool ok() const { return status.ok() && queue->ok(); }
  };

  // Nodes of one kind that follow one another, with no bucket becoming ready among them.
  struct Segment {
    enum Kind { kDevice, kCopies, kHost } kind;
    std::string name;
    std::vector<int> nodes;
    int done = 0;  // How many nodes of the program have run after it.
  };
  using Program = std::vector<Segment>;

  // A step's outputs, and the queue that fetches those of its update program.
  struct Results {
    std::unique_ptr<Queue> queue;
    std::map<ValueId, Tensor> outputs;
  };

  Executor(const pb::Plan& plan, StepGraph graph, Worker& worker);
  absl::Status MakeKernels();
  absl::Status Allocate();
  Program Compile(const std::string& name, const google::protobuf::RepeatedField<int>& nodes,
                  std::span<Stream> streams);
  bool OnHost(const Node& node) const;
  char* Address(ValueId id, const Stream& stream) const;
  // Waits for the stream's queue, so that the host may use what it copies, and returns the host's.
  static Queue& HostQueue(Stream& stream);
  Queue& QueueFor(ValueId id, Stream& stream) const;
  void RunSegment(const Segment& segment, Stream& stream);
  void Profiled(Stream& stream, Queue& queue, const char* phase, const std::string& op,
                absl::FunctionRef<void()> work) const;
  const char* PhaseOf(int node) const;
  void CollectProfiles();
  void SetWeights();
  // Has the streams call work(i, stream) for each i below `count`, and the main queue follow them.
  // The work itself follows the main queue, as late as it can.
  void OnStreams(int count, absl::FunctionRef<void(int, Stream&)> work);
  void RunMicroBatch(int index, Stream& stream, const Batch& batch, uint64_t seed);

  size_t SlotOf(int64_t step) const { return step % results_.size(); }
  absl::Status Finish();
  // A GPU's first runs load kernels, allocate and capture, each of which may wait for the device.
  // No sum may be under way then, since that wait would have no deadline.
  bool WarmingUp() const { return worker_.gpu != nullptr && started_ < 2; }

  const pb::Plan plan_;
  const pb::Plan::Share share_;
  const StepGraph graph_;
  Worker& worker_;

  DeviceMemory allreduce_memory_;
  std::map<ValueId, DeviceMemory> state_;
  Stream main_;  // Its space is the step's.
  std::vector<Stream> streams_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // Per node.
  std::vector<std::string> op_names_;             // Per node, for profiles.
  Program prepare_, micro_batch_, update_;
  std::unique_ptr<Allreduce> allreduce_;
  std::optional<FastAllreduce> fast_allreduce_;
  std::vector<std::array<int64_t, kContextSize>> contexts_;  // Per micro-batch.
  std::vector<Results> results_;         // One for each step that can be under way.
  int64_t started_ = 0, collected_ = 0;  // Steps.
  bool has_micro_batch_outputs_ = false;
  double pace_ = 0;
  Profile* profile_ = nullptr;
  int last_forward_ = 0;  // The node that stores the losses.
};

}  // namespace octavo
