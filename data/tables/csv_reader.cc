#include "data/tables/csv_reader.h"

#include <algorithm>

#include "base/text.h"

namespace octavo {
namespace {

// The length of `text` up to and with its first line break.
size_t FirstLine(std::string_view text) {
  const auto* end =
      std::find_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; });
  return std::min<size_t>(end - text.begin() + 1, text.size());
}

}  // namespace

CsvSplitter::CsvSplitter(char delimiter) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, delimiter);
  csv_set_blk_size(&parser_, 1 << 12);
}

bool CsvSplitter::Feed(std::string_view text) {
  if (std::exchange(whole_, false)) cells_.clear();
  const auto on_cell = [](void* cell, size_t size, void* self) {
    static_cast<CsvSplitter*>(self)->cells_.emplace_back(
        std::string_view(static_cast<const char*>(cell), size));
  };
  const auto on_row = [](int /*last*/, void* self) {
    static_cast<CsvSplitter*>(self)->whole_ = true;
  };
  csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this);
  return whole_;
}

absl::StatusOr<std::string_view> CsvReader::NextPiece() {
  constexpr int64_t kBufferBytes = 1 << 16;
  if (unread_.empty()) {
    RETURN_IF_ERROR(
        file_.Read(position_, std::min(kBufferBytes, file_.size() - position_), buffer_));
    unread_ = buffer_;
    if (position_ == 0 && unread_.starts_with("\xEF\xBB\xBF"))
      unread_.remove_prefix(begin_ = position_ = 3);
  }
  const std::string_view piece = unread_.substr(0, FirstLine(unread_));
  if (piece.find('\0') != std::string_view::npos) {
    return BadInput(
        "%s:%d: this is not UTF-8 text, but UTF-16, a workbook or an archive. For UTF-16, set "
        "csv.encoding, or init's --encoding, to utf-16. Save anything else as 'CSV UTF-8'.",
        file_.path().string(), breaks_ + 1);
  }
  unread_.remove_prefix(piece.size());
  position_ += std::ssize(piece);
  if (piece.ends_with('\r') || (piece.ends_with('\n') && (piece.size() > 1 || last_ != '\r')))
    ++breaks_;
  if (!piece.empty()) last_ = piece.back();
  return piece;
}

absl::StatusOr<bool> CsvReader::NextRow() {
  constexpr int64_t kLongestRow = 64 << 20, kMostCells = 2'000'000;
  begin_ = position_;
  line_ = breaks_ + 1;
  if (position_ == file_.size()) return false;
  while (position_ < file_.size() && position_ - begin_ <= kLongestRow) {
    ASSIGN_OR_RETURN(const std::string_view piece, NextPiece());
    if (splitter_.Feed(piece)) return true;
    if (std::ssize(cells()) > kMostCells) {
      return BadInput("%s:%d: this row has more than %s. Check the line ends, or use an .npy file.",
                      file_.path().string(), line_, Counted(kMostCells, "cell"));
    }
  }
  if (position_ == file_.size() && splitter_.Feed("\n")) return true;
  return BadInput(
      "%s:%d: a quote in this row is never closed, or the row is over %s. Close or remove the "
      "quote.",
      file_.path().string(), line_, ByteSize(kLongestRow));
}

absl::StatusOr<bool> CsvReader::NextEvenIfEmpty() {
  while (true) {
    ASSIGN_OR_RETURN(const bool found, NextRow());
    if (!found || !cells().empty()) return found;
  }
}

absl::StatusOr<bool> CsvReader::Next() {
  while (true) {
    ASSIGN_OR_RETURN(const bool found, NextRow());
    if (!found || !empty()) return found;
  }
}

std::vector<std::string> SplitCsvRow(std::string_view text, char delimiter) {
  CsvSplitter splitter(delimiter);
  for (; !text.empty(); text.remove_prefix(FirstLine(text))) {
    if (splitter.Feed(text.substr(0, FirstLine(text)))) return splitter.cells();
  }
  splitter.Feed("\n");
  return splitter.cells();
}

}  // namespace octavo
