#include "formats/npy_writer.h"

#include "absl/strings/str_join.h"

namespace octavo {

absl::StatusOr<std::unique_ptr<AtomicFile>> BeginNpy(const Path& path, const Shape& shape) {
  std::string header("\x93NUMPY\x01\x00..", 10);
  absl::StrAppendFormat(&header, "{'descr': '<f4', 'fortran_order': False, 'shape': (%s,), }",
                        absl::StrJoin(shape, ", "));
  header.resize(RoundUp(std::ssize(header) + 1, 64), ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size() - 10);
  std::memcpy(&header[8], &length, sizeof length);
  ASSIGN_OR_RETURN(std::unique_ptr<AtomicFile> file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file->Write(header));
  return file;
}

}  // namespace octavo
