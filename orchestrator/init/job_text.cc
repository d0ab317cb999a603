#include "orchestrator/init/job_text.h"

#include <algorithm>

#include "base/text.h"
#include "formats/hub/hub_name.h"
#include "orchestrator/init/train_text.h"
#include "orchestrator/job/job.h"
#include "orchestrator/job/writer.h"

namespace octavo {
namespace {

// Paths near the job file are relative to it, so that both can move together.
std::string PathText(const std::string& path, const Path& folder) {
  std::error_code error;
  const std::string near = std::filesystem::relative(path, folder, error);
  const bool is_plain = !near.starts_with('~') && !IsHubName(near) && IsUtf8(near);
  return !error && !near.starts_with("../..") && is_plain ? near : path;
}

std::string SourceText(pb::Source source, const Path& folder) {
  ForEachMessage(source, "", [&](google::protobuf::Message& message, const std::string&) {
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    for (const auto* field : FieldsOf(message)) {
      if (RuleOf(*field).path() && reflection.HasField(message, field))
        reflection.SetString(&message, field,
                             PathText(reflection.GetString(message, field), folder));
    }
  });
  const Json tree = JobTree(source);
  return "    " + tree.begin().key() + ": " + FlowYaml(tree.front()) + "\n";
}

std::string HoldoutText(const pb::Data::Holdout& holdout) {
  if (!holdout.has_by())
    return absl::StrCat("  holdout: ", holdout.fraction(),
                        "  # This share is scored, and not trained on.\n");
  const bool by_column = holdout.by().has_column();
  return absl::StrFormat("  holdout: {fraction: %g, by: %s}  # %s\n", holdout.fraction(),
                         by_column ? FlowYaml({{"column", holdout.by().column()}}) : "block",
                         by_column ? "Whole groups are scored, and not trained on."
                                   : "The samples are in time order, so their end is scored.");
}

std::string DataText(const Draft& draft, const Path& folder) {
  std::string text = "data:\n";
  for (const std::string& note : draft.data.notes) text += "  # " + Shown(note, 1000) + "\n";
  text += "  train:\n" + SourceText(draft.data.train, folder);
  if (draft.data.validation) text += "  validation:\n" + SourceText(*draft.data.validation, folder);
  if (draft.holdout) text += HoldoutText(*draft.holdout);
  if (!draft.is_scored())
    text += "  # There are too few samples of each class to hold some out, so nothing is scored.\n";
  if (draft.skip) text += "  on_error: skip  # Or stop, once the data is fixed.\n";
  const StartingModel& model = draft.model;
  if (!model.normalize.empty())
    absl::StrAppend(&text, "  normalize: ", model.normalize,
                    model.normalize == "standardize"
                        ? "  # Learns the mean and the deviation from the training data.\n"
                        : "  # As the model was trained.\n");
  if (draft.boxes() && model.is_pretrained()) text += "  letterbox: true  # Keeps the shapes.\n";
  if (draft.masks() && !model.onnx.empty()) return text + "  augment:\n    - flip\n";
  if (draft.boxes())
    return text + "  augment:\n    - flip  # Boxes follow. Remove it if left and right matter.\n";
  if (draft.masks())
    return text + absl::StrCat("  augment:\n    - random_crop: {size: ",
                               std::min<int64_t>(draft.input[0], 128),
                               "}  # Scoring is on whole images.\n    - flip\n");
  if (!draft.facts.array && draft.input.size() == 3 && draft.input[0] == draft.input[1])
    absl::StrAppend(&text, "  resize: ", std::max<int64_t>(model.resize, draft.input[0]),
                    "  # The shorter side, before a centre crop.\n");
  if (draft.photographs) {
    text +=
        "  augment:\n    - random_resized_crop: {scale: [0.5, 1]}\n    - flip  # Remove it if left "
        "and right matter.\n";
  } else if (draft.facts.pixels() && draft.input.size() == 3) {
    text += "  augment:\n    - shift  # Add flip if left and right do not matter.\n";
  }
  return text;
}

// A table's label is that of a window's last row, so there the order of the steps is kept.
std::string SeriesLayers(const Draft& draft) {
  const auto conv = [](int filters, int stride) {
    return absl::StrFormat(
        "    - conv1d: {filters: %d, kernel: 5, stride: %d, batch_norm: true, activation: relu}\n",
        filters, stride);
  };
  int filters = 32;
  std::string text = conv(filters, 1);
  for (int64_t steps = draft.input[0]; steps > 8; steps = CeilDivide(steps, 2))
    text += conv(filters = std::min(2 * filters, 64), 2);
  return text + (draft.data.train.has_csv() ? "    - flatten\n    - dropout: {rate: 0.3}\n"
                                            : conv(filters, 1) + "    - global_avg_pool\n");
}

// From the size of the small objects up to that of the input, for EfficientDet's five levels.
std::string AnchorsText(const Draft& draft) {
  constexpr int kLevels = 5;
  const auto side = static_cast<double>(draft.input[0]);
  const double least = std::clamp(draft.small_object * side, 8.0, 32.0);
  std::vector<int64_t> sizes(kLevels);
  for (int i = 0; i < kLevels; ++i)
    sizes[i] = std::llround(least * std::pow(side / least, i / (kLevels - 1.0)));
  return "  anchors: " + FlowYaml({{"sizes", sizes}}) + "  # In pixels, to suit the objects.\n";
}

std::string NamedModelText(const Draft& draft, const Path& folder) {
  const StartingModel& model = draft.model;
  if (!model.onnx.empty())
    return "  onnx: " +
           FlowYaml(IsHubName(model.onnx) ? model.onnx : PathText(model.onnx, folder)) + "\n" +
           (model.new_classes > 0
                ? absl::StrCat("  classes: ", model.new_classes, "  # These get a new head.\n")
                : "");
  return "  zoo: " + (model.zoo->has_width() ? FlowYaml(JobTree(*model.zoo)) : model.zoo->name()) +
         "\n" + (model.weights.empty() ? "" : "  weights: " + FlowYaml(model.weights) + "\n") +
         (model.zoo->name() == "efficientdet_lite0" ? AnchorsText(draft) : "");
}

std::string ModelText(const Draft& draft, const Path& folder) {
  if (!draft.model.states_input) return "model:\n" + NamedModelText(draft, folder);
  std::string text = absl::StrCat("model:\n  input: ", ToString(draft.input),
                                  draft.input.size() == 3   ? "  # Height, width, channels.\n"
                                  : draft.input.size() == 2 ? "  # Time, channels.\n"
                                                            : "  # Features.\n");
  if (draft.model.zoo || !draft.model.onnx.empty()) return text + NamedModelText(draft, folder);
  if (draft.boxes())
    return text +
           "  zoo: {name: ssd_mobilenet_v2, width: 0.5}  # At width 1, it takes mobilenet_v2 "
           "weights.\n" +
           (draft.data.train.has_coco() ? "  # If the annotations outline their objects, `zoo: "
                                          "mask_rcnn` learns masks too.\n"
                                        : "");
  if (draft.masks())
    return text + "  zoo: {name: unet, width: 0.125}  # A narrow one to start from.\n";
  text += "  layers:  # A small network to start from.\n";
  if (draft.input.size() == 1) {
    for (int i = 0; i < 2; ++i) text += "    - dense: {units: 128, activation: relu}\n";
  } else if (draft.input.size() == 2) {
    text += SeriesLayers(draft);
  } else {
    const auto conv = [&](int filters, int stride) {
      absl::StrAppendFormat(
          &text,
          "    - conv: {filters: %d, kernel: 3, stride: %d, batch_norm: true, activation: relu}\n",
          filters, stride);
    };
    int filters = 16;
    conv(filters, 1);
    for (int64_t side = std::max(draft.input[0], draft.input[1]); side > 8;
         side = CeilDivide(side, 2))
      conv(filters = std::min(2 * filters, 128), 2);
    conv(filters, 1);
    text += "    - global_avg_pool\n";
  }
  const int64_t units =
      draft.has_one_class_each() ? std::ssize(draft.facts.classes) : Elements(draft.facts.target);
  return absl::StrCat(text, "    - dense: {units: ", units,
                      draft.data.regression ? "}\n" : "}  # One for each class.\n");
}

}  // namespace

std::string SummaryOf(const Draft& draft) {
  const Shape& input = draft.input;
  const Dataset::Facts& facts = draft.facts;
  const std::string samples =
      input.size() == 3
          ? Counted(facts.size, "image")
          : Counted(facts.size, "sample") + " of " +
                (input.size() == 2 ? Counted(input[0], "step") + " in time with " : "") +
                Counted(input.back(), "feature");
  if (!facts.target.empty())
    return samples + (draft.data.regression
                          ? ", each with " + Counted(facts.target[0], "value") + " to predict"
                          : ", each with any of " + Counted(facts.target[0], "class"));
  return draft.data.regression
             ? samples + ", each with a value to predict"
             : samples +
                   (draft.masks()   ? " with masks of "
                    : draft.boxes() ? " with boxes of "
                                    : " in ") +
                   Counted(std::ssize(facts.classes), "class") + " (" + Listed(facts.classes) + ")";
}

std::string JobText(const Draft& draft, const Path& folder) {
  return absl::StrCat(
      "# A first job for ", Shown(SummaryOf(draft), 1000),
      ".\n# Check it with `octavo plan`, and run it with `octavo train`.\nseed: 1\n"
      "target: xnnpack  # A Raspberry Pi or a phone. Or micro, edgetpu, onnxruntime, tensorrt.\n\n",
      DataText(draft, folder), "\n", ModelText(draft, folder), "\n", TrainText(draft));
}

}  // namespace octavo
