#include "training/calibration/calibration.h"

#include "base/log.h"
#include "base/text.h"
#include "formats/description.h"
#include "formats/scores.h"
#include "formats/tflite/export.h"
#include "formats/units.h"
#include "quant/algorithms/equalization.h"
#include "quant/algorithms/range_search.h"
#include "quant/algorithms/width_search.h"
#include "quant/targets/checks.h"
#include "quant/targets/op_table.h"
#include "quant/widths.h"
#include "training/calibration/block_fitting.h"
#include "training/calibration/measuring.h"
#include "training/calibration/ranges.h"
#include "training/evaluation/evaluator.h"
#include "training/tasks/logits.h"

namespace octavo {
namespace {

// Noise is a share of the outputs' variance. Under the first, 27 dB, no accuracy is to be gained.
constexpr double kCloseNoise = 0.002, kFarNoise = 0.008;
// Splitting a gate adds an op, which must save at least this much noise.
constexpr double kGateWorth = 0.001;
// 16 bits cost time on the device, so they are for a model that is expected to lose more than this.
constexpr double kLossWorthWidening = 0.01;

// The share of the noise that a method may leave, and still be kept.
constexpr double kAsked = HUGE_VAL, kAnyGain = 1, kClearGain = 0.8;

// An integer model: all of the quantization state, and what it was made by.
struct Candidate {
  pb::QuantizationChoices choices;
  RangeSearch search = RangeSearch::kMinMax;
  TensorMap state;
  pb::Score score;
};

template <class Names>
void AddNames(const Names& names, google::protobuf::RepeatedPtrField<std::string>& list) {
  for (const std::string& name : names) {
    if (!IsChosen(list, name)) *list.Add() = name;
  }
}

class Calibrator {
 public:
  Calibrator(Session& session, TrainingJob& job, const CalibrationEffort& effort)
      : session_(session),
        job_(job),
        asked_(job.spec().quantization()),
        effort_(effort),
        samples_(SamplesToCalibrateOn(job, effort.samples)),
        split_(WithSplitGates(job)),
        statistics_(split_, IgnoresCommonShift(job.manifest())),
        agreement_(NewAgreement(job.manifest())) {
    effort_.searches &= !job.calibrates_plainly() && !job.train.set->facts().made_up;
  }

  // Only the min and max.
  absl::Status Start() {
    if (session_.communicator().leads() && effort_.compares) Announce();
    RETURN_IF_ERROR(MeasureMinMax(session_, job_, samples_, statistics_));
    best_.search = effort_.searches ? RangeSearch::kUnsaturated : RangeSearch::kMinMax;
    return Install(best_);
  }

  absl::Status Improve() {
    const bool is_asked = AsksForMethods(asked_);
    if (!statistics_.AreFinite() || (!effort_.searches && !is_asked)) return absl::OkStatus();
    RETURN_IF_ERROR(Judge("first ranges", best_, kAsked));
    RETURN_IF_ERROR(LeaveRoom());
    if (!is_asked && !IsNoisierThan(kCloseNoise) && effort_.compares) return absl::OkStatus();
    RETURN_IF_ERROR(MeasureSensitivities(session_, job_, samples_, statistics_));
    RETURN_IF_ERROR(SearchRanges());
    RETURN_IF_ERROR(Equalize());
    RETURN_IF_ERROR(WidenWhereItIsFree());
    RETURN_IF_ERROR(FitSize());
    RETURN_IF_ERROR(CorrectBiases());
    RETURN_IF_ERROR(LearnRounding());
    return ChooseWidths();
  }

 private:
  void Announce() const {
    constexpr int64_t kFewSamples = 32;
    const int64_t count = job_.spec().data().augment().empty()
                              ? std::min(samples_.count, job_.train.size())
                              : samples_.count;
    Log("Calibrating ranges on %s.", Counted(count, "sample"));
    if (count < kFewSamples && !job_.task->has_labels())
      Warn(
          "So few samples do not show the model's ranges, nor what it has lost. Give a few "
          "hundred.");
  }

  bool AsksForLearnedRounding() const {
    return asked_.rounding() == pb::Quantization::Rounding::LEARNED;
  }
  bool IsNoisierThan(double noise) const {
    return effort_.searches && effort_.compares && best_.score.loss() > noise;
  }
  double ExpectedLoss() const { return 1 - best_.score.metrics(0).value(); }
  NoiseModel Noise(const Candidate& candidate) const {
    return {job_.quantized_model, statistics_, candidate.state};
  }

