#include "formats/onnx/import/names.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "proto/node_metadata.pb.h"

namespace octavo {

namespace {

constexpr size_t kLongestName = 200;

// PyTorch's newer exporter lists a node's modules and then itself: "['', 'a', 'a.b', 'relu']". The
// older one and tf2onnx name the node by a path.
std::string ModuleOf(const onnx::NodeProto& node) {
  pb::NodeMetadata metadata;
  if (!metadata.ParseFromString(node.SerializeAsString())) return "";
  for (const pb::NodeMetadata::Entry& entry : metadata.metadata_props()) {
    if (entry.key() != "pkg.torch.onnx.name_scopes") continue;
    const std::vector<std::string> scopes = absl::StrSplit(entry.value(), ',');
    return scopes.size() < 2 ? "" : AsLayerName(scopes.end()[-2]);
  }
  const size_t last = node.name().rfind('/');
  return last == std::string::npos ? "" : AsLayerName(node.name().substr(0, last));
}

}  // namespace

std::string AsPortName(std::string name) {
  name.resize(std::min(name.size(), kLongestName));
  for (char& letter : name) {
    if (letter == '/' || (!absl::ascii_isgraph(letter) && (letter & 0x80) == 0)) letter = '_';
  }
  return name;
}

std::string AsLayerName(const std::string& node) {
  std::string name;
  const std::vector<std::string> path = absl::StrSplit(node.substr(0, 5 * kLongestName), '/');
  for (size_t i = 0; i < path.size(); ++i) {
    // A member of a list repeats the list's name.
    absl::string_view part = path[i];
    if (i > 0) absl::ConsumePrefix(&part, path[i - 1] + ".");
    absl::StrAppend(&name, ".", std::string(part));
  }
  for (char& letter : name)
    letter = absl::ascii_isalnum(letter) || letter == '_' || letter == '-' ? letter : '.';
  return absl::StrJoin(absl::StrSplit(name.substr(0, kLongestName), '.', absl::SkipEmpty()), ".");
}

// Exporters keep only one of several equal tensors, so the name of shared weights says little.
std::string LayerNames::ModuleOfWeights(const onnx::NodeProto& node,
                                        const std::string& module) const {
  for (const std::string& input : node.input()) {
    if (input.ends_with(".weight") && (module.empty() || structure_.ReadersOf(input).size() == 1))
      return AsLayerName(input.substr(0, input.rfind('.')));
  }
  return module;
}

std::string LayerNames::For(const onnx::NodeProto& node, bool has_weights) {
  const std::string module = ModuleOf(node);
  std::string name = has_weights ? ModuleOfWeights(node, module) : "";
  if (name.empty() && !module.empty() && node.name().find('/') == std::string::npos)
    name = module + "." + node.op_type();
  if (name.empty()) name = AsLayerName(node.name());
  return Unique(name.empty() ? absl::AsciiStrToLower(node.op_type()) : name);
}

std::string LayerNames::Unique(const std::string& name) {
  std::string unique = name;
  while (!taken_.insert(unique).second) unique = absl::StrCat(name, "_", ++repeats_[name] + 1);
  return unique;
}

}  // namespace octavo
