#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr mode_t kFileMode = 0666;

absl::Status CannotRead(const Path& path, int error = errno) {
  if (error == EIO || error == ESTALE || error == EMFILE || error == ENFILE || error == ENOMEM) {
    return absl::UnavailableError(
        absl::StrFormat("Cannot read %s: %s. Check the disk and this host, and run again.",
                        path.string(), std::generic_category().message(error)));
  }
  return BadInput("Cannot read %s: %s. Check the path.", path.string(),
                  std::generic_category().message(error));
}

absl::Status CannotWrite(const Path& path, int error = errno) {
  const std::string cause = absl::StrFormat("Cannot write %s: %s.", path.string(),
                                            std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT || error == EIO || error == EFBIG || error == ESTALE) {
    return absl::UnavailableError(cause + " Free some space, or choose another disk.");
  }
  return BadInput("%s Choose another path.", cause);
}

absl::Status WriteAll(int descriptor, std::string_view bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return CannotWrite(path);
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status OpenAndWrite(const Path& path, int flags, std::string_view bytes) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, kFileMode);
  if (descriptor < 0) return CannotWrite(path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  return WriteAll(descriptor, bytes, path);
}

std::shared_ptr<const int> SharedDescriptor(int descriptor) {
  return {new int(descriptor), [](const int* owned) {
            close(*owned);
            delete owned;
          }};
}

}  // namespace

Path UnusedPath(const Path& path, const std::string& ending) {
  Path name = (path / "").parent_path();
  while (Exists(name)) name += ending;
  return name;
}

bool Exists(const Path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

bool IsFolder(const Path& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

bool IsSameFile(const Path& a, const Path& b) {
  std::error_code error;
  return std::filesystem::equivalent(a, b, error);
}

Path Absolute(const Path& path) {
  std::error_code error;
  const Path absolute = std::filesystem::absolute(path, error);
  // Dropping "x/.." from the text is wrong where x is a symbolic link.
  const Path tidy = absolute.lexically_normal();
  return Exists(absolute) && !IsSameFile(absolute, tidy) ? absolute : tidy;
}

int64_t FreeDiskBytes(Path path) {
  for (path = Absolute(path); !Exists(path) && path.has_relative_path();) path = path.parent_path();
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path, error);
  // Some network disks say nothing of their size.
  return error || space.capacity == 0 ? INT64_MAX : static_cast<int64_t>(space.available);
}

std::vector<Path> EntriesOf(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error))
    paths.push_back(*entry);
  std::ranges::sort(paths);
  return paths;
}

absl::Status MakeFolders(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? CannotWrite(path, error.value()) : absl::OkStatus();
}

absl::Status RemoveFile(const Path& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus() : CannotWrite(path);
}

absl::StatusOr<std::string> ReadFile(const Path& path, int64_t limit) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotRead(path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  std::string text;
  char buffer[1 << 16];
  while (const ssize_t count = read(descriptor, buffer, sizeof buffer)) {
    if (count < 0) return CannotRead(path);
    text.append(buffer, count);
    if (std::ssize(text) > limit) {
      return BadInput("%s is over the limit of %s for this kind of file. Check the path.",
                      path.string(), ByteSize(limit));
    }
  }
  return text;
}

absl::StatusOr<InputFile> InputFile::Open(const Path& path) {
  return Owning(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path);
}

absl::StatusOr<InputFile> InputFile::Unpacked(const Path& path, int64_t limit, Unpacker unpack) {
  ASSIGN_OR_RETURN(InputFile file, Owning(memfd_create("unpacked", MFD_CLOEXEC), path));
  std::vector<char> buffer(1 << 20);
  while (file.size_ <= limit) {
    ASSIGN_OR_RETURN(const size_t count, unpack(buffer));
    if (count == 0) return file;
    RETURN_IF_ERROR(WriteAll(*file.descriptor_, {buffer.data(), count}, path));
    file.size_ += static_cast<int64_t>(count);
  }
  return BadInput("%s unpacks to more than the limit of %s. Unpack it on disk, and name that file.",
                  path.string(), ByteSize(limit));
}

