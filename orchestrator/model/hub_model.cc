#include "orchestrator/model/hub_model.h"

#include "base/text.h"
#include "formats/hub/repository.h"
#include "orchestrator/model/zoo_settings.h"

namespace octavo {
namespace {

// The first of these files that the repository has, or else an empty name.
absl::StatusOr<std::string> FetchFirst(HubRepository& repository,
                                       const std::vector<std::string>& files) {
  absl::Status first_failure;
  for (const std::string& file : files) {
    const absl::StatusOr<std::optional<Path>> path = repository.Fetch(file);
    if (path.ok() && path->has_value()) return file;
    first_failure.Update(path.status());
  }
  RETURN_IF_ERROR(first_failure);
  return "";
}

// The files that may hold the model, best first.
std::vector<std::string> CandidatesFor(const HubName& name, HubModel::Kind kind) {
  if (!name.file.empty()) return {name.file};
  std::vector<std::string> files;
  if (kind != HubModel::kOnnx) files.emplace_back("model.safetensors");
  if (kind != HubModel::kWeights) files.insert(files.end(), {"onnx/model.onnx", "model.onnx"});
  return files;
}

absl::Status NotInZoo(const std::string& name, const ModelConfig& config) {
  return BadInput(
      "%s holds no ONNX file, and the zoo does not have its architecture%s. Load it in PyTorch, "
      "and give the module to octavo's Python package, or export it to ONNX.",
      name, config.architecture.empty() ? "" : ", " + Shown(config.architecture));
}

bool HasOwnNetwork(const pb::Model& model) {
  return model.has_zoo() || model.has_onnx() || (!model.layers().empty() && !model.has_cut());
}

const std::string& HubNameIn(const pb::Model& model) {
  return IsHubName(model.weights()) ? model.weights() : model.onnx();
}

}  // namespace

absl::StatusOr<HubModel> FetchHubModel(const std::string& name, HubModel::Kind kind) {
  ASSIGN_OR_RETURN(const HubName parsed, HubName::Parse(name));
  HubRepository repository(parsed);
  const absl::Status config_status = repository.Fetch(kModelConfig).status();
  ASSIGN_OR_RETURN(ModelConfig config, ReadModelConfigIn(repository.PathOf("")));
  const std::optional<pb::Model::Zoo> zoo = ZooModelOf(config);
  const bool needs_onnx = kind == HubModel::kEither && config_status.ok() && !zoo;
  const std::vector<std::string> files = CandidatesFor(parsed, needs_onnx ? HubModel::kOnnx : kind);
  const absl::StatusOr<std::string> file = FetchFirst(repository, files);
  const bool is_onnx = file.value_or("").ends_with(".onnx");
  if (needs_onnx && !is_onnx && (file.ok() || !config.architecture.empty()))
    return NotInZoo(name, config);
  if (!file.ok() && !config_status.ok() && !repository.is_reachable())
    return BadInput("%s\n%s", file.status().message(), config_status.message());
  RETURN_IF_ERROR(file.status());
  if (file->empty())
    return BadInput("%s has no %s. Check the name, or add a slash and the file's path to it.", name,
                    Listed(files, "or"));
  // Weights may be misread without their config, so it must be known whether they have one.
  if (!is_onnx) RETURN_IF_ERROR(config_status);
  if (is_onnx && repository.Fetch(kPreprocessorConfig).ok()) {
    ASSIGN_OR_RETURN(config, ReadModelConfigIn(repository.PathOf("")));
  }
  return HubModel{repository.NameOf(*file).Text(), is_onnx, std::move(config), zoo};
}

absl::Status ResolveHubModel(pb::Model& model) {
  if (!IsHubName(HubNameIn(model))) return absl::OkStatus();
  const bool names_weights = IsHubName(model.weights()), is_whole = !HasOwnNetwork(model);
  if (names_weights && IsHubName(model.onnx()))
    return BadInput("model.weights and model.onnx both name a model of the Hub. Keep one of them.");
  const absl::StatusOr<HubModel> found =
      FetchHubModel(HubNameIn(model), !names_weights ? HubModel::kOnnx
                                      : is_whole     ? HubModel::kEither
                                                     : HubModel::kWeights);
  RETURN_IF_ERROR(At(names_weights ? "model.weights" : "model.onnx", found.status()));
  if (!names_weights || (is_whole && found->is_onnx)) {
    model.set_onnx(found->name);
    if (names_weights) model.clear_weights();
  } else {
    model.set_weights(found->name);
    if (is_whole) *model.mutable_zoo() = *found->zoo;
  }
  if (model.input().empty())
    model.mutable_input()->Add(found->config.input.begin(), found->config.input.end());
  return absl::OkStatus();
}

absl::Status KeepHubModel(const pb::Model& recorded, pb::Model& model) {
  if (!IsHubName(HubNameIn(model)) || !IsHubName(HubNameIn(recorded))) return absl::OkStatus();
  ASSIGN_OR_RETURN(const HubName now, HubName::Parse(HubNameIn(model)));
  ASSIGN_OR_RETURN(const HubName before, HubName::Parse(HubNameIn(recorded)));
  // A branch may have moved on since, so only a commit is compared.
  if (now.repository != before.repository ||
      (now.has_commit() && now.revision != before.revision) ||
      (!now.file.empty() && now.file != before.file))
    return BadInput(
        "model names %s, but the run began from %s. Undo the change to continue, or train afresh "
        "with another --output or --overwrite.",
        now.Text(), before.Text());
  if (!HasOwnNetwork(model) && recorded.has_zoo()) *model.mutable_zoo() = recorded.zoo();
  if (IsHubName(recorded.onnx())) model.set_onnx(recorded.onnx());
  if (IsHubName(model.weights())) model.clear_weights();
  if (IsHubName(recorded.weights())) model.set_weights(recorded.weights());
  if (model.input().empty()) *model.mutable_input() = recorded.input();
  return absl::OkStatus();
}

Path LocalFileOf(const std::string& path_or_name) {
  if (!IsHubName(path_or_name)) return path_or_name;
  const HubName name = HubName::Parse(path_or_name).value();
  return HubRepository(name).PathOf(name.file);
}

Path ConfigFolderOf(const std::string& path_or_name) {
  return IsHubName(path_or_name) ? HubRepository(HubName::Parse(path_or_name).value()).PathOf("")
                                 : Path(path_or_name).parent_path();
}

}  // namespace octavo
