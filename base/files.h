#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace octavo {

using Path = std::filesystem::path;

// Unlike their namesakes in std::filesystem, these never throw.
bool Exists(const Path& path);
// `path`, with `ending` added as often as it takes for nothing to have that name.
Path UnusedPath(const Path& path, const std::string& ending);
bool IsFolder(const Path& path);
bool IsSameFile(const Path& a, const Path& b);
Path Absolute(const Path& path);
// What this user may still write on the disk of `path`, which need not exist yet.
int64_t FreeDiskBytes(Path path);

// In bytewise order. None if it cannot be read.
std::vector<Path> EntriesOf(const Path& folder);

absl::Status MakeFolders(const Path& path);
// A missing file is no error.
absl::Status RemoveFile(const Path& path);

// Reads a file or a pipe whole. More than `limit` bytes are an error.
absl::StatusOr<std::string> ReadFile(const Path& path, int64_t limit);

// A file of which any number of threads may read parts. Copies share it.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const Path& path);
  // Holds in memory what `unpack` gives, which fills a buffer like read(2) until it returns 0. More
  // than `limit` bytes are an error. `path` is for messages.
  using Unpacker = absl::FunctionRef<absl::StatusOr<size_t>(std::span<char> buffer)>;
  static absl::StatusOr<InputFile> Unpacked(const Path& path, int64_t limit, Unpacker unpack);

  const Path& path() const { return path_; }
  int64_t size() const { return size_; }
  // Replaces `out` by `count` bytes from `offset` on.
  absl::Status Read(int64_t offset, int64_t count, std::string& out) const;

 private:
  friend class MappedFile;
  static absl::StatusOr<InputFile> Owning(int descriptor, const Path& path);

  Path path_;
  std::shared_ptr<const int> descriptor_;
  int64_t size_ = 0;
};

// A folder that stays the same one when it is moved, or when another takes its name.
class HeldFolder {
 public:
  static absl::StatusOr<HeldFolder> Open(const Path& path);

  // Where it is now. Once it has been removed, this is a path under which nothing can be written.
  Path Find() const;
  bool WasRemoved() const { return Find() == handle_; }

 private:
  Path path_, handle_;
  std::shared_ptr<const int> descriptor_;
};

// A file mapped into memory, read-only. Copies share the mapping.
class MappedFile {
 public:
  static absl::StatusOr<MappedFile> Open(const Path& path);
  static absl::StatusOr<MappedFile> Of(const InputFile& input);
  std::string_view bytes() const { return {data_.get(), size_}; }
  // Gives back the memory of what has been read so far. It can still be read.
  void Release() const;

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

// Writes a file that appears under its name only when it is complete and on disk.
class AtomicFile {
 public:
  // What a killed writer leaves behind has this ending.
  static constexpr std::string_view kPartialSuffix = ".octavo-partial";

  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  // Discards what was not committed.
  ~AtomicFile();

  absl::Status Write(std::string_view bytes);
  absl::Status Commit();

 private:
  explicit AtomicFile(Path path);

  Path path_;
  Path partial_;
  int descriptor_ = -1;
};

absl::Status WriteFile(const Path& path, std::string_view bytes);
absl::Status AppendToFile(const Path& path, std::string_view bytes);
// Writes over the start of a file, which needs no free space if the file is as long already.
absl::Status OverwriteInPlace(const Path& path, std::string_view bytes);

// An exclusive lock on a file, which ends with the object or the process.
class FileLock {
 public:
  // Null if another process holds it.
  static absl::StatusOr<std::unique_ptr<FileLock>> TryAcquire(const Path& path);

  static bool IsHeld(const Path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  // A process that inherits this holds the lock too.
  int descriptor() const { return descriptor_; }

 private:
  explicit FileLock(int descriptor) : descriptor_(descriptor) {}
  int descriptor_;
};

}  // namespace octavo
