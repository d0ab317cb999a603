#include "orchestrator/init/quantize_job.h"

#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "data/labels/classes.h"
#include "data/sources/npz.h"
#include "formats/export.h"
#include "models/anchors.h"
#include "orchestrator/datasets.h"
#include "orchestrator/init/recognize.h"
#include "orchestrator/inputs.h"
#include "orchestrator/model/hub_model.h"

namespace octavo {
namespace {

constexpr int kSmallestBatch = 16, kMicroBatches = 8;

int BatchFor(const ModelGraph& model) {
  constexpr double kMultiplyAdds = 1e8;
  constexpr int kLargestBatch = 128;
  return static_cast<int>(
      std::bit_floor<uint64_t>(SamplesWithin(model, kMultiplyAdds, kSmallestBatch, kLargestBatch)));
}

// Leaves out what the target cannot run.
pb::Quantization ForTarget(pb::Quantization quantization, const Target& target) {
  if (!target.runs_int16) quantization.clear_activation_bits();
  if (!target.packs_int4) quantization.clear_search();
  for (pb::Quantization::Layers& entry : *quantization.mutable_layers()) {
    if (!target.runs_int16) entry.mutable_value()->clear_activation_bits();
    if (target.edge_tpu) entry.mutable_value()->clear_float_();
  }
  return quantization;
}

pb::Export ForTarget(pb::Export settings, const Target& target) {
  if (target.edge_tpu || (settings.batch() == 0 && !target.qdq)) settings.clear_batch();
  if (settings.io() == (target.symmetric ? pb::Export::UINT8 : pb::Export::FLOAT32) &&
      (target.symmetric || target.edge_tpu))
    settings.clear_io();
  return settings;
}

class QuantizeJobMaker {
 public:
  explicit QuantizeJobMaker(const QuantizeRequest& request)
      : request_(request), data_(Absolute(request.data)), changes_(request.changes) {
    if (!request.normalize.empty())
      changes_.assignments.insert(changes_.assignments.begin(),
                                  "data.normalize=" + request.normalize);
  }

  absl::StatusOr<Workload> Make() {
    for (const Path& path :
         {Absolute(request_.model), data_, Absolute(request_.run), Absolute(request_.file)}) {
      if (!IsUtf8(path))
        return BadInput("The path %s is not UTF-8 text, so no job can hold it. Rename it.",
                        Shown(path));
    }
    if (!Exists(data_) && !IsNpz(data_.parent_path()))
      return BadInput("%s does not exist. Name the data to calibrate on.", request_.data.string());
    RETURN_IF_ERROR(SetModel());
    SetStages();
    if (const absl::StatusOr<Recognized> found = FindSources(); found.ok()) {
      absl::StatusOr<Workload> labelled = WithLabels(*found);
      if (labelled.ok()) return labelled;
      // Images that are in class folders are also images at any depth, with any that lie beside
      // them.
      if (!found->train.has_image_folder() || !IsFolder(data_)) {
        absl::StatusOr<Workload> unlabelled = WithoutItsLabels(found->train);
        if (unlabelled.ok() && HasBoxes(found->train) && !Sets("train.loss"))
          Warn("The boxes are not used. %s", labelled.status().message());
        if (!unlabelled.ok() && found->train.has_csv()) {
          // What was taken for the label may be a feature.
          pb::Source all_features = found->train;
          all_features.mutable_csv()->clear_label();
          if (absl::StatusOr<Workload> other = WithoutItsLabels(all_features); other.ok())
            return other;
        }
        if (unlabelled.ok() || IsFolder(data_)) return unlabelled;
      }
    }
    return WithoutItsLabels(PlainSource());
  }

