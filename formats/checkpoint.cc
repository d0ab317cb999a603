#include "formats/checkpoint.h"

#include <google/protobuf/util/json_util.h>

#include <nlohmann/json.hpp>

#include "base/hash.h"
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

// In format 1, a hold-out was a number and `keep_best` a truth value.
void MigrateFromFormat1(nlohmann::json& manifest) {
  const auto wrap = [](nlohmann::json& parent, const char* key, const char* field) {
    if (parent.contains(key)) parent[key] = {{field, parent[key]}};
  };
  const auto data = "/job/data"_json_pointer, stages = "/job/train/stages"_json_pointer;
  if (manifest.contains(data)) wrap(manifest[data], "holdout", "fraction");
  if (!manifest.contains(stages)) return;
  for (nlohmann::json& stage : manifest[stages]) wrap(stage, "keep_best", "enabled");
}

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

Shape StoredShape(const Shape& shape) {
  return shape.size() == 4 ? Shape{shape[0], shape[3], shape[1], shape[2]} : shape;
}

absl::Status WriteCheckpoint(const Path& path, Checkpoint checkpoint) {
  pb::Manifest& manifest = checkpoint.manifest;
  manifest.set_format_version(kFormatVersion);
  manifest.mutable_job()->clear_output();
  manifest.mutable_job()->clear_launch();
  manifest.mutable_job()->clear_placement();
  manifest.mutable_job()->clear_plugins();
  manifest.clear_checksums();
  Safetensors contents;
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.shape().size() == 4) tensor = Transposed(tensor, {0, 3, 1, 2});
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
  for (const auto& [name, entry] : open.contents.tensors) {
    if ((*checkpoint.manifest.mutable_checksums())[name] != Checksum(entry.bytes)) {
      return Damaged(path, absl::StrFormat("tensor '%s' does not match its checksum", name));
    }
    Tensor& tensor = checkpoint.tensors[name] = Tensor(entry.type, entry.bytes.data());
    if (tensor.shape().size() == 4) tensor = Transposed(tensor, {0, 2, 3, 1});
  }
  return checkpoint;
}

absl::StatusOr<pb::Manifest> ReadManifest(const Path& path) {
  ASSIGN_OR_RETURN(OpenFile open, Open(path));
  return std::move(open.manifest);
}

}  // namespace octavo
