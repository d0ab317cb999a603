#include "diagnostics/review.h"

#include <algorithm>
#include <cstring>

#include "data/picked_source.h"
#include "training/evaluation/evaluator.h"

namespace octavo {
namespace {

constexpr size_t kMostMistakes = 20;

struct SampleLoss {
  double loss;
  int64_t index;
};

void KeepWorst(std::vector<SampleLoss>& losses) {
  std::ranges::sort(losses, {}, [](SampleLoss one) { return std::pair(-one.loss, one.index); });
  losses.resize(std::min(losses.size(), kMostMistakes));
}

std::string Packed(std::vector<SampleLoss> losses) {
  KeepWorst(losses);
  return {reinterpret_cast<const char*>(losses.data()), losses.size() * sizeof(SampleLoss)};
}

std::vector<SampleLoss> Unpacked(const std::string& bytes) {
  std::vector<SampleLoss> losses(bytes.size() / sizeof(SampleLoss));
  std::ranges::copy(bytes, reinterpret_cast<char*>(losses.data()));
  return losses;
}

// The samples with the greatest losses on any rank, worst first.
absl::StatusOr<std::vector<int64_t>> WorstOfAll(Communicator& communicator,
                                                std::vector<SampleLoss> own) {
  ASSIGN_OR_RETURN(const std::vector<std::string> parts,
                   communicator.Gather(Packed(std::move(own))));
  std::string all;
  for (const std::string& part : parts) all += part;
  std::string worst = Packed(Unpacked(all));
  RETURN_IF_ERROR(communicator.Broadcast(worst));
  std::vector<int64_t> indices;
  for (const SampleLoss& one : Unpacked(worst)) indices.push_back(one.index);
  return indices;
}

}  // namespace

absl::StatusOr<Review> ReviewModel(Session& session, const TrainingJob& job) {
  const SourcePtr& source = job.validation.source;
  ASSIGN_OR_RETURN(const auto executor,
                   LaunchScoring(session, job, *source, *job.task, job.manifest().quantized()));
  std::vector<SampleLoss> losses;
  const auto note_loss = [&](int64_t index, double loss) {
    if (loss > 0) losses.push_back({loss, index});
    if (losses.size() > 100 * kMostMistakes) KeepWorst(losses);
  };
  Review review;
  ASSIGN_OR_RETURN(review.score,
                   Evaluate(*executor, source, {.task = job.task.get(), .note_loss = note_loss}));
  ASSIGN_OR_RETURN(const std::vector<int64_t> worst,
                   WorstOfAll(session.communicator(), std::move(losses)));
  if (worst.empty()) return review;
  const auto describe = [&](int64_t place, const SampleOutputs& outputs) -> absl::Status {
    if (outputs.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(std::optional<Mistake> mistake, DescribeMistake(job, worst[place], outputs));
    if (mistake) review.mistakes.push_back(*std::move(mistake));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Evaluate(*executor, PickedSource(source, worst), {.sink = describe}).status());
  return review;
}

}  // namespace octavo
