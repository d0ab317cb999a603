#include "worker/comm/communicator.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <optional>
#include <set>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "kernels/portable/numbers.h"

namespace octavo {
namespace {

// MPI counts in int.
constexpr int64_t kMostBytes = int64_t{1} << 30;

constexpr int kRollTag = 1;

// The rank of a roll call that has come in.
std::optional<int> NextCaller() {
  int found = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, kRollTag, MPI_COMM_WORLD, &found, &status);
  return found != 0 ? std::optional(status.MPI_SOURCE) : std::nullopt;
}

// Calls the roll, once in a process's life.
const std::set<int>& SilentRanks() {
  static const std::set<int> kSilent = [] {
    constexpr double kRollSeconds = 2;
    int own = 0, size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::set<int> silent;
    std::vector<MPI_Request> calls(size);
    for (int rank = 0; rank < size; ++rank) {
      if (rank == own) continue;
      silent.insert(rank);
      MPI_Isend(nullptr, 0, MPI_BYTE, rank, kRollTag, MPI_COMM_WORLD, &calls[rank]);
    }
    for (const Stopwatch waited; waited.Seconds() < kRollSeconds; SleepFor(0.001)) {
      const std::optional<int> caller = NextCaller();
      if (!caller) continue;
      MPI_Recv(nullptr, 0, MPI_BYTE, *caller, kRollTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      silent.erase(*caller);
    }
    return silent;
  }();
  return kSilent;
}

// Requests, and how long they may take.
class Requests {
 public:
  explicit Requests(double timeout_seconds) : timeout_seconds_(timeout_seconds) {}

  MPI_Request* Add() { return &requests_.emplace_back(); }

  bool Poll() {
    if (requests_.empty()) return true;
    int done = 0;
    MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) requests_.clear();
    return done != 0;
  }

  absl::Status Wait() {
    constexpr double kEagerSeconds = 0.05;  // After that, leave the core to others.
    AwakeStopwatch stopwatch;
    while (!Poll()) {
      const double waited = stopwatch.Seconds();
      // A roll call means that another rank has passed its deadline.
      if (waited > timeout_seconds_ || (waited > kEagerSeconds && NextCaller())) {
        SilentRanks();  // Now, while the memory of these requests is still theirs.
        return absl::DeadlineExceededError(absl::StrFormat(
            "Another rank has not answered for %g seconds. Look for a rank or host that has hung; "
            "if it is only slow, raise launch.timeout_seconds. Run again to resume.",
            timeout_seconds_));
      }
      if (waited < kEagerSeconds) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
    return absl::OkStatus();
  }

 private:
  double timeout_seconds_;
  std::vector<MPI_Request> requests_;
};

// Calls start(offset, count) for chunks of `size` bytes that MPI can count.
template <class Start>
void InChunks(int64_t size, Start start) {
  for (int64_t at = 0; at < size; at += kMostBytes) {
    start(at, static_cast<int>(std::min(kMostBytes, size - at)));
  }
}

MPI_Op BFloat16Sum() {
  static auto* const kOp = [] {
    auto* op = new MPI_Op;
    MPI_Op_create(
        [](void* from, void* into, int* count, MPI_Datatype*) {
          const std::span sums(static_cast<BFloat16*>(into), *count);
          std::transform(
              sums.begin(), sums.end(), static_cast<const BFloat16*>(from), sums.begin(),
              [](BFloat16 a, BFloat16 b) { return Narrow<BFloat16>(Widen(a) + Widen(b)); });
        },
        /*commute=*/1, op);
    return op;
  }();
  return *kOp;
}

// For queues that have done their work when a call returns.
class HostCollective final : public Collective {
 public:
  HostCollective(int ranks, double timeout_seconds) : ranks_(ranks), requests_(timeout_seconds) {}

  void Follow(Queue& /*queue*/) override {}
  void StartSum(void* values, int64_t count, DType dtype) override {
    if (ranks_ == 1) return;
    const bool exact = dtype != DType::kBFloat16;
    MPI_Datatype integers = dtype == DType::kInt64 ? MPI_INT64_T : MPI_INT32_T;
    InChunks(count * SizeOf(dtype), [&](int64_t at, int bytes) {
      char* sums = static_cast<char*>(values) + at;
      const auto items = static_cast<int>(bytes / SizeOf(dtype));
      // With fewer values than ranks Open MPI falls back on a ring, which cannot work in place.
      MPI_Iallreduce(items < ranks_ ? addends_.emplace_back(sums, bytes).data() : MPI_IN_PLACE,
                     sums, items, exact ? integers : MPI_UINT16_T, exact ? MPI_SUM : BFloat16Sum(),
                     MPI_COMM_WORLD, requests_.Add());
    });
  }
  void Poll() override { requests_.Poll(); }
  void Join(Queue& /*queue*/) override {
    status_.Update(requests_.Wait());
    if (status_.ok()) addends_.clear();
  }
  absl::Status Wait() override { return status_; }

 private:
  int ranks_;
  std::deque<std::string> addends_;
  Requests requests_;
  absl::Status status_;
};

absl::Status BroadcastFrom(int root, char* bytes, int64_t size, double timeout_seconds) {
  Requests requests(timeout_seconds);
  InChunks(size, [&](int64_t at, int count) {
    MPI_Ibcast(bytes + at, count, MPI_BYTE, root, MPI_COMM_WORLD, requests.Add());
  });
  return requests.Wait();
}

absl::Status BroadcastFrom(int root, std::string& bytes, double timeout_seconds) {
  int64_t size = std::ssize(bytes);
  RETURN_IF_ERROR(
      BroadcastFrom(root, reinterpret_cast<char*>(&size), sizeof size, timeout_seconds));
  bytes.resize(size);
  return BroadcastFrom(root, bytes.data(), size, timeout_seconds);
}

// Ranks that share one host need no network, so Open MPI and NCCL are to open no port to it.
void KeepToThisHost() {
  const char *all = std::getenv("OMPI_COMM_WORLD_SIZE"),
             *here = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (all == nullptr || here == nullptr || std::string_view(all) != here) return;
  setenv("OMPI_MCA_pml", "ob1", /*replace=*/0);
  setenv("OMPI_MCA_btl", "self,vader", /*replace=*/0);
  setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
}

// MPI_Init has no deadline and cannot be interrupted, so this ends the process unless it is stopped
// in time.
void WatchStart(const std::stop_token& stop, const std::function<double()>& timeout_seconds) {
  constexpr double kShortestWait = 20;
  AwakeStopwatch waited;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  const auto passes = [&](double seconds) {
    while (!stop.stop_requested() && waited.Seconds() < seconds)
      never.wait_for(lock, stop, std::chrono::milliseconds(100), [] { return false; });
    return !stop.stop_requested();
  };
  if (!passes(kShortestWait) || !passes(timeout_seconds())) return;
  Log("error: Not all ranks have started after %.0f seconds. Look for a rank or host that has "
      "hung; if it is only slow, raise launch.timeout_seconds.",
      waited.Seconds());
  _exit(1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Join(
    const std::function<double()>& timeout_seconds) {
  auto communicator = std::make_unique<Communicator>();
  const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (launched == nullptr) launched = std::getenv("PMI_SIZE");
  if (launched == nullptr && std::getenv("PMIX_RANK") == nullptr) return communicator;

  // Left to itself, Open MPI sums in place along a tree, which sends each value at least twice as
  // often as this, Rabenseifner's way.
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", /*replace=*/0);
  KeepToThisHost();
  int threading = 0, expected = 0;
  {
    const std::jthread watch(WatchStart, timeout_seconds);
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  }
  communicator->mpi_ = true;
  MPI_Comm_rank(MPI_COMM_WORLD, &communicator->rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &communicator->size_);
  if (threading < MPI_THREAD_SERIALIZED) {
    return NotRetryable(
        "This MPI library does not support threads. Build octavo with one that does.");
  }
  if (launched != nullptr && absl::SimpleAtoi(launched, &expected) &&
      expected != communicator->size_) {
    return NotRetryable(
        "The launcher started %d ranks, but MPI sees %d. Use the mpirun of the MPI "
        "library that octavo was built with.",
        expected, communicator->size_);
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> hosts, communicator->Gather(HostName()));
  std::string all = absl::StrJoin(hosts, "\n");
  RETURN_IF_ERROR(communicator->Broadcast(all));
  communicator->hosts_ = absl::StrSplit(all, '\n');
  return communicator;
}

std::string Communicator::NameOf(int rank) const {
  return absl::StrCat("rank ", rank, " on ", mpi_ ? hosts_[rank] : HostName());
}

std::string Communicator::Library() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = {};
  int length = 0;
  MPI_Get_library_version(text, &length);
  const std::string whole = text;
  return whole.substr(0, whole.find_first_of(",\n"));
}

absl::Status Communicator::Broadcast(std::string& bytes) {
  return size_ == 1 ? absl::OkStatus() : BroadcastFrom(0, bytes, timeout_seconds_);
}

absl::Status Communicator::Broadcast(char* bytes, int64_t size) {
  return size_ == 1 ? absl::OkStatus() : BroadcastFrom(0, bytes, size, timeout_seconds_);
}

absl::StatusOr<std::vector<std::string>> Communicator::Gather(std::string_view bytes) {
  if (size_ == 1) return std::vector<std::string>{std::string(bytes)};
  Requests requests(timeout_seconds_);
  const int64_t size = std::ssize(bytes);
  std::vector<int64_t> sizes(size_);
  MPI_Igather(&size, 1, MPI_INT64_T, sizes.data(), 1, MPI_INT64_T, 0, MPI_COMM_WORLD,
              requests.Add());
  RETURN_IF_ERROR(requests.Wait());
  std::vector<std::string> parts(leads() ? size_ : 0);
  if (leads()) {
    parts[0] = bytes;
    for (int rank = 1; rank < size_; ++rank) {
      parts[rank].resize(sizes[rank]);
      InChunks(sizes[rank], [&](int64_t at, int count) {
        MPI_Irecv(parts[rank].data() + at, count, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
                  requests.Add());
      });
    }
  } else {
    InChunks(size, [&](int64_t at, int count) {
      MPI_Isend(bytes.data() + at, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, requests.Add());
    });
  }
  RETURN_IF_ERROR(requests.Wait());
  return parts;
}

absl::Status Communicator::Agree(const absl::Status& status) {
  if (failed_together_ || absl::IsDeadlineExceeded(status)) return status;
  if (size_ == 1) {
    failed_together_ = !status.ok();
    return status;
  }
  const int own = status.ok() ? size_ : rank_;
  int first = size_;
  Requests requests(timeout_seconds_);
  MPI_Iallreduce(&own, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, requests.Add());
  RETURN_IF_ERROR(requests.Wait());
  if (first == size_) return absl::OkStatus();
  std::string error = static_cast<char>(status.code()) + std::string(status.message());
  RETURN_IF_ERROR(BroadcastFrom(first, error, timeout_seconds_));
  failed_together_ = true;
  const absl::Status agreed(static_cast<absl::StatusCode>(error[0]), error.substr(1));
  return first == 0 ? agreed : At(absl::StrCat("rank ", first), agreed);
}

absl::Status Communicator::CheckSame(const std::string& bytes, const absl::Status& otherwise) {
  std::string leaders = bytes;
  RETURN_IF_ERROR(Broadcast(leaders));
  return Agree(bytes == leaders
                   ? absl::OkStatus()
                   : absl::Status(otherwise.code(),
                                  absl::StrCat("On ", hosts_[rank_], ", ", otherwise.message())));
}

absl::Status Communicator::WithSilentRanks(const absl::Status& status) {
  constexpr double kLeaderSeconds = 5;
  if (size_ == 1 || !absl::IsDeadlineExceeded(status) || std::exchange(roll_called_, true))
    return status;
  const std::set<int>& silent = SilentRanks();
  // The first rank to leave ends all, so the leader gets time to record the error and to say it
  // once.
  if (!leads() && !silent.contains(0)) SleepFor(kLeaderSeconds);
  std::vector<std::string> names;
  names.reserve(silent.size());
  for (const int rank : silent) names.push_back(NameOf(rank));
  return names.empty() ? status
                       : absl::DeadlineExceededError(
                             absl::StrCat("No word from ", Listed(names), ". ", status.message()));
}

std::unique_ptr<Collective> Communicator::NewCollective() {
  return std::make_unique<HostCollective>(size_, timeout_seconds_);
}

void Communicator::Leave(int exit_code, bool failed_alone) const {
  if (!mpi_) return;
  // The launcher kills all ranks when one exits with an error, so none may go before the leader
  // has had its say.
  Requests requests(timeout_seconds_);
  if (!failed_alone) MPI_Ibarrier(MPI_COMM_WORLD, requests.Add());
  if (failed_alone || !requests.Wait().ok()) MPI_Abort(MPI_COMM_WORLD, std::max(exit_code, 1));
  MPI_Finalize();
}

}  // namespace octavo
