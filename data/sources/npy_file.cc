#include "data/sources/npy_file.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/numbers.h"
#include "base/text.h"
#include "data/sources/npz.h"

namespace octavo {
namespace {

// In a Python dictionary, the text of `key`'s value from after `open` up to `close`.
std::string Entry(std::string_view header, std::string_view key, char open, const char* close) {
  const size_t begin = header.find(open, header.find(':', header.find(key)));
  const size_t end =
      begin == std::string_view::npos ? begin : header.find_first_of(close, begin + 1);
  return end == std::string_view::npos ? "?"
                                       : std::string(header.substr(begin + 1, end - begin - 1));
}

}  // namespace

absl::StatusOr<NpyFile> NpyFile::Open(const Path& path) {
  NpyFile array;
  ASSIGN_OR_RETURN(const InputFile file,
                   IsNpz(path.parent_path()) ? UnpackArray(path) : InputFile::Open(path));
  ASSIGN_OR_RETURN(array.file_, MappedFile::Of(file));
  RETURN_IF_ERROR(At(path.string(), array.ParseHeader()));
  return array;
}

absl::Status NpyFile::ParseHeader() {
  const std::string_view file = file_.bytes();
  if (file.starts_with("PK")) return BadInput("it is an archive. End its name in .npz.");
  if (file.size() < 12 || !file.starts_with("\x93NUMPY"))
    return BadInput("it is not a NumPy array. Write it with numpy.save.");
  const size_t length_bytes = file[6] == 1 ? 2 : 4, begin = 8 + length_bytes;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, length_bytes);
  const std::string_view header = file.substr(begin, length),
                         values = file.substr(begin + header.size());
  values_ = values.data();
  column_major_ = Entry(header, "'fortran_order'", ':', ",}").find("True") != std::string::npos;

  const std::string type = Entry(header, "'descr'", '\'', "'");
  int count = 0;
  if (type.size() > 2 && absl::SimpleAtoi(type.substr(2), &count) && count > 0) kind_ = type[1];
  big_endian_ = type.starts_with('>');
  width_ = kind_ == 'U' ? int64_t{4} * count : count;
  const bool number = kind_ == 'b' || kind_ == 'i' || kind_ == 'u' || (kind_ == 'f' && count > 1);
  if (number ? count > 8 || !std::has_single_bit<unsigned>(count) : !is_text() || count > 10'000) {
    return BadInput(
        "it holds values of type '%s'. Save it with .astype(numpy.float32), or labels with "
        ".astype(str).",
        Shown(type));
  }
  const std::string sizes = Entry(header, "'shape'", '(', ")");
  for (const auto size : absl::StrSplit(sizes, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &shape_.emplace_back())) shape_.back() = -1;
  }
  if (shape_.size() > 8 || !IsSane(shape_) || Elements(shape_) * width_ != std::ssize(values))
    return BadInput("its size does not fit its shape of (%s). Save it again.", Shown(sizes));
  return Elements(shape_) > 0 ? absl::OkStatus() : BadInput("it holds no samples. Check the path.");
}

std::string NpyFile::dtype() const {
  if (is_text() || kind_ == 'b') return is_text() ? "text" : "bool";
  return absl::StrCat(kind_ == 'f' ? "float" : kind_ == 'u' ? "uint" : "int", 8 * width_);
}

const char* NpyFile::Address(int64_t element) const {
  if (!column_major_) return values_ + element * width_;
  int64_t at = 0;
  for (auto size = shape_.rbegin(); size != shape_.rend(); element /= *size++)
    at = at * *size + element % *size;
  return values_ + at * width_;
}

double NpyFile::NumberAt(const char* address) const {
  // The element's bits, at the top.
  uint64_t bits = 0;
  std::memcpy(&bits, address, width_);
  const int64_t unused = 64 - 8 * width_;
  bits = big_endian_ ? __builtin_bswap64(bits) : bits << unused;
  if (kind_ == 'i') return static_cast<double>(static_cast<int64_t>(bits) >> unused);
  if (kind_ != 'f') return static_cast<double>(bits >> unused);
  if (width_ == 8) return std::bit_cast<double>(bits);
  return width_ == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits >> unused))
                     : FromFloat16(bits >> unused);
}

void NpyFile::Read(int64_t first, int64_t count, uint8_t* out) const {
  if (width_ == 1 && !column_major_) return void(std::memcpy(out, Address(first), count));
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<uint8_t>(Number(first + i));
}

void NpyFile::Read(int64_t first, int64_t count, double* out) const {
  if (kind_ == 'f' && width_ == 4 && !column_major_ && !big_endian_) {
    const char* from = Address(first);
    for (int64_t i = 0; i < count; ++i) {
      float value = 0;
      std::memcpy(&value, from + i * width_, sizeof value);
      out[i] = value;
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) out[i] = Number(first + i);
}

std::string NpyFile::Text(int64_t element) const {
  const std::string_view bytes(Address(element), width_);
  if (kind_ == 'S') {
    const std::string text(bytes.substr(0, bytes.find('\0')));
    return IsUtf8(text) ? text : "";
  }
  std::u32string text(width_ / 4, 0);
  std::memcpy(text.data(), bytes.data(), width_);
  for (char32_t& letter : text) {
    if (big_endian_) letter = __builtin_bswap32(letter);
    if (letter > 0x10FFFF || (letter >= 0xD800 && letter < 0xE000)) return "";
  }
  return Path(text.c_str()).string();
}

}  // namespace octavo
