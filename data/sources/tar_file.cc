#include "data/sources/tar_file.h"

#include <charconv>
#include <numeric>

#include "absl/strings/ascii.h"
#include "base/tensor.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr int64_t kTarBlock = 512;

std::string_view TarText(std::string_view header, size_t at, size_t size) {
  const std::string_view field = header.substr(at, size);
  return field.substr(0, field.find('\0'));
}

// Negative if the field holds no octal number.
int64_t TarNumber(std::string_view header, size_t at, size_t size) {
  const std::string_view field = TarText(header, at, size);
  const size_t first = std::min(field.find_first_not_of(' '), field.size());
  int64_t number = -1;
  std::from_chars(field.data() + first, field.data() + field.size(), number, 8);
  return number;
}

// The sum of a header's bytes, with spaces for the field that holds it.
bool HasItsChecksum(std::string header) {
  const int64_t stated = TarNumber(header, 148, 8);
  header.replace(148, 8, 8, ' ');
  return stated == std::accumulate(header.begin(), header.end(), 0, [](int sum, char byte) {
           return sum + static_cast<uint8_t>(byte);
         });
}

// Each record of an extended header is "LENGTH KEY=VALUE\n".
std::string PathInRecords(std::string_view records) {
  constexpr std::string_view kKey = " path=";
  for (size_t length = 0; !records.empty(); records.remove_prefix(length)) {
    const char* end = std::from_chars(records.begin(), records.end(), length).ptr;
    const auto digits = static_cast<size_t>(end - records.begin());
    if (digits == 0 || length <= digits || length > records.size()) break;
    const std::string_view rest = records.substr(digits, length - digits - 1);
    if (rest.starts_with(kKey)) return std::string(rest.substr(kKey.size()));
  }
  return "";
}

std::string NameInHeader(std::string_view header) {
  const std::string_view folder =
      TarText(header, 257, 6) == "ustar" ? TarText(header, 345, 155) : "";
  return std::string(folder) + (folder.empty() ? "" : "/") + std::string(TarText(header, 0, 100));
}

}  // namespace

absl::Status ForEachMember(const InputFile& archive,
                           absl::FunctionRef<absl::Status(const TarMember&)> visit) {
  constexpr int64_t kLongestExtension = 1 << 20, kMostPadding = 1 << 15;
  const auto broken = [&](const std::string& problem) {
    return BadInput("%s %s", archive.path().string(), problem);
  };
  std::string header, long_name, extension;
  for (int64_t at = 0, zeros = 0; zeros == 0 || at < archive.size();) {
    RETURN_IF_ERROR(
        archive.Read(at, std::clamp<int64_t>(archive.size() - at, 0, kTarBlock), header));
    if (at == 0 && header.starts_with("\x1f\x8b"))
      return broken(
          "is compressed, so its samples cannot be read in any order. Unpack it with gunzip.");
    // A download that has not finished may end in more zeros than pad an archive.
    zeros = header.find_first_not_of('\0') == std::string::npos ? zeros + kTarBlock : 0;
    if (std::ssize(header) < kTarBlock || zeros > kMostPadding)
      return broken("is cut short. Copy it again.");
    if (zeros > 0) {
      at += kTarBlock;
      continue;
    }
    const int64_t bytes = TarNumber(header, 124, 12), offset = at + kTarBlock;
    if (bytes < 0 || !HasItsChecksum(header))
      return broken(absl::StrFormat(
          "has no header of a tar file at byte %s. Copy it again, or name other files.",
          WithCommas(at)));
    at = offset + RoundUp(bytes, kTarBlock);
    if (at > archive.size()) return broken("is cut short. Copy it again.");
    const char kind = header[156];
    if (kind == 'L' || kind == 'x') {
      RETURN_IF_ERROR(archive.Read(offset, std::min(bytes, kLongestExtension), extension));
      long_name = kind == 'x' ? PathInRecords(extension) : TarText(extension, 0, extension.size());
      continue;
    }
    const bool is_link = kind == '1' || kind == '2';
    if (kind == '0' || kind == '\0' || is_link)
      RETURN_IF_ERROR(
          visit({long_name.empty() ? NameInHeader(header) : long_name, offset, bytes, is_link}));
    long_name.clear();
  }
  return absl::OkStatus();
}

}  // namespace octavo
