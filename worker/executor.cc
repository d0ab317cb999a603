#include "worker/executor.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/stopwatch.h"
#include "graph/ir/serialize.h"
#include "kernels/cpu/library_time.h"

namespace octavo {

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const pb::Plan& plan, Worker& worker) {
  StepGraph graph;
  RETURN_IF_ERROR(ReadGraph(plan.graph(), graph));
  std::unique_ptr<Executor> executor(new Executor(plan, std::move(graph), worker));
  // Kernels come first, since their checks borrow memory that the streams will then hold.
  RETURN_IF_ERROR(executor->MakeKernels());
  RETURN_IF_ERROR(executor->Allocate());
  executor->prepare_ = executor->Compile("prepare", plan.prepare(), {&executor->main_, 1});
  executor->micro_batch_ = executor->Compile("micro-batch", plan.micro_batch(), executor->streams_);
  executor->update_ = executor->Compile("update", plan.update(), {&executor->main_, 1});
  return executor;
}

Executor::Executor(const pb::Plan& plan, StepGraph graph, Worker& worker)
    : plan_(plan),
      share_(plan.shares(worker.communicator.rank())),
      graph_(std::move(graph)),
      worker_(worker),
      streams_(share_.streams()),
      kernels_(graph_.nodes().size()),
      op_names_(graph_.nodes().size()),
      contexts_(share_.count()),
      results_(worker.gpu != nullptr ? 2 : 1) {
  const ValueId losses = graph_.Find(kLosses);
  last_forward_ = static_cast<int>(
      std::ranges::find(graph_.nodes(), Values{losses}, &Node::outputs) - graph_.nodes().begin());
  for (ValueId id : graph_.outputs()) {
    TensorType type = graph_.type(id);
    if (graph_.value(id).phase == Phase::kMicroBatch) {
      type.shape = Batched(share_.count(), type.shape);
      has_micro_batch_outputs_ = true;
    }
    for (Results& results : results_) results.outputs[id] = Tensor(type);
  }
  for (Results& results : results_)
    results.queue = worker.device().NewQueue(Backend::QueueKind::kMain);
}

absl::Status Executor::MakeKernels() {
  std::vector<int> computing;
  std::vector<KernelSpec> on_device;
  for (const auto* nodes : {&plan_.prepare(), &plan_.micro_batch(), &plan_.update()}) {
    if (nodes == &plan_.micro_batch() && streams_.empty()) continue;
    for (const int index : *nodes) {
      const Node& node = graph_.nodes()[index];
      if (node.op == kToHost || node.op == kToDevice) continue;
      computing.push_back(index);
      if (!OnHost(node)) on_device.push_back(graph_.SpecOf(node));
    }
  }
  worker_.device().Precompile(on_device);
  for (const int index : computing) {
    const Node& node = graph_.nodes()[index];
    Backend& backend = OnHost(node) ? *worker_.host : worker_.device();
    ASSIGN_OR_RETURN(kernels_[index], backend.NewKernel(graph_.SpecOf(node)));
    const std::string provider = worker_.gpu != nullptr ? kernels_[index]->provider() : "";
    op_names_[index] = provider.empty() ? node.op : node.op + " by " + provider;
  }
  return absl::OkStatus();
}

absl::Status Executor::Allocate() {
  const auto equip = [&](Stream& stream, Backend::QueueKind kind, int64_t bytes,
                         int64_t host_bytes) -> absl::Status {
    stream.queue = worker_.device().NewQueue(kind);
    stream.host_queue = worker_.host->NewQueue(Backend::QueueKind::kMain);
    stream.operands.resize(kernels_.size());
    ASSIGN_OR_RETURN(stream.memory, worker_.device().Allocate(bytes));
    ASSIGN_OR_RETURN(stream.host_memory, worker_.host->Allocate(host_bytes));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      equip(main_, Backend::QueueKind::kMain, plan_.step_bytes(), plan_.host_step_bytes()));
  for (Stream& stream : streams_)
    RETURN_IF_ERROR(equip(stream, Backend::QueueKind::kStream, plan_.stream_bytes(),
                          plan_.host_stream_bytes()));
  ASSIGN_OR_RETURN(allreduce_memory_, worker_.device().Allocate(plan_.allreduce_bytes()));
  ASSIGN_OR_RETURN(allreduce_, Allreduce::Create(plan_, share_.count(), allreduce_memory_.get(),
                                                 worker_.device(), *worker_.collective));
  if (plan_.fast_bytes() > 0 && worker_.communicator.size() > 1) {
    ASSIGN_OR_RETURN(fast_allreduce_,
                     FastAllreduce::Create(plan_, allreduce_memory_.get(), worker_.device()));
  }
  for (ValueId id = 0; id < plan_.locations_size(); ++id) {
    const Value& value = graph_.value(id);
    if (!plan_.locations(id).has_space()) continue;
    if (value.persistent()) {
      ASSIGN_OR_RETURN(state_[id], worker_.state.Get(value.name, value.type));
    } else if (value.role == Role::kConstant) {
      main_.queue->Upload(Address(id, main_), value.data.data(), value.type.bytes());
    }
  }
  return main_.queue->Finish();
}

