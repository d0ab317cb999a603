#pragma once

#include "absl/functional/function_ref.h"
#include "data/tables/csv_reader.h"
#include "data/tables/header.h"
#include "proto/job.pb.h"

namespace octavo {

// A CSV file as UTF-8 text, with its header. One that is compressed or in another encoding is held
// in memory.
struct TableFile {
  // Follows the source's `path`, `encoding` and `header`. `expected` is as for FindHeader.
  static absl::StatusOr<TableFile> Open(const pb::Source::Csv& spec, const std::string& expected);

  // Calls `see` for each row below the header, up to `most` of them. Rows of empty cells are left
  // out.
  absl::Status ForEachRow(absl::FunctionRef<absl::Status(const CsvReader&)> see,
                          int64_t most = INT64_MAX) const;

  InputFile file;
  CsvHeader header;
};

// Rows may leave out empty cells at their end.
std::string_view CellOf(const std::vector<std::string>& cells, int column);

}  // namespace octavo
