// The ranks of a job. Every wait for another rank has a deadline.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/collective.h"

namespace octavo {

// All ranks make the same calls in the same order.
class Communicator {
 public:
  // Joins the ranks that a launcher has started. Without a launcher it has one rank, and
  // MPI is left alone. Once in a process. If the others are slow to come, another thread asks for
  // `timeout_seconds`, and ends the process when those have passed.
  static absl::StatusOr<std::unique_ptr<Communicator>> Join(
      const std::function<double()>& timeout_seconds);
  // A communicator with one rank.
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  // The name and version of the MPI library.
  static std::string Library();

  int rank() const { return rank_; }
  int size() const { return size_; }
  // "rank 2 on node-b"
  std::string NameOf(int rank) const;
  bool leads() const { return rank_ == 0; }
  double timeout_seconds() const { return timeout_seconds_; }
  void SetTimeout(double seconds) { timeout_seconds_ = seconds; }

  // Gives every rank the leader's bytes.
  absl::Status Broadcast(std::string& bytes);
  // The same, where all know the size.
  absl::Status Broadcast(char* bytes, int64_t size);
  // The leader gets each rank's bytes, and the others nothing.
  absl::StatusOr<std::vector<std::string>> Gather(std::string_view bytes);
  // Gives every rank the error of the lowest rank that has one.
  absl::Status Agree(const absl::Status& status);
  // Whether Agree has failed, so that all ranks are on their way out.
  bool failed_together() const { return failed_together_; }

  // Gives every rank `otherwise`, with a rank and its host, if that rank's bytes are not the
  // leader's.
  absl::Status CheckSame(const std::string& bytes, const absl::Status& otherwise);
  // After a missed deadline, calls the roll and adds the ranks that are silent to the error.
  absl::Status WithSilentRanks(const absl::Status& status);

  // Sums host memory.
  std::unique_ptr<Collective> NewCollective();

  // Ends this rank's part. If it has failed alone, that ends all ranks, and does not return.
  void Leave(int exit_code, bool failed_alone) const;

 private:
  bool mpi_ = false;
  int rank_ = 0, size_ = 1;
  double timeout_seconds_ = 600;
  bool failed_together_ = false, roll_called_ = false;
  std::vector<std::string> hosts_;  // Per rank.
};

}  // namespace octavo
