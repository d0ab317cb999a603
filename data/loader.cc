#include "data/loader.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "data/order.h"

namespace octavo {

// Steps count from the shard's first here, and each is cut into pieces that a thread reads in one
// go. A batch's rows belong to their thread until its piece is done; the mutex guards the rest.
class Loader::Pipe {
 public:
  Pipe(SourcePtr source, const Shard& shard, int threads, double timeout_seconds, int held)
      : source_(std::move(source)),
        shard_(shard),
        piece_(
            std::clamp<int64_t>(kPieceBytes / source_->facts().sample.bytes(), 1, kLongestPiece)),
        pieces_(CeilDivide(shard.count, piece_)),
        timeout_(std::min(timeout_seconds, 1e7)),
        held_(held),
        reading_(std::min<int64_t>(threads, pieces_ * (held + kStepsAhead))),
        slots_(held + kStepsAhead) {
    const TensorType &sample = source_->facts().sample, &label = source_->facts().label;
    for (Slot& slot : slots_) {
      slot.batch.tensors[kSamples] = Tensor({sample.dtype, Batched(shard.count, sample.shape)});
      slot.batch.tensors[kLabels] = Tensor({label.dtype, Batched(shard.count, label.shape)});
    }
  }

  size_t threads() const { return reading_.size(); }

  void Work(size_t thread) {
    std::unique_lock lock(mutex_);
    ++working_;
    while (true) {
      room_.wait(lock, [&] {
        return closing_ ||
               next_piece_ / pieces_ <= std::max<int64_t>(step_in_use_, 0) + kStepsAhead;
      });
      const int64_t step = next_piece_ / pieces_, first = next_piece_ % pieces_ * piece_;
      if (closing_ || shard_.first_step + step >= shard_.end_step) break;
      ++next_piece_;
      lock.unlock();
      for (int64_t row = first; row < std::min(shard_.count, first + piece_) && !closing_; ++row)
        Fill(step, row, reading_[thread]);
      reading_[thread] = 0;
      lock.lock();
      ++pieces_read_;
      if (++SlotOf(step).pieces_done == pieces_) done_.notify_one();
    }
    --working_;
    done_.notify_one();
  }

  absl::StatusOr<const Batch*> Next() {
    std::unique_lock lock(mutex_);
    if (const int64_t released = step_in_use_ + 1 - held_; released >= 0) SlotOf(released).Clear();
    const int64_t step = shard_.first_step + ++step_in_use_;
    OCTAVO_CHECK(step < shard_.end_step);
    room_.notify_all();
    Slot& slot = SlotOf(step_in_use_);
    constexpr Seconds kBetweenLooks(0.1);
    AwakeStopwatch without_progress;
    for (int64_t before = pieces_read_;
         !done_.wait_for(lock, kBetweenLooks, [&] { return slot.pieces_done == pieces_; });) {
      if (std::exchange(before, pieces_read_) != pieces_read_) without_progress = {};
      if (without_progress.Seconds() > timeout_.count()) return Stuck();
    }
    slot.batch.first_position = step * shard_.batch + shard_.first;
    return &slot.batch;
  }

  // Returns whether all threads have ended.
  bool Close() {
    constexpr std::chrono::seconds kPatience(5);
    std::unique_lock lock(mutex_);
    closing_ = true;
    room_.notify_all();
    return done_.wait_for(lock, std::min<Seconds>(timeout_, kPatience),
                          [&] { return working_ == 0; });
  }

 private:
  using Seconds = std::chrono::duration<double>;
  using Reading = std::atomic<int64_t>;  // 1 more than the sample that a thread is at, or 0.
  static constexpr int64_t kPieceBytes = 128 << 10, kLongestPiece = 64;
  static constexpr uint64_t kMostReplacements = 1000;

  struct Slot {
    void Clear() {
      batch.status = absl::OkStatus();
      batch.skipped.clear();
      pieces_done = 0;
    }
    Batch batch;
    int64_t pieces_done = 0, broken_row = 0;
  };

  Slot& SlotOf(int64_t step) { return slots_[step % slots_.size()]; }

