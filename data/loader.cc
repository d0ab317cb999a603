#include "data/loader.h"

#include <algorithm>
#include <cstring>

#include "data/order.h"

namespace octavo {

Loader::Loader(SourcePtr source, const Shard& shard, int threads)
    : source_(std::move(source)), shard_(shard), pieces_(CeilDivide(shard.count, kPiece)) {
  const TensorType &sample = source_->facts().sample, &label = source_->facts().label;
  for (Slot& slot : slots_) {
    slot.batch.samples = Tensor({sample.dtype, Batched(shard.count, sample.shape)});
    slot.batch.labels = Tensor({label.dtype, Batched(shard.count, label.shape)});
  }
  for (int i = 0; i < std::min<int64_t>(threads, pieces_); ++i)
    threads_.emplace_back([this] { Work(); });
}

Loader::~Loader() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  room_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

absl::StatusOr<const Batch*> Loader::Next() {
  std::unique_lock lock(mutex_);
  if (step_in_use_ >= 0) slots_[step_in_use_ % kDepth].pieces_done = 0;
  const int64_t step = shard_.first_step + ++step_in_use_;
  OCTAVO_CHECK(step < shard_.end_step);
  room_.notify_all();
  Slot& slot = slots_[step_in_use_ % kDepth];
  done_.wait(lock, [&] { return slot.pieces_done == pieces_; });
  if (slot.error) return slot.error->second;
  slot.batch.first_position = step * shard_.batch + shard_.first;
  return &slot.batch;
}

void Loader::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    room_.wait(lock, [&] {
      return closing_ || next_piece_ / pieces_ < std::max<int64_t>(step_in_use_, 0) + kDepth;
    });
    const int64_t step = next_piece_ / pieces_, piece = next_piece_ % pieces_;
    if (closing_ || shard_.first_step + step >= shard_.end_step) return;
    ++next_piece_;
    Slot& slot = slots_[step % kDepth];
    lock.unlock();
    const absl::Status status = Fill(shard_.first_step + step, piece, slot.batch);
    lock.lock();
    if (!status.ok() && (!slot.error || piece < slot.error->first)) slot.error = {piece, status};
    if (++slot.pieces_done == pieces_) done_.notify_one();
  }
}

absl::Status Loader::Fill(int64_t step, int64_t piece, Batch& batch) const {
  const int64_t bytes = source_->facts().sample.bytes(), size = source_->size();
  const int64_t label_bytes = source_->facts().label.bytes();
  for (int64_t i = piece * kPiece; i < std::min(shard_.count, (piece + 1) * kPiece); ++i) {
    const int64_t position = step * shard_.batch + shard_.first + i;
    const int64_t index =
        shard_.shuffle_seed ? ShuffledSample(position, size, *shard_.shuffle_seed) : position;
    char* sample = batch.samples.data() + i * bytes;
    char* label = batch.labels.data() + i * label_bytes;
    if (index < size) {
      RETURN_IF_ERROR(source_->Read(index, sample, label));
    } else {
      std::memset(sample, 0, bytes);
      std::memset(label, 0, label_bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace octavo
