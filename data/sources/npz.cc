#include "data/sources/npz.h"

#include <zip.h>

#include "absl/strings/match.h"
#include "base/text.h"
#include "data/sources/file_names.h"

namespace octavo {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::StatusOr<Archive> OpenArchive(const Path& path) {
  RETURN_IF_ERROR(InputFile::Open(path).status());  // For its better messages.
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (archive != nullptr) return archive;
  return BadInput("%s is no .npz archive, or is cut short. Write it with numpy.savez.",
                  path.string());
}

}  // namespace

bool IsNpz(const Path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".npz") && !IsFolder(path);
}

absl::StatusOr<std::vector<Path>> ArraysIn(const Path& archive) {
  ASSIGN_OR_RETURN(const Archive opened, OpenArchive(archive));
  std::vector<Path> arrays;
  for (int64_t i = 0; i < zip_get_num_entries(opened.get(), 0); ++i) {
    const char* stored = zip_get_name(opened.get(), i, 0);
    const Path name = stored != nullptr ? stored : "";
    if (name.extension() == ".npy" && !name.has_parent_path())
      arrays.push_back(archive / name.stem());
  }
  if (!arrays.empty()) return arrays;
  return BadInput("%s holds no arrays. Write it with numpy.savez.", archive.string());
}

absl::StatusOr<InputFile> UnpackArray(const Path& array) {
  constexpr int64_t kMostArrayBytes = int64_t{16} << 30;
  ASSIGN_OR_RETURN(const Archive archive, OpenArchive(array.parent_path()));
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen(archive.get(), (array.filename().string() + ".npy").c_str(), 0), zip_fclose);
  if (member == nullptr) {
    ASSIGN_OR_RETURN(const std::vector<Path> arrays, ArraysIn(array.parent_path()));
    return BadInput("Cannot read %s: %s. The archive holds %s.", array.string(),
                    zip_strerror(archive.get()), Listed({arrays.begin(), arrays.end()}));
  }
  return InputFile::Unpacked(
      array, kMostArrayBytes, [&](std::span<char> buffer) -> absl::StatusOr<size_t> {
        const int64_t count = zip_fread(member.get(), buffer.data(), buffer.size());
        if (count >= 0) return count;
        return BadInput("%s is damaged: %s. Fetch or save it again.", array.string(),
                        zip_file_strerror(member.get()));
      });
}

// numpy.savez(file, samples, labels) calls the labels arr_1.
bool IsNamedAsLabels(const Path& path) {
  return HasWord(path, {"y", "label", "labels", "target", "targets"}) || path.filename() == "arr_1";
}

absl::StatusOr<Path> ChooseArray(const Path& path, bool labels) {
  if (!IsNpz(path)) return path;
  ASSIGN_OR_RETURN(const std::vector<Path> all, ArraysIn(path));
  std::vector<Path> fitting = all;
  std::erase_if(fitting, [&](const Path& array) { return IsNamedAsLabels(array) != labels; });
  if (all.size() == 1 || fitting.size() == 1) return all.size() == 1 ? all[0] : fitting[0];
  return BadInput("it is not clear which array of %s holds the %s. Name one: %s.", path.string(),
                  labels ? "labels" : "samples", Listed({all.begin(), all.end()}, "or"));
}

}  // namespace octavo
