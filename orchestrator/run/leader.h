#pragma once

#include <cstdlib>
#include <memory>
#include <optional>

#include "diagnostics/review.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight/preflight.h"
#include "orchestrator/run/run_recorder.h"
#include "orchestrator/train.h"

namespace octavo {

// Rank 0's part of a run: all that touches the run folder. The calls come in this order.
class Leader {
 public:
  explicit Leader(const TrainRequest& request) : request_(request) {}

  absl::StatusOr<pb::JobSpec> ReadJob();
  // Finds where the job stands, and checks it. Nothing in the folder changes.
  absl::StatusOr<Workload> Check(const pb::Cluster& cluster, const PlacementRules& rules);

  // Either: leaves the folder so that `train FOLDER` is this job.
  absl::Status Freeze(const Workload& workload);
  // Or: readies it for this process to train.
  absl::Status Start(Workload& workload);
  // Writes the results of a run that came to `outcome`, and the summary last. If only the review
  // has failed, the model is still written.
  absl::StatusOr<TrainResult> End(const Workload& workload, absl::Status outcome,
                                  const absl::StatusOr<std::optional<Review>>& review);

  const std::vector<std::string>& warnings() const { return preflight_.warnings; }
  // These are null and false on the other ranks.
  Recorder* recorder() { return recorder_.get(); }
  bool cancelled() const { return heartbeat_ && heartbeat_->cancelled(); }

 private:
  // The further of the checkpoint given as the job and the folder's newest.
  absl::StatusOr<std::optional<FoundCheckpoint>> StartingPoint(JobInput& input) const;
  absl::Status CheckDiskSpace(const Workload& workload) const;
  absl::Status ClearFolder(const Workload& workload);
  std::string HowToRetry(const Workload& workload) const;
  absl::Status WriteResults(const Workload& workload, TrainResult& result) const;
  absl::Status WriteReport(const Workload& workload, const std::optional<Review>& review,
                           const absl::Status& exported, TrainResult& result) const;

  const TrainRequest& request_;
  const bool supervised_ = std::getenv(kSupervisedVariable) != nullptr;
  JobInput input_;
  Path source_;               // The checkpoint that it continues from, if any.
  Json earlier_description_;  // Of the export that the folder held before.
  pb::Cluster cluster_;
  Preflight preflight_;
  RunFolder folder_{""};
  std::optional<Heartbeat> heartbeat_;
  std::unique_ptr<RunRecorder> recorder_;
};

}  // namespace octavo
