#include "base/status.h"

#include <cstdio>
#include <cstdlib>

namespace octavo {

absl::Status At(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrFormat("%s: %s", place, status.message())};
}

int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsInvalidArgument(status) || absl::IsDataLoss(status)) return 2;
  return absl::IsAborted(status) ? 3 : 1;
}

void CheckFailed(const char* file, int line, const char* condition) {
  absl::FPrintF(stderr, "%s:%d: `%s` does not hold. This is a bug in octavo; please report it.\n",
                file, line, condition);
  std::abort();
}

}  // namespace octavo