absl::StatusOr<InputFile> InputFile::Owning(int descriptor, const Path& path) {
  if (descriptor < 0) return CannotRead(path);
  InputFile file;
  file.descriptor_ = SharedDescriptor(descriptor);
  struct stat info = {};
  if (fstat(descriptor, &info) != 0) return CannotRead(path);
  if (!S_ISREG(info.st_mode)) return BadInput("%s is not a file. Check the path.", path.string());
  file.path_ = path;
  file.size_ = info.st_size;
  return file;
}

absl::Status InputFile::Read(int64_t offset, int64_t count, std::string& out) const {
  out.resize(count);
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(*descriptor_, out.data() + done, count - done, offset + done);
    if (got < 0) return CannotRead(path_);
    if (got == 0)
      return absl::DataLossError(path_.string() + " has shrunk since it was opened. Put it back.");
    done += got;
  }
  return absl::OkStatus();
}

absl::StatusOr<HeldFolder> HeldFolder::Open(const Path& path) {
  const int descriptor = open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return CannotRead(path);
  HeldFolder folder;
  folder.path_ = path;
  folder.handle_ = "/proc/self/fd/" + std::to_string(descriptor);
  folder.descriptor_ = SharedDescriptor(descriptor);
  return folder;
}

Path HeldFolder::Find() const {
  if (IsSameFile(handle_, path_)) return path_;
  std::error_code error;
  const Path moved = std::filesystem::read_symlink(handle_, error);
  return IsSameFile(handle_, moved) ? moved : handle_;
}

void MappedFile::Release() const { madvise(const_cast<char*>(data_.get()), size_, MADV_DONTNEED); }

absl::StatusOr<MappedFile> MappedFile::Open(const Path& path) {
  ASSIGN_OR_RETURN(const InputFile input, InputFile::Open(path));
  return Of(input);
}

absl::StatusOr<MappedFile> MappedFile::Of(const InputFile& input) {
  MappedFile file;
  file.size_ = input.size();
  if (file.size_ == 0) return file;
  void* data = mmap(nullptr, file.size_, PROT_READ, MAP_PRIVATE, *input.descriptor_, 0);
  if (data == MAP_FAILED) return CannotRead(input.path());
  file.data_.reset(static_cast<char*>(data), [size = file.size_](char* p) { munmap(p, size); });
  return file;
}

AtomicFile::AtomicFile(Path path)
    : path_(std::move(path)),
      partial_(absl::StrFormat("%s.%d%s", path_.string(), getpid(), kPartialSuffix)) {}

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const Path& path) {
  if (IsFolder(path)) return CannotWrite(path, EISDIR);
  if (path.has_parent_path()) RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  std::unique_ptr<AtomicFile> file(new AtomicFile(path));
  file->descriptor_ =
      open(file->partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kFileMode);
  if (file->descriptor_ < 0) return CannotWrite(path);
  return file;
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  unlink(partial_.c_str());
}

absl::Status AtomicFile::Write(std::string_view bytes) {
  return WriteAll(descriptor_, bytes, path_);
}

absl::Status AtomicFile::Commit() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0) {
    return CannotWrite(path_);
  }
  // The new name lasts through a power cut only once its folder is synced.
  const int folder = open(Absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const Path& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file->Write(bytes));
  return file->Commit();
}

absl::Status AppendToFile(const Path& path, std::string_view bytes) {
  return OpenAndWrite(path, O_CREAT | O_APPEND, bytes);
}

absl::Status OverwriteInPlace(const Path& path, std::string_view bytes) {
  return OpenAndWrite(path, /*flags=*/0, bytes);
}

bool FileLock::IsHeld(const Path& path) {
  const FileLock file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return flock(file.descriptor_, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::TryAcquire(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kFileMode);
  if (descriptor < 0) return CannotWrite(path);
  std::unique_ptr<FileLock> lock(new FileLock(descriptor));
  // IsHeld holds it for a moment.
  for (int tries = 0; tries < 20; ++tries) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return lock;
    if (errno != EWOULDBLOCK) return CannotWrite(path);
    usleep(10'000);
  }
  return std::unique_ptr<FileLock>();
}

FileLock::~FileLock() { close(descriptor_); }

}  // namespace octavo