  // A lack of memory says nothing of the sample, so it is never a reason to skip one.
  absl::Status Read(int64_t index, int64_t position, char* sample, char* label) const {
    try {
      return source_->Read(index, position, sample, label);
    } catch (const std::bad_alloc&) {
      return NotRetryable("Out of memory while reading %s. Make it smaller, or lower --threads.",
                          source_->Where(index));
    }
  }

  void Fill(int64_t step, int64_t row, Reading& reading) {
    Slot& slot = SlotOf(step);
    const Source::Facts& facts = source_->facts();
    char* sample = slot.batch.tensors.at(kSamples).data() + row * facts.sample.bytes();
    char* label = slot.batch.tensors.at(kLabels).data() + row * facts.label.bytes();
    const int64_t position = (shard_.first_step + step) * shard_.batch + shard_.first + row;
    int64_t index =
        shard_.shuffle_seed ? ShuffledSample(position, facts.size, *shard_.shuffle_seed) : position;
    for (uint64_t attempt = 0; index < facts.size; ++attempt) {
      reading.store(index + 1, std::memory_order_relaxed);
      const absl::Status status = Read(index, position, sample, label);
      if (status.ok()) return;
      const std::lock_guard lock(mutex_);
      const bool broken = absl::IsInvalidArgument(status);
      if (!broken || !facts.skips || attempt == kMostReplacements) {
        Fail(slot, row, broken ? WithCure(status) : status);
        break;
      }
      slot.batch.skipped.emplace(row, status.message());
      if (!shard_.shuffle_seed) break;
      index = static_cast<int64_t>(
          Random(*shard_.shuffle_seed, RandomUse::kReplacement).Fork(position).Bits(attempt) %
          facts.size);
    }
    std::memset(sample, 0, facts.sample.bytes());
    std::memset(label, 0, facts.label.bytes());
  }

  absl::Status WithCure(const absl::Status& broken) const {
    if (source_->facts().skips) return At("Nearly every sample is broken, such as", broken);
    return BadInput("%s To go on without such samples: --set data.on_error=skip", broken.message());
  }

  static void Fail(Slot& slot, int64_t row, const absl::Status& status) {
    if (!slot.batch.status.ok() && slot.broken_row < row) return;
    slot.broken_row = row;
    slot.batch.status = status;
  }

  absl::Status Stuck() const {
    std::string where = "a sample";
    for (const Reading& reading : reading_) {
      if (const int64_t next = reading) where = source_->Where(next - 1);
    }
    return absl::DeadlineExceededError(
        absl::StrFormat("Reading %s has not ended in %g seconds. Check its disk; if that is only "
                        "slow, raise launch.timeout_seconds. Run again to resume.",
                        where, timeout_.count()));
  }

  const SourcePtr source_;
  const Shard shard_;
  const int64_t piece_, pieces_;  // Rows in a piece, and pieces in a step.
  const Seconds timeout_;
  const int held_;
  std::vector<Reading> reading_;
  std::atomic<bool> closing_ = false;

  std::mutex mutex_;
  std::condition_variable room_, done_;
  std::vector<Slot> slots_;
  int64_t working_ = 0, next_piece_ = 0, pieces_read_ = 0, step_in_use_ = -1;
};

Loader::Loader(SourcePtr source, const Shard& shard, int threads, double timeout_seconds, int held)
    : pipe_(std::make_shared<Pipe>(std::move(source), shard, threads, timeout_seconds, held)) {
  absl::Cleanup if_one_cannot_start = [this] { EndThreads(); };
  for (size_t i = 0; i < pipe_->threads(); ++i)
    threads_.emplace_back([pipe = pipe_, i] { pipe->Work(i); });
  std::move(if_one_cannot_start).Cancel();
}

Loader::~Loader() { EndThreads(); }

void Loader::EndThreads() {
  const bool ended = pipe_->Close();
  for (std::thread& thread : threads_) ended ? thread.join() : thread.detach();
}

absl::StatusOr<const Batch*> Loader::Next() { return pipe_->Next(); }

}  // namespace octavo