Executor::Program Executor::Compile(const std::string& name,
                                    const google::protobuf::RepeatedField<int>& nodes,
                                    std::span<Stream> streams) {
  Program program;
  for (int at = 0; at < nodes.size() && !streams.empty(); ++at) {
    const int index = nodes[at];
    const Node& node = graph_.nodes()[index];
    const Segment::Kind kind = node.op == kToHost || node.op == kToDevice ? Segment::kCopies
                               : OnHost(node)                             ? Segment::kHost
                                                                          : Segment::kDevice;
    const bool ends_bucket =
        node.phase == Phase::kMicroBatch && worker_.communicator.size() > 1 &&
        std::ranges::binary_search(plan_.buckets(), at, {}, &pb::Plan::Bucket::ready);
    if (program.empty() || program.back().kind != kind || ends_bucket)
      program.push_back({kind, absl::StrCat(name, " ", program.size())});
    program.back().nodes.push_back(index);
    program.back().done = at + 1;
    for (Stream& stream : streams) {
      for (ValueId id : node.inputs) stream.operands[index].push_back(Address(id, stream));
      for (ValueId id : node.outputs) stream.operands[index].push_back(Address(id, stream));
    }
  }
  return program;
}

bool Executor::OnHost(const Node& node) const { return graph_.value(node.outputs[0]).on_host; }

char* Executor::Address(ValueId id, const Stream& stream) const {
  const pb::Plan::Location& location = plan_.locations(id);
  if (location.space() == pb::Plan::STATE) return state_.at(location.owner()).get();
  if (location.space() == pb::Plan::ALLREDUCE) return allreduce_memory_.get() + location.offset();
  const Stream& holder = location.space() == pb::Plan::STEP ? main_ : stream;
  return (graph_.value(id).on_host ? holder.host_memory : holder.memory).get() + location.offset();
}

Shard Executor::ShardOf(int64_t first_step, int64_t end_step) const {
  const int64_t size = graph_.shape(graph_.Find(kSamples))[0];
  const pb::Plan::Share& last = *plan_.shares().rbegin();
  return {.batch = (last.first() + last.count()) * size,
          .first = share_.first() * size,
          .count = share_.count() * size,
          .first_step = first_step,
          .end_step = end_step};
}

Queue& Executor::HostQueue(Stream& stream) {
  stream.status.Update(stream.queue->Finish());
  return *stream.host_queue;
}

Queue& Executor::QueueFor(ValueId id, Stream& stream) const {
  return graph_.value(id).on_host ? HostQueue(stream) : *stream.queue;
}

const char* Executor::PhaseOf(int node) const {
  const Phase phase = graph_.nodes()[node].phase;
  return phase == Phase::kPrepare  ? "prepare"
         : phase == Phase::kUpdate ? "update"
         : node <= last_forward_   ? "forward"
                                   : "backward";
}

void Executor::Profiled(Stream& stream, Queue& queue, const char* phase, const std::string& op,
                        absl::FunctionRef<void()> work) const {
  if (profile_ == nullptr) return work();
  const double before = library_seconds;
  const Stopwatch stopwatch;
  work();
  stream.status.Update(queue.Finish());
  const double seconds = stopwatch.Seconds();
  stream.profile.phases[phase] += seconds;
  if (!op.empty()) stream.profile.ops[op] += seconds;
  stream.profile.in_library += library_seconds - before;
}

