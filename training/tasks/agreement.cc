// No labels: a model is scored by how closely its outputs follow the float model's.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "formats/scores.h"
#include "graph/ops/losses.h"
#include "training/predictions/predictions.h"
#include "training/tasks/logits.h"
#include "training/tasks/task.h"

namespace octavo {
namespace {

struct OutputSize {
  int64_t rows, channels;
};

// The figures at the start of a sample's record, for outputs that may be logits.
enum ClassFigure {
  kSameClass,
  kExpectedDrop,  // In accuracy, by the float model's own probabilities.
  kDivergence,    // Of the two softmaxes, up to a limit.
  kConfidence,    // The float model's greatest probability.
  kClassFigures
};

// Each is the mean over the rows.
std::vector<double> CompareClasses(std::span<const float> all_got, std::span<const float> all_exact,
                                   OutputSize shape) {
  constexpr double kMostDivergence = 5;
  std::vector<double> figures(kClassFigures);
  for (int64_t row = 0; row < shape.rows; ++row) {
    const std::span<const float> got = all_got.subspan(row * shape.channels, shape.channels),
                                 exact = all_exact.subspan(row * shape.channels, shape.channels);
    const double got_level = LogSumExp(got), level = LogSumExp(exact);
    const auto probability = [&](int64_t c) { return std::exp(exact[c] - level); };
    double divergence = 0;
    for (int64_t c = 0; c < shape.channels; ++c)
      divergence += probability(c) * (exact[c] - level - (got[c] - got_level));
    const int32_t best = BestClass(exact), taken = BestClass(got);
    figures[kSameClass] += best == taken ? 1 : 0;
    figures[kExpectedDrop] += probability(best) - probability(taken);
    figures[kDivergence] += std::min(kMostDivergence, divergence);
    figures[kConfidence] += probability(best);
  }
  for (double& figure : figures) figure /= static_cast<double>(shape.rows);
  return figures;
}

using Records = std::vector<std::span<const int64_t>>;

struct Part {
  size_t first;  // Its place in a record.
  double variance;
};

double MeanAt(const Records& records, size_t index) {
  double sum = 0;
  for (const std::span<const int64_t> record : records) sum += std::bit_cast<double>(record[index]);
  return sum / static_cast<double>(records.size());
}

// Of the float output whose part of the records starts at `first`. One of many channels that hardly
// varies, as an untrained model's, is measured against its size.
double Variance(const Records& records, size_t first, OutputSize shape) {
  constexpr double kLeastVariance = 0.01;
  const double energy = MeanAt(records, first + 1);
  double constant = 0;
  for (int64_t c = 0; c < shape.channels; ++c)
    constant += std::pow(MeanAt(records, first + 2 + c), 2);
  const int64_t rows = std::ssize(records) * shape.rows;
  return std::max(rows > 1 ? (energy - constant) * Ratio(rows, rows - 1) : energy,
                  (shape.channels > 1 ? kLeastVariance : 1e-12) * energy);
}

bool EndsInConcat(const pb::Graph& graph) {
  const auto last =
      std::find_if(graph.nodes().rbegin(), graph.nodes().rend(), [](const auto& node) {
        return node.op() != "reshape" && node.op() != "transpose" && node.op() != "flatten";
      });
  return last != graph.nodes().rend() && last->op() == "concat";
}

// What the outputs mean, and so what a prediction says, is left to the task that the model came
// from.
class Agreement final : public Task {
 public:
  explicit Agreement(const pb::Manifest& manifest)
      : classes_(manifest.classes_size()),
        ignores_common_shift_(IgnoresCommonShift(manifest)),
        ends_in_concat_(EndsInConcat(manifest.graph())) {
    for (const int id : manifest.graph().outputs()) {
      const auto& stored = manifest.graph().values(id).shape();
      const TensorType type = {DType::kFloat32, {stored.begin(), stored.end()}};
      shapes_.push_back({type.rows(), type.columns()});
    }
    if (!manifest.has_original_loss() || manifest.original_loss().has_none()) return;
    pb::Manifest original = manifest;
    *original.mutable_job()->mutable_train()->mutable_loss() = manifest.original_loss();
    original_ = NewTask(original);
  }

