#pragma once

#include <csv.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

// Splits text into cells. Spaces around a cell without quotes are dropped.
class CsvSplitter {
 public:
  explicit CsvSplitter(char delimiter);
  CsvSplitter(const CsvSplitter&) = delete;
  CsvSplitter& operator=(const CsvSplitter&) = delete;
  ~CsvSplitter() { csv_free(&parser_); }

  // Takes text with no end of a row but at its end. Returns whether `cells` now holds a whole row.
  bool Feed(std::string_view text);
  const std::vector<std::string>& cells() const { return cells_; }

 private:
  csv_parser parser_ = {};
  std::vector<std::string> cells_;
  bool whole_ = false;
};

// Reads a file's rows in order.
class CsvReader {
 public:
  CsvReader(const InputFile& file, char delimiter) : file_(file), splitter_(delimiter) {}

  // False at the end of the file. Blank lines are passed over, and by Next all rows of empty cells.
  absl::StatusOr<bool> Next();
  absl::StatusOr<bool> NextEvenIfEmpty();

  const std::vector<std::string>& cells() const { return splitter_.cells(); }
  int64_t line() const { return line_; }  // The row's first, from 1.
  int64_t last_line() const { return breaks_ + (last_ == '\n' || last_ == '\r' ? 0 : 1); }
  bool empty() const { return std::ranges::all_of(cells(), &std::string::empty); }
  int64_t begin() const { return begin_; }
  int64_t end() const { return position_; }

 private:
  // Up to and with the next line break, or to the end of the buffer.
  absl::StatusOr<std::string_view> NextPiece();
  absl::StatusOr<bool> NextRow();

  const InputFile& file_;
  CsvSplitter splitter_;
  std::string buffer_;
  std::string_view unread_;
  char last_ = 0;
  int64_t position_ = 0, begin_ = 0, line_ = 0, breaks_ = 0;
};

// The cells of the row that a reader found at the start of `text`.
std::vector<std::string> SplitCsvRow(std::string_view text, char delimiter);

}  // namespace octavo
