#include "formats/checkpoint.h"

#include <google/protobuf/util/json_util.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/hash.h"
#include "base/layout.h"
#include "base/text.h"
#include "formats/json.h"
#include "formats/weights/safetensors.h"

namespace octavo {
namespace {

constexpr int kFormatVersion = 2;
constexpr char kManifestKey[] = "octavo_manifest", kChecksumKey[] = "octavo_checksum";

// Stays the same in every version, so that a newer file is never mistaken for a damaged one.
std::string HeaderChecksum(const Safetensors& contents) {
  std::string text = contents.metadata.at(kManifestKey);
  for (const auto& [name, entry] : contents.tensors) {
    absl::StrAppend(&text, "\n", name, " ", DTypeName(entry.type.dtype));
    for (int64_t size : entry.type.shape) absl::StrAppend(&text, " ", size);
  }
  return Checksum(text);
}

absl::Status Damaged(const Path& path, const std::string& cause) {
  return absl::DataLossError(
      absl::StrFormat("%s is damaged, or no octavo checkpoint: %s.", path.string(), cause));
}

// In format 1, every tensor of four axes had its channels last, and a teacher's graph marked the
// layers that its own job had left in float.
void MigrateGraphFromFormat1(nlohmann::json& graph) {
  if (!graph.is_object()) return;
  for (nlohmann::json& value : graph["values"]) {
    if (value.contains("shape") && value["shape"].size() == 4) value["channels_last"] = true;
  }
  for (nlohmann::json& node : graph["nodes"]) {
    if (!node.contains("attributes") || !node["attributes"].is_array()) continue;
    std::erase_if(node["attributes"].get_ref<nlohmann::json::array_t&>(),
                  [](const nlohmann::json& attribute) {
                    return attribute.contains("name") && attribute["name"] == "left in float";
                  });
  }
}

// A hold-out was a number, and `keep_best` a truth value.
void MigrateFromFormat1(nlohmann::json& manifest) {
  const auto wrap = [](nlohmann::json& parent, const char* key, const char* field) {
    if (parent.contains(key)) parent[key] = {{field, parent[key]}};
  };
  for (const auto& graph : {"/graph"_json_pointer, "/progress/current/teacher"_json_pointer}) {
    if (manifest.contains(graph)) MigrateGraphFromFormat1(manifest[graph]);
  }
  const auto data = "/job/data"_json_pointer, stages = "/job/train/stages"_json_pointer;
  if (manifest.contains(data)) wrap(manifest[data], "holdout", "fraction");
  for (const auto& label :
       {data / "train" / "csv" / "label", data / "validation" / "csv" / "label"}) {
    if (manifest.contains(label) && manifest[label].is_string())
      manifest[label] = nlohmann::json::array({manifest[label]});
  }
  if (!manifest.contains(stages)) return;
  for (nlohmann::json& stage : manifest[stages]) wrap(stage, "keep_best", "enabled");
}

// The layouts of a checkpoint's tensors. One that goes with a parameter, such as its momentum, has
// the parameter's name after a prefix, and its layout.
class StoredLayouts {
 public:
  explicit StoredLayouts(const pb::Manifest& manifest) {
    for (const pb::Graph* graph : {&manifest.graph(), &manifest.progress().current().teacher()}) {
      for (const pb::Graph::Value& value : graph->values()) {
        if (value.channels_last()) channels_last_.emplace(value.name(), value.shape_size());
      }
    }
  }

  Layout Of(const std::string& name, const Shape& shape) const {
    return channels_last_.contains({name.substr(name.rfind('/') + 1), shape.size()})
               ? Layout::kChannelsLast
               : Layout::kPlain;
  }

