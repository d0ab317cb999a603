#include "worker/executor.h"

#include "graph/serialize.h"

namespace octavo {

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const pb::Plan& plan, Worker& worker) {
  ASSIGN_OR_RETURN(Graph graph, FromProto(plan.graph()));
  std::unique_ptr<Executor> executor(new Executor(plan, std::move(graph), worker));
  RETURN_IF_ERROR(executor->Allocate());
  RETURN_IF_ERROR(executor->MakeKernels());
  return executor;
}

Executor::Executor(const pb::Plan& plan, Graph graph, Worker& worker)
    : plan_(plan),
      share_(plan.shares(worker.world.rank())),
      graph_(std::move(graph)),
      worker_(worker),
      lanes_(share_.lanes()),
      kernels_(graph_.nodes().size()),
      contexts_(share_.count()) {
  for (ValueId id : graph_.outputs()) {
    TensorType type = graph_.type(id);
    if (graph_.value(id).phase == Phase::kMicroBatch)
      type.shape = Batched(share_.count(), type.shape);
    outputs_[id] = Tensor(type);
  }
}

absl::Status Executor::Allocate() {
  Backend& backend = *worker_.backend;
  ASSIGN_OR_RETURN(step_memory_, backend.Allocate(plan_.step_bytes()));
  ASSIGN_OR_RETURN(exchange_memory_, backend.Allocate(plan_.exchange_bytes()));
  exchange_ = std::make_unique<Exchange>(plan_, share_.count(), exchange_memory_.get(),
                                         worker_.world.NewCollective());
  main_.queue = backend.NewQueue(Backend::QueueKind::kMain);
  for (Lane& lane : lanes_) {
    lane.queue = backend.NewQueue(Backend::QueueKind::kLane);
    ASSIGN_OR_RETURN(lane.memory, backend.Allocate(plan_.lane_bytes()));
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

absl::Status Executor::MakeKernels() {
  const auto add = [&](int index, std::span<Lane> lanes) -> absl::Status {
    const Node& node = graph_.nodes()[index];
    if (lanes.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(kernels_[index], worker_.backend->NewKernel(graph_.SpecOf(node)));
    for (Lane& lane : lanes) {
      lane.operands.resize(kernels_.size());
      for (ValueId id : node.inputs) lane.operands[index].push_back(Address(id, lane));
      for (ValueId id : node.outputs) lane.operands[index].push_back(Address(id, lane));
    }
    return absl::OkStatus();
  };
  for (int index : plan_.prepare()) RETURN_IF_ERROR(add(index, {&main_, 1}));
  for (int index : plan_.micro_batch()) RETURN_IF_ERROR(add(index, lanes_));
  for (int index : plan_.update()) RETURN_IF_ERROR(add(index, {&main_, 1}));
  return absl::OkStatus();
}

char* Executor::Address(ValueId id, const Lane& lane) const {
  const pb::Plan::Location& location = plan_.locations(id);
  switch (location.space()) {
    case pb::Plan::STATE:
      return state_.at(location.owner()).get();
    case pb::Plan::STEP:
      return step_memory_.get() + location.offset();
    case pb::Plan::EXCHANGE:
      return exchange_memory_.get() + location.offset();
    default:
      return lane.memory.get() + location.offset();
  }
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

void Executor::Launch(int node, Lane& lane) const {
  kernels_[node]->Launch(*lane.queue, lane.operands[node]);
}

void Executor::OnLanes(int count, absl::FunctionRef<void(int, Lane&)> work) {
  for (Lane& lane : lanes_) lane.queue->Follow(*main_.queue);
  std::atomic<int> next = 0;
  worker_.pool.Run(share_.lanes(), [&](int lane) {
    for (int i = next++; i < count; i = next++) work(i, lanes_[lane]);
  });
  for (Lane& lane : lanes_) main_.queue->Follow(*lane.queue);
}

void Executor::Prepare(const TensorMap& settings) {
  main_.queue->Zero(exchange_memory_.get(), plan_.exchange_bytes());
  for (const auto& [name, tensor] : settings) {
    main_.queue->Upload(Address(graph_.Find(name), main_), tensor.data(), tensor.type().bytes());
  }
  for (int node : plan_.prepare()) Launch(node, main_);
  OnLanes(plan_.micro_batch_size(), [&](int i, Lane& lane) {
    const int node = plan_.micro_batch(i);
    kernels_[node]->SetWeights(*lane.queue, lane.operands[node]);
  });
}

void Executor::RunMicroBatch(int index, Lane& lane, const Batch& batch, uint64_t seed) {
  // `all` holds the values of each of this rank's micro-batches.
  const auto upload = [&](const char* name, const void* all) {
    const ValueId id = graph_.Find(name);
    if (id == kNone || !plan_.locations(id).has_space()) return;
    const int64_t bytes = graph_.value(id).type.bytes();
    lane.queue->Upload(Address(id, lane), static_cast<const char*>(all) + index * bytes, bytes);
  };
  contexts_[index][kMicroBatchIndex] = share_.first() + index;
  contexts_[index][kFirstPosition] =
      batch.first_position + index * batch.samples.shape()[0] / share_.count();
  contexts_[index][kSeed] = static_cast<int64_t>(seed);
  upload(Graph::kContext, contexts_.data());
  upload(kSamples, batch.samples.data());
  upload(kLabels, batch.labels.data());

  int done = 0;
  exchange_->Reached(done, *lane.queue);
  for (int node : plan_.micro_batch()) {
    Launch(node, lane);
    exchange_->Reached(++done, *lane.queue);
  }
  for (auto& [id, tensor] : outputs_) {
    if (graph_.value(id).phase != Phase::kMicroBatch) continue;
    const int64_t bytes = graph_.value(id).type.bytes();
    lane.queue->Download(tensor.data() + index * bytes, Address(id, lane), bytes);
  }
}

absl::Status Executor::Run(const Batch& batch, uint64_t seed) {
  OnLanes(share_.count(), [&](int i, Lane& lane) { RunMicroBatch(i, lane, batch, seed); });
  RETURN_IF_ERROR(exchange_->Finish(*main_.queue));
  for (int node : plan_.update()) Launch(node, main_);
  for (auto& [id, tensor] : outputs_) {
    if (graph_.value(id).phase == Phase::kMicroBatch) continue;
    main_.queue->Download(tensor.data(), Address(id, main_), tensor.type().bytes());
  }
  for (Lane& lane : lanes_) RETURN_IF_ERROR(lane.queue->Finish());
  return main_.queue->Finish();
}

}  // namespace octavo