// A GPU's streams have run one after the other.
void Executor::CollectProfiles() {
  profile_->Add(std::exchange(main_.profile, {}), 1);
  for (Stream& stream : streams_)
    profile_->Add(std::exchange(stream.profile, {}),
                  worker_.gpu != nullptr ? 1 : 1.0 / share_.streams());
}

void Executor::RunSegment(const Segment& segment, Stream& stream) {
  const auto launch_on = [&](Queue& queue) {
    for (const int node : segment.nodes) {
      Profiled(stream, queue, PhaseOf(node), op_names_[node],
               [&] { kernels_[node]->Launch(queue, stream.operands[node]); });
      allreduce_->Poll();
    }
  };
  if (segment.kind == Segment::kDevice && profile_ != nullptr) return launch_on(*stream.queue);
  if (segment.kind == Segment::kDevice)
    return stream.queue->Replay(segment.name, [&] { launch_on(*stream.queue); });
  if (segment.kind == Segment::kHost) {
    Queue& host = HostQueue(stream);
    if (stream.status.ok()) launch_on(host);
    return stream.status.Update(host.Finish());
  }
  for (const int index : segment.nodes) {
    const Node& node = graph_.nodes()[index];
    const auto copy = OnHost(node) ? &Queue::Download : &Queue::Upload;
    (*stream.queue.*copy)(stream.operands[index][1], stream.operands[index][0],
                          graph_.value(node.inputs[0]).type.bytes());
  }
}

// On a CPU each stream is a thread. On a GPU, one thread keeps the streams busy in turn.
void Executor::OnStreams(int count, absl::FunctionRef<void(int, Stream&)> work) {
  if (worker_.gpu != nullptr) {
    for (int i = 0; i < count; ++i) work(i, streams_[i % streams_.size()]);
  } else {
    std::atomic<int> next = 0;
    worker_.pool.Run(share_.streams(), [&](int stream) {
      for (int i = next++; i < count; i = next++) work(i, streams_[stream]);
    });
  }
  for (Stream& stream : streams_) main_.queue->Follow(*stream.queue);
}

void Executor::SetWeights() {
  if (worker_.gpu == nullptr) {
    return OnStreams(plan_.micro_batch_size(), [&](int i, Stream& stream) {
      const int node = plan_.micro_batch(i);
      Profiled(stream, *stream.queue, "prepare", "reorder_weights",
               [&] { kernels_[node]->SetWeights(*stream.queue, stream.operands[node]); });
    });
  }
  const auto set_all = [&](Segment::Kind kind, Queue& queue) {
    for (const Segment& segment : micro_batch_) {
      if (segment.kind != kind) continue;
      for (const int node : segment.nodes)
        kernels_[node]->SetWeights(queue, streams_[0].operands[node]);
    }
  };
  main_.queue->Replay("weights", [&] { set_all(Segment::kDevice, *main_.queue); });
  if (plan_.host_step_bytes() > 0) set_all(Segment::kHost, HostQueue(main_));
}

void Executor::Prepare(const TensorMap& settings) {
  Profiled(main_, *main_.queue, "prepare", "clear_sums",
           [&] { main_.queue->Zero(allreduce_memory_.get(), plan_.allreduce_bytes()); });
  for (const auto& [name, tensor] : settings) {
    main_.queue->Upload(Address(graph_.Find(name), main_), tensor.data(), tensor.type().bytes());
  }
  for (const Segment& segment : prepare_) RunSegment(segment, main_);
  SetWeights();
}