 private:
  absl::Status SetModel() {
    const bool is_onnx = !IsFolder(request_.model) &&
                         request_.model.extension() != ".safetensors" &&
                         !ReadManifest(request_.model).ok();
    std::string target = TargetByName(request_.file);
    if (IsHubName(request_.model.string())) {
      base_.mutable_model()->set_weights(request_.model);
      RETURN_IF_ERROR(ResolveHubModel(*base_.mutable_model()));
    } else if (is_onnx) {
      base_.mutable_model()->set_onnx(Absolute(request_.model));
    } else {
      ASSIGN_OR_RETURN(const Workload source, ReadCheckpointInput(request_.model, {}));
      RETURN_IF_ERROR(CheckIsFinished(request_.model, source));
      earlier_ = source.manifest();
      base_.mutable_model()->set_weights(Absolute(source.job.PlaceOf("")));
      if (const pb::Model::Anchors anchors = AnchorsOf(source.spec().model());
          anchors.ByteSizeLong() > 0)
        *base_.mutable_model()->mutable_anchors() = anchors;
      if (request_.file.extension() == source.target().extension()) target = source.spec().target();
    }
    base_.set_target(request_.target.empty() ? target : request_.target);
    ASSIGN_OR_RETURN(const Target found, FindTarget(base_.target()));
    if (earlier_ && earlier_->job().has_quantization())
      *base_.mutable_quantization() = ForTarget(earlier_->job().quantization(), found);
    if (earlier_ && earlier_->job().has_export_())
      *base_.mutable_export_() = ForTarget(earlier_->job().export_(), found);
    base_.set_name(request_.file.stem());
    base_.set_output(
        Absolute(request_.run.empty() ? Path("runs") / request_.file.stem() : request_.run));
    return absl::OkStatus();
  }

  void SetStages() {
    pb::Train& train = *base_.mutable_train();
    train.set_batch(kSmallestBatch);
    pb::Stage& in_float = *train.add_stages();
    in_float.set_mode(pb::Stage::FLOAT);
    in_float.set_steps(0);
    // The clusters of a clustered model stay, and so do the zeros of a pruned one.
    for (const pb::Stage& stage :
         (earlier_ ? earlier_->job().train() : pb::Train::default_instance()).stages()) {
      if (stage.has_cluster()) *in_float.mutable_cluster() = stage.cluster();
    }
    train.add_stages()->set_mode(pb::Stage::PTQ);
    if (request_.tuning_steps == 0) return;
    pb::Stage& tuning = *train.add_stages();
    tuning.set_mode(pb::Stage::QAT);
    tuning.set_steps(request_.tuning_steps);
    tuning.mutable_schedule()->mutable_cosine();
    tuning.mutable_distill()->set_weight(1);
    tuning.mutable_keep_best()->set_metric("loss");
    tuning.mutable_prune()->set_keep_zeros(true);
    tuning.set_validate_every(CeilDivide(request_.tuning_steps, 5));
  }

  const pb::Source::Csv& EarlierTable() const {
    return earlier_ ? earlier_->job().data().train().csv() : pb::Source::Csv::default_instance();
  }

  bool IsEarlierData() const {
    return earlier_ && IsSameFile(data_, SamplesPath(earlier_->job().data().train()));
  }

  // The data that a run was trained on is read as that run read it, whatever its files are called.
  absl::StatusOr<Recognized> FindSources() const {
    if (!IsEarlierData()) return Recognize(data_, {});
    const pb::Data& known = earlier_->job().data();
    Recognized found;
    found.train = known.train();
    if (known.has_validation()) found.validation = known.validation();
    return found;
  }

  pb::Source PlainSource() const {
    pb::Source source;
    const std::string extension = absl::AsciiStrToLower(data_.extension().string());
    if (IsFolder(data_)) {
      source.mutable_image_folder()->set_path(data_);
    } else if (extension.starts_with(".np") || IsNpz(data_.parent_path())) {
      source.mutable_npy()->set_inputs(data_);
    } else {
      source.mutable_csv()->set_path(data_);
    }
    return source;
  }

