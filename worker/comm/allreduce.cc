#include "worker/comm/allreduce.h"

#include <algorithm>
#include <array>

namespace octavo {

Exchange::Exchange(const pb::Plan& plan, int micro_batches, char* memory, Collective& collective)
    : buckets_(plan.buckets().begin(), plan.buckets().end()),
      micro_batches_(micro_batches),
      memory_(reinterpret_cast<int64_t*>(memory)),
      collective_(collective),
      passed_(buckets_.size()) {}

void Exchange::Reached(int nodes, Queue& queue) {
  auto bucket = std::ranges::lower_bound(buckets_, nodes, {}, &pb::Plan::Bucket::ready);
  for (; bucket != buckets_.end() && bucket->ready() == nodes; ++bucket) {
    const std::lock_guard lock(mutex_);
    collective_.Follow(queue);
    // Every micro-batch passes the buckets in order, so they fill up in order.
    if (++passed_[bucket - buckets_.begin()] == micro_batches_) StartNext();
  }
}

void Exchange::Poll() {
  if (started_ == 0) return;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) collective_.Poll();
}

void Exchange::Join(Queue& queue) {
  // A rank without micro-batches adds zeros.
  collective_.Follow(queue);
  while (started_ < buckets_.size()) StartNext();
  started_ = 0;
  std::ranges::fill(passed_, 0);
  collective_.Join(queue);
}

void Exchange::StartNext() {
  const pb::Plan::Bucket& bucket = buckets_[started_++];
  collective_.StartSum(memory_ + bucket.begin() / 8, (bucket.end() - bucket.begin()) / 8,
                       DType::kInt64);
}

absl::StatusOr<FastAllreduce> FastAllreduce::Create(const pb::Plan& plan, char* memory,
                                                    Backend& device) {
  FastAllreduce allreduce;
  allreduce.sums_ = memory + plan.allreduce_bytes() - plan.fast_bytes();
  allreduce.count_ = plan.fast_bytes() / SizeOf(DType::kInt64);
  const TensorType exact = {DType::kInt64, {allreduce.count_}}, packed = exact.As(DType::kBFloat16);
  ASSIGN_OR_RETURN(allreduce.packed_, device.Allocate(packed.bytes()));
  ASSIGN_OR_RETURN(allreduce.pack_, device.NewKernel({"pack_sums", {exact}, {packed}}));
  ASSIGN_OR_RETURN(allreduce.unpack_, device.NewKernel({"unpack_sums", {packed}, {exact}}));
  return allreduce;
}

absl::Status FastAllreduce::Run(Queue& queue, Collective& collective, bool waits) const {
  pack_->Launch(queue, std::array<void*, 2>{sums_, packed_.get()});
  collective.Follow(queue);
  collective.StartSum(packed_.get(), count_, DType::kBFloat16);
  collective.Join(queue);
  if (waits) RETURN_IF_ERROR(collective.Wait());
  unpack_->Launch(queue, std::array<void*, 2>{packed_.get(), sums_});
  return absl::OkStatus();
}

}  // namespace octavo
