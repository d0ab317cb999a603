#include "worker/comm/allreduce.h"

#include <algorithm>
#include <array>

namespace octavo {

absl::StatusOr<std::unique_ptr<Allreduce>> Allreduce::Create(const pb::Plan& plan,
                                                             int micro_batches, char* memory,
                                                             Backend& device,
                                                             Collective& collective) {
  std::unique_ptr<Allreduce> all(new Allreduce(micro_batches, collective));
  all->queue_ = device.NewQueue(Backend::QueueKind::kStream);
  for (const pb::Plan::Bucket& planned : plan.buckets()) {
    const TensorType wide = {DType::kInt64,
                             {kPartsOfBucket,
                              (planned.end() - planned.begin()) / 8 / kPartsOfBucket}},
                     narrow = wide.As(DType::kInt32);
    Bucket& bucket = all->buckets_.emplace_back(
        Bucket{memory + planned.begin(), (planned.end() - planned.begin()) / 8, planned.ready()});
    if (!planned.narrow() || plan.shares_size() == 1) continue;
    bucket.first_overflow = std::ssize(all->overflows_);
    all->overflows_.resize(all->overflows_.size() + kPartsOfBucket);
    ASSIGN_OR_RETURN(bucket.narrow, device.Allocate(narrow.bytes()));
    ASSIGN_OR_RETURN(bucket.to_narrow,
                     device.NewKernel({"narrow_sums",
                                       {wide},
                                       {narrow, {DType::kInt32, {kPartsOfBucket}}},
                                       CountAttrs{plan.shares_size()}}));
    ASSIGN_OR_RETURN(bucket.to_wide, device.NewKernel({"widen_sums", {narrow}, {wide}}));
  }
  ASSIGN_OR_RETURN(all->overflows_on_device_, device.Allocate(all->OverflowBytes()));
  return all;
}

void Allreduce::Reached(int nodes, Queue& queue) {
  auto bucket = std::ranges::lower_bound(buckets_, nodes, {}, &Bucket::ready);
  for (; bucket != buckets_.end() && bucket->ready == nodes; ++bucket) {
    const std::lock_guard lock(mutex_);
    queue_->Follow(queue);
    // Every micro-batch passes the buckets in order, so they fill up in order.
    if (++bucket->passed < micro_batches_) continue;
    Narrow(*bucket);
    StartNext();
  }
}

void Allreduce::Poll() {
  if (started_ == 0) return;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) collective_.Poll();
}

absl::Status Allreduce::Join(Queue& queue) {
  // A rank without micro-batches adds zeros.
  queue_->Follow(queue);
  for (size_t i = started_; i < buckets_.size(); ++i) Narrow(buckets_[i]);
  while (started_ < buckets_.size()) StartNext();
  started_ = 0;
  for (Bucket& bucket : buckets_) bucket.passed = 0;
  if (!overflows_.empty()) return Widen(queue);
  collective_.Join(queue);
  return absl::OkStatus();
}

void Allreduce::Narrow(const Bucket& bucket) {
  if (!bucket.is_narrow()) return;
  char* overflows = overflows_on_device_.get() + bucket.first_overflow * sizeof(int32_t);
  bucket.to_narrow->Launch(*queue_,
                           std::array<void*, 3>{bucket.sums, bucket.narrow.get(), overflows});
}

void Allreduce::StartNext() {
  const Bucket& bucket = buckets_[started_++];
  collective_.Follow(*queue_);
  collective_.StartSum(bucket.is_narrow() ? bucket.narrow.get() : bucket.sums, bucket.count,
                       bucket.is_narrow() ? DType::kInt32 : DType::kInt64);
}

absl::Status Allreduce::Widen(Queue& queue) {
  collective_.StartSum(overflows_on_device_.get(), std::ssize(overflows_), DType::kInt32);
  collective_.Join(queue);
  RETURN_IF_ERROR(collective_.Wait());
  queue.Download(overflows_.data(), overflows_on_device_.get(), OverflowBytes());
  RETURN_IF_ERROR(queue.Finish());
  std::vector<const Bucket*> overflowed;
  for (const Bucket& bucket : buckets_) {
    if (!bucket.is_narrow()) continue;
    if (std::ranges::max(std::span(overflows_).subspan(bucket.first_overflow, kPartsOfBucket)) >
        0) {
      overflowed.push_back(&bucket);
    } else {
      bucket.to_wide->Launch(queue, std::array<void*, 2>{bucket.narrow.get(), bucket.sums});
    }
  }
  for (const Bucket* bucket : overflowed)
    collective_.StartSum(bucket->sums, bucket->count, DType::kInt64);
  collective_.Join(queue);
  return queue_->Finish();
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
