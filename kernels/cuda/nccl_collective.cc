// NCCL has no timeout, so the communicator never blocks, and every wait is a loop of our own.
#include "kernels/cuda/nccl_collective.h"

#include <nccl.h>

#include <cstring>
#include <thread>

#include "base/stopwatch.h"
#include "kernels/cuda/queue.h"

namespace octavo {
namespace {

absl::Status NcclStatus(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  return absl::UnavailableError(absl::StrFormat(
      "NCCL failed while %s: %s. Run again with NCCL_DEBUG=WARN to see why; between "
      "hosts, check NCCL_SOCKET_IFNAME.",
      doing, ncclGetErrorString(result)));
}

class NcclCollective final : public Collective {
 public:
  explicit NcclCollective(double timeout_seconds) : timeout_seconds_(timeout_seconds) {}

  // After a failure the process is about to end, and closing could wait for ranks that do not know.
  ~NcclCollective() override {
    if (unfinished_) Fail(absl::CancelledError());
  }

  absl::Status Close() override {
    if (status_.ok()) Await(ncclCommFinalize(communicator_), "closing");
    RETURN_IF_ERROR(status_);
    return NcclStatus(ncclCommDestroy(std::exchange(communicator_, nullptr)), "closing");
  }

  absl::Status Connect(const std::string& id, int rank, int ranks) {
    ncclUniqueId unique;
    std::memcpy(&unique, id.data(), sizeof unique);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    Await(ncclCommInitRankConfig(&communicator_, ranks, unique, rank, &config), "connecting");
    return status_;
  }

  void Follow(Queue& queue) override { queue_.Follow(queue); }

  void StartSum(void* values, int64_t count, DType dtype) override {
    if (!status_.ok()) return;
    unfinished_ = true;
    // Until the call is no longer in progress, its kernel may not be on the stream.
    Await(ncclAllReduce(values, values, count,
                        dtype == DType::kInt64   ? ncclInt64
                        : dtype == DType::kInt32 ? ncclInt32
                                                 : ncclBfloat16,
                        ncclSum, communicator_, queue_.stream()),
          "starting a sum");
  }

  void Poll() override {}

  void Join(Queue& queue) override { queue.Follow(queue_); }

  absl::Status Wait() override {
    Await(ncclSuccess, "summing",
          [&] { return cudaStreamQuery(queue_.stream()) != cudaErrorNotReady; });
    RETURN_IF_ERROR(status_);
    unfinished_ = false;
    return queue_.Finish();
  }

 private:
  // Waits until the call that gave `result` is through, and `done` too.
  void Await(
      ncclResult_t result, const char* doing,
      absl::FunctionRef<bool()> done = [] { return true; }) {
    AwakeStopwatch stopwatch;
    while (status_.ok()) {
      if (result == ncclSuccess || result == ncclInProgress) {
        const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &result);
        if (asked != ncclSuccess) result = asked;
      }
      if (const absl::Status status = NcclStatus(result, doing); !status.ok()) return Fail(status);
      if (result == ncclSuccess && done()) return;
      if (stopwatch.Seconds() > timeout_seconds_) {
        return Fail(absl::DeadlineExceededError(absl::StrFormat(
            "NCCL has waited %g seconds for another rank while %s. Look for a rank that has hung. "
            "If this is the first step, try NCCL_P2P_DISABLE=1; if a rank is only slow, raise "
            "launch.timeout_seconds.",
            timeout_seconds_, doing)));
      }
      std::this_thread::yield();
    }
  }

  // Aborting ends NCCL's kernels, which frees every stream that waits for them.
  void Fail(const absl::Status& status) {
    status_ = status;
    if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  double timeout_seconds_;
  CudaQueue queue_;
  ncclComm_t communicator_ = nullptr;
  bool unfinished_ = false;
  absl::Status status_;
};

}  // namespace

int NcclVersion() {
  int version = 0;
  ncclGetVersion(&version);
  return version;
}

absl::StatusOr<std::string> NewNcclId() {
  ncclUniqueId id;
  RETURN_IF_ERROR(NcclStatus(ncclGetUniqueId(&id), "starting"));
  return std::string(reinterpret_cast<const char*>(&id), sizeof id);
}

absl::StatusOr<std::unique_ptr<Collective>> NewNcclCollective(const std::string& id, int rank,
                                                              int ranks, double timeout_seconds) {
  auto collective = std::make_unique<NcclCollective>(timeout_seconds);
  RETURN_IF_ERROR(collective->Connect(id, rank, ranks));
  return collective;
}

}  // namespace octavo
