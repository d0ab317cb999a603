#include "placement/memory_plan.h"

#include <algorithm>
#include <climits>
#include <set>

#include "graph/ir/serialize.h"
#include "kernels/collective.h"

namespace octavo {
namespace {

// A bucket is summed over the ranks once it has this size: large enough to outweigh a message's
// latency.
constexpr int64_t kBucketBytes = 1 << 20;

// Times count the nodes of the three programs, one program after the other.
struct Buffer {
  ValueId id;
  int64_t bytes;
  int first = INT_MAX, last = -1;
  int last_write = -1;
  int64_t offset = 0;

  bool used() const { return last >= 0; }
};

// Places the largest first, each in the lowest gap that is free for its whole life.
int64_t Pack(std::vector<Buffer*> buffers) {
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  std::vector<const Buffer*> placed;  // By offset.
  int64_t size = 0;
  for (Buffer* buffer : buffers) {
    for (const Buffer* other : placed) {
      if (other->last < buffer->first || buffer->last < other->first) continue;
      if (other->offset >= buffer->offset + buffer->bytes) break;
      buffer->offset = std::max(buffer->offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, buffer->offset, {}, &Buffer::offset), buffer);
    size = std::max(size, buffer->offset + buffer->bytes);
  }
  return size;
}

// Lays the buffers out from `size` on, in the order in which a micro-batch finishes them, and cuts
// buckets. Returns where they end.
int64_t CutBuckets(std::vector<Buffer*> buffers, bool narrow, int64_t size, pb::Plan& plan) {
  std::ranges::stable_sort(buffers, {}, &Buffer::last_write);
  for (int64_t begin = size; Buffer * buffer : buffers) {
    buffer->offset = std::exchange(size, size + buffer->bytes);
    if (size - begin < kBucketBytes && buffer != buffers.back()) continue;
    if (narrow) size = begin + RoundUp(size - begin, kPartsOfBucket * SizeOf(DType::kInt64));
    pb::Plan::Bucket& bucket = *plan.add_buckets();
    bucket.set_begin(begin);
    bucket.set_end(begin = size);
    bucket.set_ready(std::max(0, buffer->last_write + 1 - plan.prepare_size()));
    bucket.set_narrow(narrow);
  }
  return size;
}

void PackAllreduce(const StepGraph& step, const std::vector<Buffer*>& buffers, pb::Plan& plan) {
  std::set<ValueId> in_bf16, scaled;
  for (const Node& node : step.nodes()) {
    // The last output counts faults, which stay exact.
    if (node.attrs<AccumulateAttrs>().fast)
      in_bf16.insert(node.outputs.begin(), node.outputs.end() - 1);
    if (node.attrs<AccumulateAttrs>().scaled) scaled.insert(node.outputs[0]);
  }
  std::vector<Buffer*> narrow, wide, fast;
  for (Buffer* buffer : buffers)
    (in_bf16.contains(buffer->id)  ? fast
     : scaled.contains(buffer->id) ? narrow
                                   : wide)
        .push_back(buffer);
  const int64_t exact_bytes =
      CutBuckets(wide, /*narrow=*/false, CutBuckets(narrow, /*narrow=*/true, 0, plan), plan);
  std::ranges::stable_sort(*plan.mutable_buckets(), {}, &pb::Plan::Bucket::ready);
  int64_t size = exact_bytes;
  for (Buffer* buffer : fast) buffer->offset = std::exchange(size, size + buffer->bytes);
  plan.set_fast_bytes(size - exact_bytes);
  plan.set_allreduce_bytes(size);
}

pb::Plan::Space SpaceOf(const Value& value) {
  if (value.persistent()) return pb::Plan::STATE;
  if (value.role == Role::kAllreduced) return pb::Plan::ALLREDUCE;
  return value.phase == Phase::kMicroBatch ? pb::Plan::STREAM : pb::Plan::STEP;
}

// Per value: when its owner's memory is in use.
std::vector<Buffer> Lifetimes(const StepGraph& step, const pb::Plan& plan, const Values& owners) {
  std::vector<Buffer> buffers;
  for (const Value& value : step.values()) {
    buffers.push_back(
        {static_cast<ValueId>(buffers.size()), RoundUp(value.type.bytes(), kAlignment)});
  }
  const auto touch = [&](ValueId id, int time) {
    Buffer& buffer = buffers[owners[id]];
    buffer.first = step.value(buffer.id).role == Role::kComputed ? std::min(buffer.first, time) : 0;
    buffer.last = std::max(buffer.last, time);
  };
  int time = 0;
  for (const auto* program : {&plan.prepare(), &plan.micro_batch(), &plan.update()}) {
    for (int index : *program) {
      const Node& node = step.nodes()[index];
      for (ValueId id : node.inputs) touch(id, time);
      for (ValueId id : node.outputs) {
        touch(id, time);
        buffers[owners[id]].last_write = time;
      }
      ++time;
    }
  }
  for (ValueId id : step.outputs()) touch(id, time);
  for (Buffer& buffer : buffers) {
    const Value& value = step.value(buffer.id);
    const bool uploaded_early = value.role == Role::kConstant || value.role == Role::kSetting;
    if (buffer.used() && uploaded_early) buffer.last = time;
  }
  return buffers;
}

}  // namespace

pb::Plan PlanMemory(const StepGraph& step) {
  pb::Plan plan;
  *plan.mutable_graph() = ToProto(step);
  const Values owners = step.Owners();
  for (int index = 0; index < std::ssize(step.nodes()); ++index) {
    const Node& node = step.nodes()[index];
    if (node.op == kView) continue;
    if (node.phase == Phase::kPrepare) {
      plan.add_prepare(index);
    } else if (node.phase == Phase::kMicroBatch) {
      plan.add_micro_batch(index);
    } else {
      plan.add_update(index);
    }
  }

  // Nothing is written to the step's space while micro-batches run, so it does no harm that one
  // stream may still read a value after another is past its last use.
  std::vector<Buffer> buffers = Lifetimes(step, plan, owners);
  std::map<pb::Plan::Space, std::vector<Buffer*>> spaces, on_host;
  for (Buffer& buffer : buffers) {
    const Value& value = step.value(buffer.id);
    if (buffer.used()) (value.on_host ? on_host : spaces)[SpaceOf(value)].push_back(&buffer);
  }
  plan.set_step_bytes(Pack(spaces[pb::Plan::STEP]));
  plan.set_stream_bytes(Pack(spaces[pb::Plan::STREAM]));
  plan.set_host_step_bytes(Pack(on_host[pb::Plan::STEP]));
  plan.set_host_stream_bytes(Pack(on_host[pb::Plan::STREAM]));
  PackAllreduce(step, spaces[pb::Plan::ALLREDUCE], plan);
  for (const Buffer* buffer : spaces[pb::Plan::STATE]) {
    plan.set_state_bytes(plan.state_bytes() + buffer->bytes);
  }
  for (ValueId owner : owners) {
    pb::Plan::Location& location = *plan.add_locations();
    if (!buffers[owner].used()) continue;
    location.set_space(SpaceOf(step.value(owner)));
    location.set_offset(buffers[owner].offset);
    location.set_owner(owner);
  }
  return plan;
}

// Kernels keep copies of the weights. On a GPU, their scratch memory takes about as much again as
// the streams, and the validation step that of one more. Several ranks send a narrower copy of the
// sums.
int64_t MemoryBytes(const pb::Plan& plan, int streams, bool on_gpu) {
  return plan.state_bytes() + 2 * plan.step_bytes() +
         plan.allreduce_bytes() * (plan.shares_size() > 1 ? 3 : 2) / 2 +
         (on_gpu ? 2 * streams + 1 : streams) * plan.stream_bytes();
}

}  // namespace octavo
