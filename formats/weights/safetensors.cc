#include "formats/weights/safetensors.h"

#include <algorithm>

#include "formats/json.h"

namespace octavo {
namespace {

constexpr char kMetadata[] = "__metadata__";
constexpr uint64_t kLongestHeader = 100'000'000;

// Throws where the header lacks a field or has one of the wrong type.
absl::StatusOr<Safetensors> FromHeader(const nlohmann::json& header, std::string_view data) {
  Safetensors contents;
  int64_t total = 0;
  for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
    if (name == kMetadata) {
      entry.get_to(contents.metadata);
      continue;
    }
    const std::optional<DType> dtype = DTypeNamed(entry.at("dtype").get<std::string>());
    const auto shape = entry.at("shape").get<Shape>();
    const auto [begin, end] = entry.at("data_offsets").get<std::pair<int64_t, int64_t>>();
    for (const char* other : {"BOOL", "U16", "U32", "U64"}) {
      if (entry["dtype"] == other)
        return absl::UnimplementedError("tensor '" + name + "' is of type " + other);
    }
    if (!dtype || !IsSane(shape)) return BadInput("tensor '%s' has an unknown type or shape", name);
    const TensorType type = {*dtype, shape};
    if (begin < 0 || end < begin || end - begin != type.bytes()) {
      return BadInput("tensor '%s' has the wrong size", name);
    }
    if (end > std::ssize(data)) return BadInput("it is cut short within tensor '%s'", name);
    contents.tensors[name] = {type, data.substr(begin, end - begin)};
    total += end - begin;
  }
  if (total != std::ssize(data)) return BadInput("it has bytes that belong to no tensor");
  return contents;
}

}  // namespace

absl::StatusOr<Safetensors> ParseSafetensors(std::string_view file) {
  uint64_t length = 0;
  if (file.size() < sizeof length) return BadInput("it has only %d bytes", file.size());
  std::memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  if (length > kLongestHeader) return BadInput("it does not begin like a safetensors file");
  if (length > file.size()) return BadInput("it is cut short within its header");
  // The JSON parser would stop at a zero byte, where other readers fail.
  if (file.find('\0') < length) return BadInput("its header holds a zero byte");
  if (!IsWithinJsonLimits(file.substr(0, length)))
    return BadInput("its header has more levels or values than any model needs");
  try {
    ASSIGN_OR_RETURN(Safetensors contents, FromHeader(nlohmann::json::parse(file.substr(0, length)),
                                                      file.substr(length)));
    contents.header = file.substr(0, length);
    return contents;
  } catch (const nlohmann::json::exception&) {
    return BadInput("its header is not that of a safetensors file");
  }
}

absl::Status WriteSafetensors(const Path& path, const Safetensors& contents) {
  // Wide types go first, which aligns every tensor without padding.
  std::vector<const std::pair<const std::string, Safetensors::Entry>*> order;
  order.reserve(contents.tensors.size());
  for (const auto& tensor : contents.tensors) order.push_back(&tensor);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* t) { return SizeOf(t->second.type.dtype); });

  nlohmann::json header = {{kMetadata, contents.metadata}};
  size_t offset = 0;
  for (const auto* tensor : order) {
    const auto& [type, bytes] = tensor->second;
    header[tensor->first] = {{"dtype", DTypeName(type.dtype)},
                             {"shape", type.shape},
                             {"data_offsets", {offset, offset + bytes.size()}}};
    offset += bytes.size();
  }
  std::string text = header.dump();
  text.resize(RoundUp(std::ssize(text), 8), ' ');
  const uint64_t length = text.size();

  ASSIGN_OR_RETURN(const std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file->Write({reinterpret_cast<const char*>(&length), sizeof length}));
  RETURN_IF_ERROR(file->Write(text));
  for (const auto* tensor : order) RETURN_IF_ERROR(file->Write(tensor->second.bytes));
  return file->Commit();
}

}  // namespace octavo
