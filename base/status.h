// Helpers around absl::Status, the project's one error path.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace octavo {

// A bad job, flag or input file. The message gives the place, the cause and the fix.
template <class... Args>
absl::Status BadInput(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(format, args...));
}

// A failure that a retry would repeat, though the input was well formed.
template <class... Args>
absl::Status NotRetryable(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::AbortedError(absl::StrFormat(format, args...));
}

// `status` with "place: " before its message.
absl::Status At(std::string_view place, const absl::Status& status);

// The process's exit status: 0 for none, 2 for BadInput or a damaged file, 3 for NotRetryable,
// else 1.
int ExitCode(const absl::Status& status);

// The exit status of a run that has stopped on request, with a checkpoint written.
inline constexpr int kStopped = 75;

[[noreturn]] void CheckFailed(const char* file, int line, const char* condition);

}  // namespace octavo

// For our own bugs, never for bad input.
#define OCTAVO_CHECK(condition) \
  ((condition) ? void() : ::octavo::CheckFailed(__FILE__, __LINE__, #condition))

#define OCTAVO_CHECK_OK(...)                                                             \
  do {                                                                                   \
    if (const absl::Status checked = (__VA_ARGS__); !checked.ok())                       \
      ::octavo::CheckFailed(__FILE__, __LINE__, std::string(checked.message()).c_str()); \
  } while (false)

#define RETURN_IF_ERROR(...)                                                    \
  do {                                                                          \
    if (absl::Status returned = (__VA_ARGS__); !returned.ok()) return returned; \
  } while (false)

#define OCTAVO_JOIN_TOKENS(a, b) a##b
#define OCTAVO_JOIN(a, b) OCTAVO_JOIN_TOKENS(a, b)
#define ASSIGN_OR_RETURN(target, ...)                                                       \
  auto OCTAVO_JOIN(result_, __LINE__) = (__VA_ARGS__);                                      \
  if (!OCTAVO_JOIN(result_, __LINE__).ok()) return OCTAVO_JOIN(result_, __LINE__).status(); \
  target = *std::move(OCTAVO_JOIN(result_, __LINE__))
