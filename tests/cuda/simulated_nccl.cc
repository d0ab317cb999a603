// Sums go over MPI. Every call is in progress until it has been asked about a few times, and only
// then is its work on the stream.
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "cuda/simulator.h"
#include "kernels/portable/numbers.h"

struct ncclComm {
  MPI_Comm ranks = MPI_COMM_NULL;  // Null for one rank.
  int rank = 0, calls = 0, polls_left = 0;
  std::function<void()> pending;
  ncclResult_t error = ncclSuccess;
  bool finalized = false, ended = false;
};

namespace octavo::simulator {
namespace {

bool Strikes(const char* fault, const ncclComm& comm) {
  return comm.rank == 1 && comm.calls == Setting(fault);
}

ncclResult_t Begin(ncclComm& comm, std::function<void()> pending) {
  Require(!comm.ended && !comm.finalized, "a closed communicator is not used");
  Require(comm.polls_left == 0 && comm.error == ncclSuccess,
          "no call is made before the last has succeeded");
  ++comm.calls;
  comm.polls_left = 3;
  comm.pending = std::move(pending);
  if (Strikes("FAIL_AT", comm)) comm.error = ncclRemoteError;
  return ncclInProgress;
}

// One sum: first the ranks compare its size, and then they add.
struct Allreduce {
  ncclComm& comm;
  void* values;
  int64_t count;
  ncclDataType_t type;
  bool hangs;
  std::array<int64_t, 2> min_max = {count, -count};
  std::vector<int64_t> copy;
  MPI_Request request = MPI_REQUEST_NULL;
  int phase = 0;

  bool Advance() {
    if (comm.ended || comm.ranks == MPI_COMM_NULL) return true;
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (hangs || done == 0) return false;
    if (phase == 0)
      MPI_Iallreduce(MPI_IN_PLACE, min_max.data(), 2, MPI_INT64_T, MPI_MAX, comm.ranks, &request);
    if (phase == 1) {
      Require(min_max[0] == -min_max[1], "all ranks make the same calls in the same order");
      copy.resize(count);
      for (int64_t i = 0; i < count; ++i)
        copy[i] = type == ncclInt64   ? static_cast<int64_t*>(values)[i]
                  : type == ncclInt32 ? static_cast<int32_t*>(values)[i]
                                      : ToFixedPoint(Widen(static_cast<BFloat16*>(values)[i]));
      MPI_Iallreduce(MPI_IN_PLACE, copy.data(), static_cast<int>(count), MPI_INT64_T, MPI_SUM,
                     comm.ranks, &request);
    }
    if (phase == 2 && type == ncclInt64) std::ranges::copy(copy, static_cast<int64_t*>(values));
    if (phase == 2 && type == ncclInt32) std::ranges::copy(copy, static_cast<int32_t*>(values));
    if (phase == 2 && type == ncclBfloat16)
      std::ranges::transform(copy, static_cast<BFloat16*>(values),
                             [](int64_t sum) { return Narrow<BFloat16>(FromFixedPoint(sum)); });
    return ++phase > 2;
  }
};

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "Duplicate GPU detected" : "a simulated failure";
}

ncclResult_t ncclGetVersion(int* version) {
  *version = Setting("NCCL", NCCL_VERSION_CODE);
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const pid_t maker = getpid();
  *id = {};
  std::memcpy(id, &maker, sizeof maker);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  Require(config->blocking == 0, "only a communicator that does not block can be aborted safely");
  static auto& kept = *new std::deque<ncclComm>;  // For ever, so that later use of one shows.
  ncclComm& comm = kept.emplace_back(ncclComm{.rank = rank});
  *made = &comm;
  const ncclResult_t result = Begin(comm, [] {});
  if (ranks == 1) return result;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm.ranks);
  const char* host = std::getenv("NCCL_HOSTID");
  std::array<char, MPI_MAX_PROCESSOR_NAME> name = {};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  const size_t host_hash = std::hash<std::string>()(host != nullptr ? host : name.data());
  std::array<int, 2> own = {0, PhysicalDevice() ^ static_cast<int>(host_hash)};
  std::memcpy(own.data(), &id, sizeof(int));
  std::vector<std::array<int, 2>> all(ranks);
  MPI_Allgather(own.data(), 2, MPI_INT, all.data(), 2, MPI_INT, comm.ranks);
  Require(all[0][0] == own[0], "all ranks join with one id");
  if (std::ssize(std::set(all.begin(), all.end())) != ranks) comm.error = ncclInvalidUsage;
  if (Strikes("HANG_AT", comm)) comm.polls_left = -1;
  return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* result) {
  Require(!comm->ended, "a closed communicator is not used");
  if (comm->error == ncclSuccess && comm->polls_left > 0 && --comm->polls_left == 0)
    comm->pending();
  *result = comm->error != ncclSuccess ? comm->error
            : comm->polls_left != 0    ? ncclInProgress
                                       : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  Require(from == to && IsDeviceMemory(to) &&
              (type == ncclInt64 || type == ncclInt32 || type == ncclBfloat16) && op == ncclSum,
          "numbers on the device are summed in place");
  return Begin(*comm, [=] {
    const auto sum = std::make_shared<Allreduce>(
        Allreduce{*comm, to, static_cast<int64_t>(count), type, Strikes("HANG_AT", *comm)});
    Enqueue(stream, [sum] { return sum->Advance(); });
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return Begin(*comm, [comm] {
    if (comm->ranks != MPI_COMM_NULL) MPI_Barrier(comm->ranks);
    comm->finalized = true;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  Require(comm->finalized && !comm->ended, "a communicator is finalized before it is destroyed");
  comm->ended = true;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  Require(!comm->ended, "a closed communicator is not used");
  comm->ended = true;
  return ncclSuccess;
}

}  // extern "C"
}  // namespace octavo::simulator