  // A classifier's ONNX file does not name its classes, so only numbers can be matched with its
  // outputs. Folders with such names may still be no classes.
  absl::StatusOr<Workload> WithLabels(const Recognized& found) const {
    pb::JobSpec job = base_;
    *job.mutable_data()->mutable_train() = found.train;
    if (found.validation) *job.mutable_data()->mutable_validation() = *found.validation;
    if (IsEarlierData() && earlier_->job().data().has_holdout()) {
      *job.mutable_data()->mutable_holdout() = earlier_->job().data().holdout();
      job.set_seed(earlier_->job().seed());
    }
    pb::Loss& loss = *job.mutable_train()->mutable_loss();
    if (earlier_) loss = OutputLoss(*earlier_);
    if (!earlier_ && HasBoxes(found.train)) loss.mutable_detection();
    if (!earlier_ && found.regression) loss.mutable_mse();
    if (!earlier_ && found.multi_label) loss.mutable_binary_cross_entropy();
    if (const pb::Source::Csv& known = EarlierTable(); found.train.has_csv()) {
      pb::Source::Csv& table = *job.mutable_data()->mutable_train()->mutable_csv();
      if (known.has_window()) *table.mutable_window() = known.window();
      if (known.label_size() > 1) *table.mutable_label() = known.label();
      if (known.label_size() > 1 && found.validation)
        *job.mutable_data()->mutable_validation()->mutable_csv()->mutable_label() = known.label();
    }
    const absl::Status unsure = BadInput("The labels may not be the model's.");
    const bool is_asked = Sets("train.loss") || Sets("model.classes");
    if (!earlier_ && found.train.has_image_folder() && !is_asked) return unsure;
    ASSIGN_OR_RETURN(Workload workload, Split(job));
    const auto& classes = workload.manifest().classes();
    const bool are_its_own = earlier_
                                 ? std::ranges::equal(classes, earlier_->classes())
                                 : is_asked || HasBoxes(found.train) ||
                                       std::ranges::equal(classes, NumberedClasses(classes.size()));
    if (!are_its_own || (!workload.task->has_labels() && found.train.has_image_folder()) ||
        !OpenValidationData(workload).ok())
      return unsure;
    return workload;
  }

  absl::StatusOr<Workload> WithoutItsLabels(pb::Source source) const {
    pb::JobSpec job = base_;
    if (source.has_csv() && earlier_) {
      pb::Source::Csv table;
      table.set_path(source.csv().path());
      *source.mutable_csv() = ReadLikeTraining(EarlierTable(), table);
    }
    *job.mutable_data()->mutable_train() = source;
    job.mutable_train()->mutable_loss()->mutable_none();
    return Split(job);
  }

  // Keeps a fifth of the samples out of calibration, or more of very few, or fewer of very many.
  absl::StatusOr<Workload> Split(pb::JobSpec job) const {
    constexpr double kMultiplyAdds = 2e11;
    constexpr int64_t kEnoughScored = 256, kMostScored = 20'000, kFewestScored = 8;
    const bool is_split = job.data().has_holdout();
    if (!job.data().has_validation() && !is_split)
      job.mutable_data()->mutable_holdout()->set_fraction(0.2);
    ASSIGN_OR_RETURN(Workload first, Open(job));
    const int64_t most = SamplesWithin(first.model, kMultiplyAdds, kEnoughScored, kMostScored),
                  all = first.train.size() + first.validation.size();
    if (job.data().has_validation()) {
      if (!IsEarlierData()) job.mutable_data()->mutable_validation()->set_limit(most);
    } else if (!is_split && (all > 5 * most || all < 5 * kFewestScored)) {
      job.mutable_data()->mutable_holdout()->set_fraction(
          std::min(0.5, Ratio(all > 5 * most ? most : kFewestScored, all)));
    }
    for (const std::string& layer : first.decoding_layers) {
      pb::Quantization::Layers& entry = *job.mutable_quantization()->add_layers();
      entry.set_key(layer);
      entry.mutable_value()->set_float_(true);
    }
    job.mutable_train()->set_batch(BatchFor(first.model));
    if (!Sets("train.batch"))
      job.mutable_train()->set_micro_batch(job.train().batch() / kMicroBatches);
    return Open(job);
  }

  bool Sets(const std::string& key) const {
    return std::ranges::any_of(changes_.assignments,
                               [&](const std::string& one) { return one.starts_with(key + "="); });
  }

  absl::StatusOr<Workload> Open(const pb::JobSpec& spec) const {
    ASSIGN_OR_RETURN(Job job, CompleteJob(spec, "octavo quantize", changes_));
    absl::StatusOr<Workload> workload = NewWorkload(std::move(job));
    if (workload.ok() || !absl::IsInvalidArgument(workload.status())) return workload;
    return BadInput("%s",
                    absl::StrReplaceAll(workload.status().message(),
                                        {{"octavo quantize: ", ""},
                                         {"data.normalize is missing", "--normalize is missing"}}));
  }

  const QuantizeRequest& request_;
  const Path data_;
  JobChanges changes_;
  pb::JobSpec base_;  // Without its data and its loss.
  std::optional<pb::Manifest> earlier_;
};

}  // namespace

absl::StatusOr<Workload> WorkloadToQuantize(const QuantizeRequest& request) {
  return QuantizeJobMaker(request).Make();
}

}  // namespace octavo
