#include "orchestrator/model/zoo_settings.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "models/zoo/zoo.h"

namespace octavo {

namespace {

bool NamesNetwork(const std::string& architecture, const std::string& zoo) {
  const auto as_words = [](const std::string& name) {
    return absl::StrReplaceAll("_" + name + "_", {{"mobilenet_v", "mobilenetv"}});
  };
  return absl::StrContains(as_words(architecture), as_words(zoo));
}

}  // namespace

std::optional<pb::Model::Zoo> ZooModelOf(const ModelConfig& config) {
  const std::string& architecture = config.architecture;
  for (const std::string& name : Keys(Zoo())) {
    if (!NamesNetwork(architecture, name)) continue;
    pb::Model::Zoo zoo;
    zoo.set_name(name);
    // timm ends a MobileNet's name in its width, as in mobilenetv2_050.
    if (int percent = 0;
        name.starts_with("mobilenet") &&
        absl::SimpleAtoi(architecture.substr(architecture.rfind('_') + 1), &percent) &&
        percent > 0 && percent < 1000 && percent != 100)
      zoo.set_width(percent / 100.0);
    return zoo;
  }
  return std::nullopt;
}

absl::Status CheckArchitecture(const ModelConfig& config, const std::string& zoo) {
  if (config.architecture.empty() || NamesNetwork(config.architecture, zoo))
    return absl::OkStatus();
  return BadInput(
      "model.weights is for %s, as %s says, and not for the zoo's %s. Export that network, and "
      "name it as model.onnx.",
      Shown(config.architecture), config.path.string(), zoo);
}

void FollowConfig(const ModelConfig& config, bool is_timms, ModelGraph& model) {
  constexpr double kTimmEpsilon = 1e-5;
  for (int i = 0; i < std::ssize(model.nodes()); ++i) {
    Node node = model.nodes()[i];
    if (node.op == "batch_norm" && (is_timms || config.batch_norm_epsilon)) {
      node.attributes = BatchNormAttrs{config.batch_norm_epsilon.value_or(kTimmEpsilon),
                                       node.attrs<BatchNormAttrs>().momentum};
    }
    if (const auto window = node.attrs<WindowAttrs>();
        node.op == "conv" && config.pads_like_tensorflow && window.stride[0] > 1) {
      node.attributes = WindowAttrs{
          .kernel = window.kernel, .stride = window.stride, .same = true, .groups = window.groups};
    }
    model.Replace(i, std::move(node));
  }
}

void FollowEarlierGraph(const ModelGraph& earlier, const std::set<std::string>& added,
                        ModelGraph& model) {
  for (int i = 0; i < std::ssize(model.nodes()); ++i) {
    Node node = model.nodes()[i];
    const auto twin = std::ranges::find_if(earlier.nodes(), [&](const Node& other) {
      return other.layer == node.layer && other.op == node.op;
    });
    if (twin == earlier.nodes().end() || added.contains(node.layer) ||
        (node.op != "batch_norm" && !twin->attrs<WindowAttrs>().same))
      continue;
    node.attributes = twin->attributes;
    model.Replace(i, std::move(node));
  }
}

}  // namespace octavo
