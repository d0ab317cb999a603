#include "formats/hub/repository.h"

#include <openssl/evp.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace octavo {
namespace {

constexpr size_t kSha1Digits = 40, kSha256Digits = 64;

bool IsHexadecimal(const std::string& text, size_t digits) {
  return text.size() == digits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

bool IsFileHash(const std::string& text) {
  return IsHexadecimal(text, kSha1Digits) || IsHexadecimal(text, kSha256Digits);
}

// The Hub knows a large file by its SHA-256, and a small one by Git's SHA-1 of it.
bool HasHash(const Path& path, const std::string& hash) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) return false;
  const bool is_gits = hash.size() == kSha1Digits;
  const std::string header = is_gits ? absl::StrCat("blob ", file->bytes().size()) + '\0' : "";
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  EVP_DigestInit(state.get(), is_gits ? EVP_sha1() : EVP_sha256());
  for (const std::string_view part : {std::string_view(header), file->bytes()})
    EVP_DigestUpdate(state.get(), part.data(), part.size());
  std::string digest(hash.size() / 2, '\0');
  EVP_DigestFinal(state.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return absl::BytesToHexString(digest) == hash;
}

// A file that was put there by hand is no link, and so has no hash to check.
bool IsIntactInCache(const Path& path) {
  std::error_code error;
  const std::string hash = std::filesystem::read_symlink(path, error).filename();
  return IsFileHash(hash) ? HasHash(path, hash) : Exists(path);
}

absl::StatusOr<std::unique_ptr<FileLock>> AwaitLock(const Path& path) {
  constexpr double kLongestSeconds = 3600, kPauseSeconds = 0.1;
  RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  bool has_told = false;
  for (const Stopwatch waited; waited.Seconds() < kLongestSeconds; SleepFor(kPauseSeconds)) {
    ASSIGN_OR_RETURN(std::unique_ptr<FileLock> lock, FileLock::TryAcquire(path));
    if (lock != nullptr) return lock;
    if (waited.Seconds() > 1 && !std::exchange(has_told, true))
      Log("Waiting for another download, which holds %s.", path.string());
  }
  return NotRetryable("Another download has held %s for an hour. End that program.", path.string());
}

absl::Status LinkToBlob(const Path& link, const Path& blob) {
  RETURN_IF_ERROR(MakeFolders(link.parent_path()));
  if (IsSameFile(link, blob)) return absl::OkStatus();
  RETURN_IF_ERROR(RemoveFile(link));
  std::error_code error;
  std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (!error) return absl::OkStatus();
  return BadInput("Cannot make the link %s: %s. Set HF_HOME to a folder that takes links.",
                  link.string(), error.message());
}

}  // namespace

HubRepository::HubRepository(HubName name)
    : name_(std::move(name)),
      folder_(settings_.cache /
              ("models--" + absl::StrReplaceAll(name_.repository, {{"/", "--"}}))) {
  if (name_.revision.empty()) name_.revision = "main";
  if (settings_.offline) connection_ = absl::UnavailableError("HF_HUB_OFFLINE is set");
}

absl::StatusOr<std::optional<Path>> HubRepository::Fetch(const std::string& file) {
  // A branch may have moved on, but a commit never changes.
  if (!name_.has_commit() || !Knows(file)) {
    const absl::Status asked = connection_.ok() ? Ask(file) : connection_;
    if (absl::IsUnavailable(asked)) connection_ = asked;
    if (!asked.ok()) SettleOnCachedCommit();
    if (!asked.ok() && !Knows(file)) {
      if (!absl::IsUnavailable(asked)) return asked;
      return BadInput(
          "%s of hf:%s is not in the cache, and cannot be downloaded: %s. Get %s on another "
          "machine, and put it at %s",
          file, name_.repository, asked.message(), UrlOf(file), PathOf(file).string());
    }
  }
  return Exists(PathOf(file)) ? std::optional(PathOf(file)) : std::nullopt;
}

std::string HubRepository::UrlOf(const std::string& file) const {
  return absl::StrCat(settings_.endpoint, "/", name_.repository, "/resolve/", name_.revision, "/",
                      file);
}

