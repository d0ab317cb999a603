#include "formats/npy_writer.h"

#include <zip.h>

#include "absl/strings/str_join.h"

namespace octavo {

std::string NpyHeader(const Shape& shape) {
  std::string header("\x93NUMPY\x01\x00..", 10);
  absl::StrAppendFormat(&header, "{'descr': '<f4', 'fortran_order': False, 'shape': (%s,), }",
                        absl::StrJoin(shape, ", "));
  header.resize(RoundUp(std::ssize(header) + 1, 64), ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size() - 10);
  std::memcpy(&header[8], &length, sizeof length);
  return header;
}

absl::StatusOr<std::unique_ptr<AtomicFile>> BeginNpy(const Path& path, const Shape& shape) {
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file->Write(NpyHeader(shape)));
  return file;
}

absl::Status WriteNpz(const Path& path,
                      const std::vector<std::pair<std::string, std::string>>& arrays) {
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  bool is_written = archive != nullptr;
  for (size_t i = 0; is_written && i < arrays.size(); ++i) {
    const auto& [name, bytes] = arrays[i];
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    is_written = zip_file_add(archive.get(), (name + ".npy").c_str(), source, 0) >= 0 &&
                 zip_set_file_compression(archive.get(), i, ZIP_CM_STORE, 0) == 0 &&
                 zip_file_set_mtime(archive.get(), i, 0, 0) == 0;
  }
  if (!is_written || zip_close(archive.get()) != 0)
    return BadInput("Cannot write %s: %s.", path.string(),
                    archive != nullptr ? zip_strerror(archive.get()) : "it is no file");
  std::ignore = archive.release();  // Closing has freed it.
  return absl::OkStatus();
}

}  // namespace octavo
