#include "data/tables/table_file.h"

#include <iconv.h>
#include <zlib.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "data/tables/cells.h"

namespace octavo {
namespace {

constexpr int64_t kMostTableBytes = int64_t{4} << 30;

absl::StatusOr<InputFile> Gunzipped(const Path& path) {
  gzFile packed = gzopen(path.c_str(), "rbe");
  if (packed == nullptr) return BadInput("Cannot read %s. Check the path.", path.string());
  const absl::Cleanup closer = [packed] { gzclose(packed); };
  return InputFile::Unpacked(path, kMostTableBytes,
                             [&](std::span<char> buffer) -> absl::StatusOr<size_t> {
                               const int count = gzread(packed, buffer.data(), buffer.size());
                               int error = Z_OK;
                               const char* cause = gzerror(packed, &error);
                               if (error == Z_OK) return count;
                               return BadInput("%s. The file is damaged: fetch it again.", cause);
                             });
}

absl::StatusOr<InputFile> ConvertedToUtf8(const InputFile& file, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return BadInput("'%s' is no encoding that this machine knows. `iconv -l` lists them.",
                    Shown(encoding));
  const absl::Cleanup closer = [converter] { iconv_close(converter); };
  ASSIGN_OR_RETURN(const MappedFile text, MappedFile::Of(file));
  char* from = const_cast<char*>(text.bytes().data());
  size_t left = text.bytes().size();
  return InputFile::Unpacked(
      file.path(), kMostTableBytes, [&](std::span<char> buffer) -> absl::StatusOr<size_t> {
        char* to = buffer.data();
        size_t room = buffer.size();
        if (iconv(converter, &from, &left, &to, &room) != static_cast<size_t>(-1) || errno == E2BIG)
          return buffer.size() - room;
        return BadInput("%s: byte %d is not %s text. Name the file's own encoding in csv.encoding.",
                        file.path().string(), text.bytes().size() - left + 1, Shown(encoding));
      });
}

}  // namespace

absl::StatusOr<TableFile> TableFile::Open(const pb::Source::Csv& spec,
                                          const std::string& expected) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(spec.path()));
  std::string start;
  RETURN_IF_ERROR(file.Read(0, std::min<int64_t>(file.size(), 2), start));
  if (start == "\x1F\x8B") {
    ASSIGN_OR_RETURN(file, Gunzipped(spec.path()));
  }
  if (spec.has_encoding()) {
    ASSIGN_OR_RETURN(file, ConvertedToUtf8(file, spec.encoding()));
  }
  ASSIGN_OR_RETURN(CsvHeader header,
                   spec.header() ? FindHeader(file, expected) : NumberColumns(file));
  return TableFile{std::move(file), std::move(header)};
}

absl::Status TableFile::ForEachRow(absl::FunctionRef<absl::Status(const CsvReader&)> see,
                                   int64_t most) const {
  for (CsvReader reader(file, header.delimiter); most > 0;) {
    ASSIGN_OR_RETURN(const bool found, reader.Next());
    if (!found) break;
    if (reader.line() <= header.line) continue;
    RETURN_IF_ERROR(see(reader));
    --most;
  }
  return absl::OkStatus();
}

std::string_view CellOf(const std::vector<std::string>& cells, int column) {
  return column < std::ssize(cells) ? Trimmed(cells[column]) : "";
}

}  // namespace octavo