  LabelKind labels() const override { return LabelKind::kNone; }
  int64_t HeadOutputs() const override {
    return original_ != nullptr ? original_->HeadOutputs() : classes_;
  }
  absl::Status CheckModel(const ModelGraph& model) const override {
    return original_ != nullptr ? original_->CheckModel(model) : absl::OkStatus();
  }
  std::vector<std::string> OwnLayers() const override {
    return original_ != nullptr ? original_->OwnLayers() : Task::OwnLayers();
  }
  TensorMap InitialTensors(const ModelGraph& model, uint64_t seed) const override {
    return original_ != nullptr ? original_->InitialTensors(model, seed) : TensorMap();
  }
  Values Scored(StepGraph& step, const Values& outputs) const override {
    return original_ != nullptr ? original_->Scored(step, outputs) : outputs;
  }

  // Only a teacher gives a loss that is not zero.
  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    return SquaredDistance(step, outputs[0], outputs[0]);
  }

  MetricAccumulator NewAccumulator() const override { return MetricAccumulator(kTaskItems); }

  // A sample's record is the class figures and, for each output, the mean over its
  // rows of the squared error, of the squared float values, and of each channel. The same follows
  // for each of the separate values.
  void Count(const SampleOutputs& outputs, const char* /*label*/,
             MetricAccumulator& accumulator) const override {
    ++accumulator[kSampleCount];
    std::vector<double> record = HasClasses() ? CompareClasses(outputs[0], outputs[1], shapes_[0])
                                              : std::vector<double>(kClassFigures);
    for (size_t i = 0; i < shapes_.size(); ++i) {
      const std::vector<double> got = Compared(outputs[i]),
                                exact = Compared(outputs[shapes_.size() + i]);
      std::vector<double> sums(2 + shapes_[i].channels);
      for (size_t at = 0; at < exact.size(); ++at) {
        sums[0] += std::pow(got[at] - exact[at], 2);
        sums[1] += exact[at] * exact[at];
        sums[2 + at % shapes_[i].channels] += exact[at];
      }
      for (const double sum : sums) record.push_back(sum / static_cast<double>(shapes_[i].rows));
    }
    for (int64_t c = 0; c < SeparateValues(); ++c) {
      std::array<double, 3> sums = {};
      for (size_t at = c; at < outputs[0].size(); at += shapes_[0].channels) {
        const double exact = outputs[1][at];
        sums = {sums[0] + std::pow(outputs[0][at] - exact, 2), sums[1] + exact * exact,
                sums[2] + exact};
      }
      for (const double sum : sums) record.push_back(sum / static_cast<double>(shapes_[0].rows));
    }
    for (const double number : record) accumulator.push_back(std::bit_cast<int64_t>(number));
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    const Records records = SortedRecords(accumulator);
    const double noise = TypicalNoise(records);
    score.set_loss(std::isfinite(noise) ? std::min(noise, kMostNoise) : kMostNoise);
    AddMetric("agreement", 1 - std::min(1.0, ExpectedLoss(records, score.loss())), score);
    if (HasClasses()) AddMetric("same_class", MeanAt(records, kSameClass), score);
    return score;
  }

  std::optional<Shortfall> ShortfallOf(const pb::Score& score, const pb::Score& /*best*/,
                                       int /*classes*/) const override {
    const double loss = 1 - score.metrics(0).value();
    return Shortfall{loss, loss / std::sqrt(static_cast<double>(score.samples()) + 1)};
  }

  std::vector<std::string> Columns(int top) const override {
    return original_ != nullptr ? original_->Columns(top) : Task::Columns(top);
  }
  absl::StatusOr<std::unique_ptr<Predictions>> BeginAnswers(
      const Path& path, const Predictor& predictor, const Dataset& samples,
      const PredictionOptions& options) const override {
    if (original_ == nullptr)
      return BadInput(
          "%s: the job does not say what the model's outputs mean. Name a .npy file for them.",
          path.string());
    return original_->BeginAnswers(
        path, {predictor.job, predictor.manifest, predictor.model, *original_}, samples, options);
  }

 private:
  static constexpr double kMostNoise = 1e6;

  bool HasClasses() const {
    return shapes_.size() == 1 && shapes_[0].channels > 1 &&
           (original_ == nullptr ? shapes_[0].rows == 1 : original_->takes_logits());
  }

  bool IsSingleValue() const {
    return shapes_.size() == 1 && shapes_[0].rows * shapes_[0].channels == 1;
  }

  // A short vector may be several values, each in units of its own. So may channels that are joined
  // at the end, as a detector's boxes and scores.
  int64_t SeparateValues() const {
    constexpr int64_t kMostInVector = 64, kMostJoined = 256;
    const OutputSize shape = shapes_[0];
    const bool is_short = HasClasses() && shape.rows == 1 && shape.channels <= kMostInVector,
               is_joined = shapes_.size() == 1 && ends_in_concat_ && shape.channels <= kMostJoined;
    return is_short || is_joined ? shape.channels : 0;
  }