 private:
  std::set<std::pair<std::string, size_t>> channels_last_;  // With their ranks.
};

struct OpenFile {
  MappedFile file;
  Safetensors contents;
  pb::Manifest manifest;
};

absl::StatusOr<OpenFile> Open(const Path& path) {
  OpenFile open;
  ASSIGN_OR_RETURN(open.file, MappedFile::Open(path));
  absl::StatusOr<Safetensors> contents = ParseSafetensors(open.file.bytes());
  if (absl::IsUnimplemented(contents.status())) {
    return BadInput("%s is from a newer octavo or another program: %s.", path.string(),
                    contents.status().message());
  }
  if (!contents.ok()) return Damaged(path, std::string(contents.status().message()));
  open.contents = *std::move(contents);
  Metadata& metadata = open.contents.metadata;
  if (!IsCheckpoint(metadata)) return Damaged(path, "it has no manifest");
  // The checksum does not cover the spaces that pad the header.
  if (metadata[kChecksumKey] != HeaderChecksum(open.contents) ||
      open.contents.header.find_first_of("\t\n\r") != std::string_view::npos) {
    return Damaged(path, "its header does not match its checksum");
  }
  if (!IsWithinJsonLimits(metadata[kManifestKey]))
    return Damaged(path, "its manifest has too many levels or values");
  auto manifest =
      nlohmann::json::parse(metadata[kManifestKey], nullptr, /*allow_exceptions=*/false);
  const bool ours =
      manifest.contains("format_version") && manifest["format_version"] <= kFormatVersion;
  if (ours && manifest["format_version"] == 1) MigrateFromFormat1(manifest);
  if (!ours || !google::protobuf::util::JsonStringToMessage(manifest.dump(), &open.manifest).ok()) {
    return BadInput(
        "%s was written by a newer octavo; this one reads formats up to %d. Use the newer one.",
        path.string(), kFormatVersion);
  }
  return open;
}

}  // namespace

bool IsCheckpoint(const Metadata& metadata) { return metadata.contains(kManifestKey); }

absl::Status WriteCheckpoint(const Path& path, Checkpoint checkpoint) {
  pb::Manifest& manifest = checkpoint.manifest;
  manifest.set_format_version(kFormatVersion);
  manifest.mutable_job()->clear_output();
  manifest.mutable_job()->clear_launch();
  manifest.mutable_job()->clear_placement();
  manifest.mutable_job()->clear_plugins();
  manifest.clear_checksums();
  const StoredLayouts layouts(manifest);
  Safetensors contents;
  for (auto& [name, tensor] : checkpoint.tensors) {
    const Layout layout = layouts.Of(name, tensor.shape());
    tensor = ToChannelsFirst(std::move(tensor), layout);
    contents.tensors[name] = {tensor.type(), tensor.bytes()};
    (*manifest.mutable_checksums())[name] = Checksum(tensor.bytes());
  }
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  OCTAVO_CHECK(google::protobuf::util::MessageToJsonString(manifest, &json, options).ok());
  contents.metadata[kManifestKey] = json;
  contents.metadata[kChecksumKey] = HeaderChecksum(contents);
  return WriteSafetensors(path, contents);
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const Path& path) {
  ASSIGN_OR_RETURN(OpenFile open, Open(path));
  Checkpoint checkpoint = {std::move(open.manifest)};
  const StoredLayouts layouts(checkpoint.manifest);
  for (const auto& [name, entry] : open.contents.tensors) {
    if ((*checkpoint.manifest.mutable_checksums())[name] != Checksum(entry.bytes)) {
      return Damaged(path, absl::StrFormat("tensor '%s' does not match its checksum", name));
    }
    checkpoint.tensors[name] = FromChannelsFirst(Tensor(entry.type, entry.bytes.data()),
                                                 layouts.Of(name, entry.type.shape));
  }
  return checkpoint;
}

absl::StatusOr<pb::Manifest> ReadManifest(const Path& path) {
  ASSIGN_OR_RETURN(OpenFile open, Open(path));
  return std::move(open.manifest);
}

void TakeAverages(TensorMap& tensors) {
  for (const std::string& name : Keys(tensors)) {
    if (name.starts_with(kAveragePrefix))
      tensors[name.substr(kAveragePrefix.size())] = std::move(tensors.extract(name).mapped());
  }
}

}  // namespace octavo
