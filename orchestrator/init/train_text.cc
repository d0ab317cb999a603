#include "orchestrator/init/train_text.h"

#include <algorithm>
#include <bit>

#include "orchestrator/job/writer.h"

namespace octavo {
namespace {

int64_t BatchOf(const Draft& draft) {
  if (draft.masks()) return 8;
  if (draft.boxes()) return draft.model.is_pretrained() ? 8 : 16;
  if (draft.model.is_pretrained() && draft.input.size() == 3) return 32;
  return static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor<uint64_t>(draft.facts.size / 32),
                                                   16, draft.input.size() == 1 ? 256 : 64));
}

int64_t EpochsFor(const Draft& draft, int64_t steps, int64_t fewest, int64_t most) {
  return std::clamp<int64_t>(steps * BatchOf(draft) / draft.facts.size, fewest, most);
}

// Accuracy would favour a model that never finds the rare class.
std::string KeepBestText(const Draft& draft) {
  if (!draft.is_scored()) return "";
  return draft.has_rare_class ? ", keep_best: recall" : ", keep_best: true";
}

std::string StageLine(const char* mode, int64_t epochs, double rate, const std::string& more) {
  return absl::StrFormat("    - {mode: %s, epochs: %d, learning_rate: %s, schedule: cosine%s}\n",
                         mode, epochs, FlowYaml(rate), more);
}

std::string StagesFromScratch(const Draft& draft) {
  const int64_t epochs =
      EpochsFor(draft, draft.masks() ? 300 : 1500, 5, draft.masks() || draft.boxes() ? 100 : 40);
  return "  stages:  # Learn in float, then fine-tune in int8.\n" +
         StageLine("float", epochs, 0.002, KeepBestText(draft)) +
         StageLine("qat", epochs / 5, 0.0001, KeepBestText(draft));
}

// A new head's first gradients are noise, which would undo what the backbone knows. Small batches
// of a few classes would likewise spoil the statistics of its batch norms. A detector has many new
// layers, and its backbone must learn more.
std::string StagesForNewHead(const Draft& draft) {
  struct Recipe {
    int64_t head_steps, tuning_steps, qat_steps;
    double head_rate, tuning_rate, qat_rate;
  };
  const Recipe recipe = draft.boxes() ? Recipe{300, 700, 80, 0.003, 0.001, 0.00005}
                                      : Recipe{100, 80, 30, 0.003, 0.00005, 0.00001};
  const std::string keep_best = KeepBestText(draft);
  const auto freezing = [](const std::vector<std::string>& patterns) {
    return patterns.empty() ? "" : ",\n       freeze: " + FlowYaml(patterns);
  };
  return "  stages:\n    # The new layers learn first, while the pretrained ones stay as they "
         "are.\n" +
         StageLine("float", EpochsFor(draft, recipe.head_steps, 1, 100), recipe.head_rate,
                   freezing(draft.model.backbone)) +
         "    # Then the pretrained layers are tuned gently: in float, and as the int8 model.\n" +
         StageLine("float", EpochsFor(draft, recipe.tuning_steps, 3, 30), recipe.tuning_rate,
                   keep_best + (draft.boxes() ? "" : freezing(draft.model.backbone_batch_norms))) +
         StageLine("qat", EpochsFor(draft, recipe.qat_steps, 1, 5), recipe.qat_rate, keep_best);
}

// octavo does not have the loss of an imported detector.
std::string StagesForTrainedModel(const Draft& draft) {
  return "  stages:\n    - {mode: float, steps: 0}  # Scores the model as it is.\n" +
         (draft.boxes() && !draft.model.onnx.empty()
              ? "    - {mode: ptq}\n"
              : StageLine("qat", EpochsFor(draft, 100, 1, 5), 0.00001, KeepBestText(draft)));
}

const char* LossText(const Draft& draft) {
  if (draft.boxes()) return "detection";
  if (draft.data.multi_label)
    return "binary_cross_entropy  # A sample may have any number of the classes.";
  if (!draft.facts.target.empty()) return "mse";
  if (draft.data.regression)
    return "mse  # The label is a value. For classes: cross_entropy, and a unit for each.";
  return draft.has_rare_class ? "cross_entropy\n  class_weights: balanced  # Some classes are rare."
                              : "cross_entropy";
}

}  // namespace

std::string TrainText(const Draft& draft) {
  return absl::StrCat("train:\n  batch: ", BatchOf(draft), "\n  loss: ", LossText(draft),
                      "\n  optimizer: adamw\n",
                      !draft.model.backbone.empty() ? StagesForNewHead(draft)
                      : draft.model.is_pretrained() ? StagesForTrainedModel(draft)
                                                    : StagesFromScratch(draft));
}

}  // namespace octavo
