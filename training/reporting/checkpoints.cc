#include "training/reporting/checkpoints.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "training/trainer.h"

namespace octavo {
namespace {

constexpr std::string_view kBestPrefix = "best/";

absl::Status CheckFinite(const TensorMap& tensors, int64_t step, ThreadPool& pool) {
  const std::vector<std::string> names = Keys(tensors);
  std::vector<char> finite(names.size());
  pool.ForEach(std::ssize(names), [&](int64_t i) {
    const Tensor& tensor = tensors.at(names[i]);
    finite[i] = static_cast<char>(tensor.type().dtype != DType::kFloat32 ||
                                  AllFinite(tensor.values<float>()));
  });
  const auto first = std::ranges::find(finite, 0);
  return first == finite.end()
             ? absl::OkStatus()
             : Diverged(step, "the tensor " + names[first - finite.begin()] + " is not finite");
}

}  // namespace

absl::StatusOr<TensorMap> RestoreState(Session& session, TrainingJob& job) {
  if (job.manifest().tuned_kernels_failed()) session.AvoidTunedKernels();
  TensorMap current, best;
  for (auto& [name, tensor] : std::exchange(job.checkpoint.tensors, {}))
    (name.starts_with(kBestPrefix) ? best[name.substr(kBestPrefix.size())] : current[name]) =
        std::move(tensor);
  RETURN_IF_ERROR(session.communicator().Agree(session.state().Load(current)));
  return best;
}

absl::Status SaveState(Session& session, TrainingJob& job, Recorder* recorder,
                       const TensorMap& best, bool ends_stage) {
  if (session.tuned_kernels_failed()) job.manifest().set_tuned_kernels_failed(true);
  Communicator& communicator = session.communicator();
  if (communicator.size() > 1) {
    ASSIGN_OR_RETURN(const uint64_t digest, session.state().Digest());
    RETURN_IF_ERROR(communicator.CheckSame(
        absl::StrCat(digest),
        absl::InternalError("the weights are not those of rank 0, so no checkpoint is written. "
                            "Check that host's memory. Run again to resume.")));
  }
  const auto save = [&]() -> absl::Status {
    Checkpoint checkpoint = {job.manifest()};
    ASSIGN_OR_RETURN(checkpoint.tensors, session.state().Save());
    RETURN_IF_ERROR(
        CheckFinite(checkpoint.tensors, job.manifest().progress().step(), session.worker().pool));
    for (const auto& [name, tensor] : best)
      checkpoint.tensors[std::string(kBestPrefix) + name] = tensor;
    return recorder->Save(std::move(checkpoint), ends_stage);
  };
  return communicator.Agree(recorder != nullptr ? save() : absl::OkStatus());
}

}  // namespace octavo
