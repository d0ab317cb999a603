#include "kernels/cuda/engines/plan_cache.h"

#include <cstdlib>

#include "base/files.h"
#include "base/hash.h"

namespace octavo {
namespace {

// The XDG specification says to ignore a path that is not absolute.
std::optional<Path> FolderIn(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || value[0] != '/') return std::nullopt;
  return value;
}

std::optional<Path> FileOf(const std::string& key) {
  const Path file = Path("octavo") / (Checksum(key) + ".plan");
  if (const std::optional<Path> cache = FolderIn("XDG_CACHE_HOME")) return *cache / file;
  if (const std::optional<Path> home = FolderIn("HOME")) return *home / ".cache" / file;
  return std::nullopt;
}

}  // namespace

std::optional<std::string> LoadCachedPlan(const std::string& key) {
  constexpr int64_t kLargestFile = 64 << 20;
  constexpr size_t kChecksumSize = 16;
  const std::optional<Path> file = FileOf(key);
  if (!file) return std::nullopt;
  const absl::StatusOr<std::string> bytes = ReadFile(*file, kLargestFile);
  if (!bytes.ok() || bytes->size() < kChecksumSize) return std::nullopt;
  std::string plan = bytes->substr(kChecksumSize);
  if (!bytes->starts_with(Checksum(key + plan))) return std::nullopt;
  return plan;
}

void CachePlan(const std::string& key, const std::string& plan) {
  if (const std::optional<Path> file = FileOf(key))
    WriteFile(*file, Checksum(key + plan) + plan).IgnoreError();
}

}  // namespace octavo