  // The parts of the records whose noises count alike: the outputs, or else the separate values, if
  // they vary too unevenly to be logits.
  std::vector<Part> PartsToCompare(const Records& records) const {
    constexpr double kUnevenVariances = 400;
    std::vector<Part> outputs, values;
    size_t first = kClassFigures;
    for (const OutputSize shape : shapes_) {
      outputs.push_back({first, Variance(records, first, shape)});
      first += 2 + shape.channels;
    }
    for (int64_t c = 0; c < SeparateValues(); ++c, first += 3) {
      const auto differs = [&](const auto& record) {
        return record[first + 2] != records[0][first + 2];
      };
      if (std::ranges::any_of(records, differs))
        values.push_back({first, Variance(records, first, {1, 1})});
    }
    constexpr size_t kFewestSamples = 8;
    if (values.empty() || records.size() < kFewestSamples) return outputs;
    const auto [least, most] = std::ranges::minmax(values, {}, &Part::variance);
    return most.variance > kUnevenVariances * least.variance ? values : outputs;
  }

  std::vector<double> Compared(std::span<const float> output) const {
    std::vector<double> values(output.begin(), output.end());
    const int64_t n = shapes_[0].channels;
    for (auto row = values.begin(); ignores_common_shift_ && row != values.end(); row += n) {
      const double mean = std::accumulate(row, row + n, 0.0) / static_cast<double>(n);
      std::for_each(row, row + n, [&](double& value) { value -= mean; });
    }
    return values;
  }

  // In this order, their sums are the same on any number of ranks.
  Records SortedRecords(const MetricAccumulator& accumulator) const {
    size_t width = kClassFigures + 3 * SeparateValues();
    for (const OutputSize shape : shapes_) width += 2 + shape.channels;
    Records records;
    for (size_t first = kTaskItems; first < accumulator.size(); first += width)
      records.emplace_back(&accumulator[first], width);
    std::ranges::sort(records, std::ranges::lexicographical_compare);
    return records;
  }

  // The squared error over the float outputs' variance. A sample can lose no more than its own
  // answer, so where a vector is the answer, this is the noise that gives their mean cosine.
  double TypicalNoise(const Records& records) const {
    std::vector<double> noises(records.size());
    const std::vector<Part> parts = PartsToCompare(records);
    for (const Part part : parts) {
      for (size_t i = 0; i < records.size(); ++i) {
        const auto error = std::bit_cast<double>(records[i][part.first]);
        noises[i] += error == 0 ? 0 : error / part.variance / static_cast<double>(parts.size());
      }
    }
    double sum = 0;
    for (const double noise : noises) sum += IsSingleValue() ? noise : 1 / std::sqrt(1 + noise);
    const double mean = sum / static_cast<double>(records.size());
    return IsSingleValue() ? mean : 1 / (mean * mean) - 1;
  }

  // In the model's own metric.
  double ExpectedLoss(const Records& records, double noise) const {
    // A single value adds its noise to an error that is taken to be a tenth of its deviation.
    constexpr double kOwnError = 0.1;
    if (IsSingleValue()) return std::sqrt(kOwnError * kOwnError + noise) - kOwnError;
    const double cosine_drop = 1 - 1 / std::sqrt(1 + noise), drop = MeanAt(records, kExpectedDrop);
    // Among many classes, most of the noise falls on those that are far behind. ImageNet's models
    // lose about these shares. An embedding that is taken for logits has no confidence.
    constexpr double kLeastConfidence = 0.25, kOfDivergence = 0.2, kOfCosine = 1.0 / 3;
    if (!ignores_common_shift_ || MeanAt(records, kConfidence) < kLeastConfidence)
      return std::max(drop, cosine_drop);
    return std::max({drop, kOfDivergence * MeanAt(records, kDivergence), kOfCosine * cosine_drop});
  }

  int classes_;
  bool ignores_common_shift_, ends_in_concat_;
  std::vector<OutputSize> shapes_;
  std::unique_ptr<Task> original_;  // Null if it is not known.
};

}  // namespace

std::unique_ptr<Task> NewAgreement(const pb::Manifest& manifest) {
  return std::make_unique<Agreement>(manifest);
}

}  // namespace octavo