bool HubRepository::Knows(const std::string& file) const {
  return Exists(PathOf(file)) ? IsIntactInCache(PathOf(file)) : Exists(AbsenceNote(file));
}

absl::Status HubRepository::Ask(const std::string& file) {
  constexpr int kOk = 200, kUnauthorized = 401, kForbidden = 403, kNotFound = 404;
  ASSIGN_OR_RETURN(HttpReply reply,
                   HttpHead({UrlOf(file), settings_.token, settings_.lookup_timeout_seconds}));
  const std::string &commit = reply.headers["x-repo-commit"],
                    &linked = reply.headers["x-linked-etag"],
                    &cause = reply.headers["x-error-code"];
  if (IsHexadecimal(commit, kSha1Digits)) RETURN_IF_ERROR(SettleCommit(commit));
  if (reply.code == kNotFound && (cause.empty() || cause == "EntryNotFound")) {
    if (!name_.has_commit()) return absl::OkStatus();
    RETURN_IF_ERROR(MakeFolders(AbsenceNote(file).parent_path()));
    return AppendToFile(AbsenceNote(file), "");
  }
  // A large file lies on another host, which need not answer this kind of request.
  if (reply.code != kOk && linked.empty()) {
    if (reply.code != kUnauthorized && reply.code != kForbidden && reply.code != kNotFound)
      return absl::UnavailableError(absl::StrCat("the Hub answers with HTTP status ", reply.code));
    return BadInput(
        "The Hugging Face Hub does not give %s (HTTP status %d). Check the name. For a private or "
        "gated model, set HF_TOKEN.",
        UrlOf(file), reply.code);
  }
  const std::string hash = absl::StrReplaceAll(linked.empty() ? reply.headers["etag"] : linked,
                                               {{"W/", ""}, {"\"", ""}});
  if (!IsFileHash(hash) || !name_.has_commit())
    return absl::UnavailableError("the server names no commit and no hash, as the Hub does");
  return Download(file, hash);
}

absl::Status HubRepository::SettleCommit(const std::string& commit) {
  if (name_.has_commit()) return absl::OkStatus();
  const Path ref = folder_ / "refs" / std::exchange(name_.revision, commit);
  if (ReadFile(ref, kSha1Digits).value_or("") == commit) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto lock,
                   AwaitLock(settings_.cache / ".locks" / folder_.filename() / "refs.lock"));
  RETURN_IF_ERROR(MakeFolders(ref.parent_path()));
  return WriteFile(ref, commit);
}

void HubRepository::SettleOnCachedCommit() {
  const std::string commit = ReadFile(folder_ / "refs" / name_.revision, kSha1Digits).value_or("");
  if (IsHexadecimal(commit, kSha1Digits)) name_.revision = commit;
}

absl::Status HubRepository::Download(const std::string& file, const std::string& hash) const {
  const Path blob = folder_ / "blobs" / hash, unchecked = blob.string() + ".unchecked";
  if (IsSameFile(PathOf(file), blob) && HasHash(blob, hash)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto lock,
                   AwaitLock(settings_.cache / ".locks" / folder_.filename() / (hash + ".lock")));
  if (HasHash(blob, hash)) return LinkToBlob(PathOf(file), blob);
  Log("Downloading %s of hf:%s.", file, name_.repository);
  RETURN_IF_ERROR(MakeFolders(blob.parent_path()));
  ASSIGN_OR_RETURN(const std::unique_ptr<AtomicFile> copy, AtomicFile::Create(unchecked));
  RETURN_IF_ERROR(HttpGet({UrlOf(file), settings_.token, settings_.download_timeout_seconds},
                          [&](std::string_view bytes) { return copy->Write(bytes); }));
  RETURN_IF_ERROR(copy->Commit());
  if (!HasHash(unchecked, hash)) {
    RETURN_IF_ERROR(RemoveFile(unchecked));
    return absl::InternalError(absl::StrFormat(
        "%s has arrived with another hash than the Hub states, and is discarded. Try again.",
        UrlOf(file)));
  }
  std::error_code error;
  std::filesystem::rename(unchecked, blob, error);
  if (error) return absl::InternalError("Cannot write " + blob.string() + ": " + error.message());
  return LinkToBlob(PathOf(file), blob);
}

}  // namespace octavo