  // Gives the candidate its ranges, and makes it the job's model.
  absl::Status Install(Candidate& candidate) {
    candidate.choices.clear_narrowed_ranges();
    job_.SetQuantizationChoices(candidate.choices);
    std::erase_if(candidate.state, [](const auto& entry) { return IsRangeName(entry.first); });
    ChosenRanges chosen = ChooseRanges(Noise(candidate), candidate.search);
    candidate.state.merge(chosen.ranges);
    AddNames(chosen.narrowed, *candidate.choices.mutable_narrowed_ranges());
    RETURN_IF_ERROR(Restore(candidate));
    RETURN_IF_ERROR(NarrowByHistograms(session_, job_, samples_));
    RETURN_IF_ERROR(ApplyRangeFloors(session_, job_));
    return ReadBack(candidate);
  }

  absl::Status Restore(const Candidate& candidate) {
    job_.SetQuantizationChoices(candidate.choices);
    session_.state().EraseIf(IsQuantizationState);
    return session_.communicator().Agree(session_.state().Load(candidate.state));
  }

  absl::Status ReadBack(Candidate& candidate) {
    ASSIGN_OR_RETURN(candidate.state, session_.state().Save(IsQuantizationState));
    return absl::OkStatus();
  }

  // Scores the candidate, which is the job's model. It stays so if it leaves less than that share
  // of the noise.
  absl::Status Judge(const std::string& method, Candidate candidate, double most_share) {
    if (!effort_.compares) {
      best_ = std::move(candidate);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(candidate.score,
                     ScoreOnce(session_, job_, job_.probe.source, *agreement_, /*quantized=*/true));
    const bool is_kept =
        most_share == kAsked || candidate.score.loss() < most_share * best_.score.loss();
    pb::Progress& progress = *job_.manifest().mutable_progress();
    pb::MethodResult result;
    result.set_name(method);
    *result.mutable_score() = candidate.score;
    result.set_kept(is_kept);
    if (progress.has_current()) *progress.mutable_current()->add_methods() = result;
    if (session_.communicator().leads()) {
      Log("  %-44s %5.1f dB, agreement %5.1f%%%s", method, Decibels(candidate.score),
          100 * candidate.score.metrics(0).value(),
          !best_.score.has_loss() ? ""
          : !is_kept
              ? "  (undone)"
              : absl::StrFormat("  (%+.1f dB)", Decibels(candidate.score) - Decibels(best_.score)));
    }
    if (!is_kept) return Restore(best_);
    best_ = std::move(candidate);
    return absl::OkStatus();
  }

  // What a regression clips is an error of that size, so steps to spare go to values not yet seen.
  absl::Status LeaveRoom() {
    if (!PredictsValues(OutputLoss(job_.manifest())) || !effort_.searches || !effort_.compares ||
        IsNoisierThan(kCloseNoise / 4))
      return absl::OkStatus();
    Candidate candidate = best_;
    candidate.search = RangeSearch::kRoomy;
    RETURN_IF_ERROR(Install(candidate));
    return Judge("room for larger values", std::move(candidate), kAsked);
  }

  absl::Status SearchRanges() {
    const auto is_open = [](const auto& entry) {
      return entry.second.settings.calibration().kind_case() == pb::Calibration::KIND_NOT_SET ||
             entry.second.settings.calibration().has_auto_();
    };
    if (!effort_.searches || std::ranges::none_of(job_.quantized_model.ranges(), is_open) ||
        (effort_.compares && !IsNoisierThan(kCloseNoise)))
      return absl::OkStatus();
    Candidate candidate = best_;
    candidate.search = RangeSearch::kLeastNoise;
    RETURN_IF_ERROR(Install(candidate));
    return Judge("ranges by their effect on the output", std::move(candidate), kAnyGain);
  }

  // First where it costs nothing, and then through the gates where it pays.
  absl::Status Equalize() {
    if (asked_.has_equalize() ? !asked_.equalize() : !IsNoisierThan(kCloseNoise))
      return absl::OkStatus();
    const std::vector<std::string> clustered =
        Keys(job_.ClusteredBy(job_.manifest().progress().finished_size()));
    const TensorMap no_factors;
    const std::vector<Equalization> proposals = ProposeEqualizations(
        {split_, statistics_, no_factors}, {clustered.begin(), clustered.end()});
    for (const bool through_gates : {false, true}) {
      Candidate candidate = best_;
      for (const Equalization& proposal : proposals) {
        if (through_gates &&
            proposal.gain < kGateWorth * static_cast<double>(proposal.gates.size()))
          continue;
        if (proposal.gates.empty() == through_gates) continue;
        candidate.choices.add_factors(proposal.name);
        AddNames(proposal.gates, *candidate.choices.mutable_split_gates());
        candidate.state[proposal.name] = FloatVector(proposal.factors);
      }
      if (candidate.choices.factors_size() == best_.choices.factors_size()) continue;
      RETURN_IF_ERROR(Install(candidate));
      const std::string method =
          through_gates
              ? "equalization through " + Counted(candidate.choices.split_gates_size(), "gate")
              : "equalization";
      RETURN_IF_ERROR(Judge(method, std::move(candidate),
                            asked_.equalize() ? kAsked
                            : through_gates   ? kClearGain
                                              : kAnyGain));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> ExportedBytes() {
    ASSIGN_OR_RETURN(const TensorMap tensors, session_.state().Save());
    ASSIGN_OR_RETURN(const FrozenModel frozen, Freeze(job_.quantized_model, tensors));

    ASSIGN_OR_RETURN(const Exported exported,
                     ExportTflite(frozen, PortOptionsOf(job_.manifest(), &job_.target()),
                                  DescriberOf(job_.manifest(), job_.model)));
    return std::ssize(exported.bytes);
  }

  // Training may move a range to where an activation needs one more op, so some room is left.
  absl::Status FitSize() {
    constexpr int64_t kSpareShare = 500;
    if (!asked_.has_search()) return absl::OkStatus();
    const int64_t limit = asked_.search().max_bytes();
    Candidate candidate = best_;
    while (true) {
      ASSIGN_OR_RETURN(const int64_t bytes, ExportedBytes());
      const std::vector<std::string> more =
          bytes > limit - limit / kSpareShare
              ? ChooseInt4Layers(Noise(candidate), bytes - limit + limit / kSpareShare)
              : std::vector<std::string>();
      if (more.empty() && bytes > limit) {
        return session_.communicator().Agree(
            BadInput("quantization.search.max_bytes is %s, but with 4-bit weights the export still "
                     "takes %s bytes. Raise it, or make the model smaller.",
                     WithCommas(limit), WithCommas(bytes)));
      }
      if (more.empty()) break;
      AddNames(more, *candidate.choices.mutable_int4_layers());
      RETURN_IF_ERROR(Install(candidate));
    }
    const int count = candidate.choices.int4_layers_size();
    if (count == best_.choices.int4_layers_size()) return absl::OkStatus();
    RETURN_IF_ERROR(Fit(candidate));
    return Judge("4-bit weights in " + Counted(count, "layer"), std::move(candidate), kAsked);
  }

  // Gives the candidate zeros for the corrections and offsets that it has chosen but does not have.
  void AddZeros(Candidate& candidate) const {
    for (const FusedLayer& layer : split_.layers()) {
      if (!split_.WeightsOf(layer)) continue;
      const std::string name = split_.StateNameOf(layer);
      const TensorType weights = statistics_.Of(split_, layer.output()).weights.type();
      if (candidate.choices.corrects_biases())
        candidate.state.try_emplace(BiasCorrectionName(name), Floats(weights.shape[0]));
      if (candidate.choices.learns_rounding())
        candidate.state.try_emplace(RoundingName(name), weights);
    }
  }

  // For each block.
  int RoundingSteps() const {
    constexpr double kMultiplyAdds = 5e10;
    constexpr int64_t kMost = 512;
    const int64_t fewest = HasFewBits(job_.quantized_model.layers()) ? 320 : 128;
    return static_cast<int>(SamplesWithin(job_.model, kMultiplyAdds, fewest, kMost));
  }

  // Installs the candidate, and fits the corrections and the rounding that it has chosen.
  absl::Status Fit(Candidate& candidate) {
    constexpr int64_t kMostForMeans = 128, kForRounding = 512;
    // A mean needs fewer samples than a range, unless they are cheap.
    const int64_t for_means =
        std::min(samples_.count, SamplesWithin(job_.model, 1e10, kMostForMeans, 4096));
    const int64_t for_rounding =
        SamplesToCalibrateOn(
            job_, asked_.calibration().has_samples() ? 0 : std::max(for_means, kForRounding))
            .count;
    AddZeros(candidate);
    RETURN_IF_ERROR(Install(candidate));
    const bool learns = candidate.choices.learns_rounding(),
               corrects = candidate.choices.corrects_biases();
    if (!learns && !corrects) return absl::OkStatus();
    RETURN_IF_ERROR(
        FitBlocks(session_, job_, statistics_,
                  {learns ? for_rounding : for_means, learns ? RoundingSteps() : 0, corrects}));
    RETURN_IF_ERROR(ApplyRangeFloors(session_, job_));
    return ReadBack(candidate);
  }

  absl::Status CorrectBiases() {
    if (asked_.has_bias_correction() ? !asked_.bias_correction() : !IsNoisierThan(kCloseNoise))
      return absl::OkStatus();
    Candidate candidate = best_;
    candidate.choices.set_corrects_biases(true);
    RETURN_IF_ERROR(Fit(candidate));
    return Judge("bias correction", std::move(candidate),
                 asked_.bias_correction() ? kAsked : kAnyGain);
  }

  // It also makes up for errors that the activations repeat, so it helps with 8-bit weights too.
  absl::Status LearnRounding() {
    const bool may_help = effort_.learns_rounding && IsNoisierThan(kFarNoise);
    if (asked_.has_rounding() ? !AsksForLearnedRounding() : !may_help) return absl::OkStatus();
    Candidate candidate = best_;
    candidate.choices.set_learns_rounding(true);
    RETURN_IF_ERROR(Fit(candidate));
    return Judge("learned rounding", std::move(candidate),
                 AsksForLearnedRounding() ? kAsked : kAnyGain);
  }

  bool MayWiden() const {
    return effort_.widens && IsNoisierThan(kCloseNoise) && !asked_.has_activation_bits() &&
           job_.target().runs_int16;
  }

  bool HasCoarseLayers() const {
    return std::ranges::any_of(job_.model.nodes(),
                               [&](const Node& node) { return IsCoarseInInt8(job_.model, node); });
  }

  // Where layer norms have 16 bits already, the sums between them can have those too, for no
  // multiply-add more. They are a transformer's residual stream.
  absl::Status WidenWhereItIsFree() {
    constexpr double kSpareWork = 1e-6;
    const QuantizedModel& model = job_.quantized_model;
    if (!MayWiden() || !HasCoarseLayers()) return absl::OkStatus();
    const std::vector<std::string> more =
        ChooseInt16Layers(Noise(best_), 0, Int16Share(model) + kSpareWork);
    if (more.empty()) return absl::OkStatus();
    Candidate candidate = best_;
    AddNames(more, *candidate.choices.mutable_int16_layers());
    RETURN_IF_ERROR(Install(candidate));
    return Judge("16 bits in " + Counted(std::ssize(more), "layer") + " without weights",
                 std::move(candidate), kClearGain);
  }

  // A small part of the work at first, and more only while the model is near the limit on loss.
  // A model whose layer norms are slow anyway gets a second part sooner.
  absl::Status ChooseWidths() {
    if (!MayWiden()) return absl::OkStatus();
    constexpr double kFirstShare = 0.12;
    const double limit = job_.spec().export_().max_loss();
    double goal = std::min(limit, kLossWorthWidening);
    for (const double work_share : {kFirstShare, 0.3, 0.6, 1.0}) {
      if (ExpectedLoss() <= goal) break;
      const std::vector<std::string> more =
          ChooseInt16Layers(Noise(best_), goal / 2 / ExpectedLoss(), work_share);
      if (work_share > kFirstShare || !HasCoarseLayers()) goal = limit;
      if (more.empty()) continue;
      Candidate candidate = best_;
      AddNames(more, *candidate.choices.mutable_int16_layers());
      RETURN_IF_ERROR(Fit(candidate));
      RETURN_IF_ERROR(Judge(absl::StrFormat("16 bits for %.1f%% of the multiply-adds",
                                            100 * Int16Share(job_.quantized_model)),
                            std::move(candidate), kClearGain));
    }
    return FitSize();
  }

  Session& session_;
  TrainingJob& job_;
  const pb::Quantization asked_;
  CalibrationEffort effort_;
  const CalibrationSamples samples_;
  const QuantizedModel split_;
  Statistics statistics_;
  const std::unique_ptr<Task> agreement_;
  Candidate best_;  // It is the job's model between two methods.
};

}  // namespace

bool AsksForMethods(const pb::Quantization& quantization) {
  return quantization.equalize() || quantization.bias_correction() ||
         quantization.rounding() == pb::Quantization::Rounding::LEARNED ||
         quantization.has_search();
}

absl::Status Calibrate(Session& session, TrainingJob& job, const CalibrationEffort& effort) {
  ASSIGN_OR_RETURN(const TensorMap kept, session.state().Save(IsRangeName));
  if (std::ranges::all_of(job.quantized_model.ranges(),
                          [&](const auto& entry) { return kept.contains(entry.first); }))
    return absl::OkStatus();
  RETURN_IF_ERROR(EstimateBatchNorms(session, job));
  Calibrator calibrator(session, job, effort);
  RETURN_IF_ERROR(calibrator.Start());
  return kept.empty() ? calibrator.Improve() : session.state().Load(kept);
}

void ForgetCalibration(Session& session, TrainingJob& job) {
  session.state().EraseIf(IsQuantizationState);
  job.SetQuantizationChoices({});
}

}  // namespace octavo