void Executor::RunMicroBatch(int index, Stream& stream, const Batch& batch, uint64_t seed) {
  // `all` holds the values of each of this rank's micro-batches.
  const auto upload = [&](const std::string& name, const void* all) {
    const ValueId id = graph_.Find(name);
    if (id == kNone || !plan_.locations(id).has_space()) return;
    const int64_t bytes = graph_.value(id).type.bytes();
    QueueFor(id, stream)
        .Upload(Address(id, stream), static_cast<const char*>(all) + index * bytes, bytes);
  };
  contexts_[index][kMicroBatchIndex] = share_.first() + index;
  contexts_[index][kFirstPosition] =
      batch.first_position + index * batch.samples().shape()[0] / share_.count();
  contexts_[index][kSeed] = static_cast<int64_t>(seed);
  upload(StepGraph::kContext, contexts_.data());
  for (const auto& [name, tensor] : batch.tensors) upload(name, tensor.data());
  // The uploads touch only the stream's own memory, so they overlap the update of the step before.
  if (index < share_.streams()) stream.queue->Follow(*main_.queue);

  const auto reached = [&](int nodes) {
    if (worker_.communicator.size() > 1 && !WarmingUp() &&
        (profile_ == nullptr || worker_.gpu == nullptr) && stream.ok() && main_.ok())
      allreduce_->Reached(nodes, *stream.queue);
  };
  reached(0);
  for (const Segment& segment : micro_batch_) {
    RunSegment(segment, stream);
    reached(segment.done);
  }
  for (auto& [id, tensor] : results_[SlotOf(started_)].outputs) {
    if (graph_.value(id).phase != Phase::kMicroBatch) continue;
    const int64_t bytes = graph_.value(id).type.bytes();
    QueueFor(id, stream).Download(tensor.data() + index * bytes, Address(id, stream), bytes);
  }
}

absl::Status Executor::Start(const Batch& batch, uint64_t seed) {
  OCTAVO_CHECK(started_ - collected_ < std::ssize(results_));
  ++executor_turns;
  const absl::Cleanup ended = [] { ++executor_turns; };
  const Stopwatch stopwatch;
  OnStreams(share_.count(), [&](int i, Stream& stream) { RunMicroBatch(i, stream, batch, seed); });
  if (worker_.gpu == nullptr && !streams_.empty())
    pace_ = stopwatch.Seconds() / static_cast<double>(CeilDivide(share_.count(), share_.streams()));
  // A rank that has failed must add nothing, or the others would finish a wrong step.
  if (!main_.ok() || !std::ranges::all_of(streams_, &Stream::ok)) return Finish();
  const Stopwatch exchanging;
  RETURN_IF_ERROR(allreduce_->Join(*main_.queue));
  // A profile waits for each kernel, which must not wait for a sum.
  const bool waits = WarmingUp() || profile_ != nullptr;
  if (waits) RETURN_IF_ERROR(worker_.collective->Wait());
  if (fast_allreduce_)
    RETURN_IF_ERROR(fast_allreduce_->Run(*main_.queue, *worker_.collective, waits));
  if (profile_ != nullptr) profile_->phases["exchange"] += exchanging.Seconds();
  for (const Segment& segment : update_) RunSegment(segment, main_);
  // Only this wait has a deadline, so it comes before any other.
  RETURN_IF_ERROR(worker_.collective->Wait());
  Results& results = results_[SlotOf(started_++)];
  results.queue->Follow(*main_.queue);
  for (auto& [id, tensor] : results.outputs) {
    if (graph_.value(id).phase == Phase::kMicroBatch) continue;
    results.queue->Download(tensor.data(), Address(id, main_), tensor.type().bytes());
  }
  main_.queue->Follow(*results.queue);
  if (profile_ != nullptr) CollectProfiles();
  return main_.ok() ? absl::OkStatus() : Finish();
}

absl::Status Executor::Collect() {
  ++executor_turns;
  const absl::Cleanup ended = [] { ++executor_turns; };
  RETURN_IF_ERROR(results_[SlotOf(collected_++)].queue->Finish());
  return collected_ == started_ ? Finish() : absl::OkStatus();
}

absl::Status Executor::Run(const Batch& batch, uint64_t seed) {
  RETURN_IF_ERROR(Start(batch, seed));
  return Collect();
}

// Ops on the host and outputs of micro-batches make the host wait for the streams in any case.
bool Executor::CanRunAhead() const {
  return worker_.gpu != nullptr && !WarmingUp() && profile_ == nullptr &&
         plan_.host_stream_bytes() == 0 && !has_micro_batch_outputs_;
}

absl::Status Executor::Finish() {
  for (Stream& stream : streams_) {
    main_.status.Update(stream.status);
    main_.status.Update(stream.queue->Finish());
  }
  main_.status.Update(main_.queue->Finish());
  return main_.status;
}

}  // namespace octavo
