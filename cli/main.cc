#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <tuple>

#include "base/log.h"
#include "cli/parse.h"

namespace octavo {
namespace {

// Libraries throw when memory or threads run out.
template <class Work>
auto Catching(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return NotRetryable(
        "Out of memory. Lower train.batch, train.micro_batch or --threads, or make the model "
        "smaller.");
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again)
      return absl::InternalError(error.what());
    return NotRetryable(
        "Cannot start another thread. Lower --threads, or raise the limits on processes and "
        "memory.");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// If a standard stream is closed, the next file that is opened gets its number, and its text. The
// stand-ins cannot be written to either.
void FillClosedDescriptors() {
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) descriptor = open("/dev/null", O_RDONLY);
  close(descriptor);
}

int Print(const absl::StatusOr<Report>& report, bool json) {
  const int exit_code = report.ok() ? report->exit_code : ExitCode(report.status());
  const std::string error(report.status().message());
  if (!report.ok()) LogLine("error: " + error);
  const Json failure = {{"error", {{"message", error}, {"exit", exit_code}}}};
  const std::string text = json          ? JsonText(report.ok() ? report->json : failure)
                           : report.ok() ? report->text
                                         : "";
  if (std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return exit_code;
  if (errno != EPIPE) std::perror("error: cannot write the report");
  return std::max(exit_code, 1);
}

void ReportLostMapping(int /*signal*/) {
  constexpr std::string_view kMessage =
      "error: A .npy file or a checkpoint has shrunk while it was read, or its disk has failed. "
      "Leave the data alone during a run, and run again to resume.\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

int Main(int argc, char** argv) {
  FillClosedDescriptors();
  // A full disk or a closed pipe is an error to report, not a reason to die.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  if (argc > 1 && argv[1] == std::string_view("complete"))
    return Print(CompleteCommandLine({argv + 2, argv + argc}), /*json=*/false);
  const bool json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  const absl::StatusOr<std::unique_ptr<Communicator>> joined = Catching(
      [&] { return Communicator::Join([&] { return TimeoutOfCommandLine(argc, argv); }); });
  if (!joined.ok()) return Print(joined.status(), json);
  std::signal(SIGBUS, ReportLostMapping);
  Communicator& communicator = **joined;

  absl::StatusOr<Report> report =
      Catching([&] { return ParseCommandLine(argc, argv)(communicator); });
  if (!report.ok()) report = communicator.WithSilentRanks(report.status());
  const bool failed_alone = !report.ok() && !communicator.failed_together();
  if (failed_alone && !communicator.leads())
    report = At(communicator.NameOf(communicator.rank()), report.status());
  const int exit_code = communicator.leads() || failed_alone ? Print(report, json)
                        : report.ok()                        ? report->exit_code
                                                             : ExitCode(report.status());
  communicator.Leave(exit_code, failed_alone);
  return exit_code;
}

}  // namespace
}  // namespace octavo

int main(int argc, char** argv) { return octavo::Main(argc, argv); }
