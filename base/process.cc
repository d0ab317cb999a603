#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/stopwatch.h"

namespace octavo {
namespace {

constexpr int kNotFound = 127;
constexpr double kSecondsToDie = 30;  // One that is stuck in a driver never does.

struct Streams {
  int input = -1, output, errors;
};

absl::Status CannotStart(const Words& command) {
  return absl::UnavailableError(
      absl::StrFormat("Cannot start %s: %s.", command[0], std::generic_category().message(errno)));
}

// Without an `orphan_signal` the program is detached.
absl::StatusOr<pid_t> Spawn(const Words& command, Streams streams, int orphan_signal) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  const std::string missing = "Cannot run " + command[0] + ". Install it, or put it on the PATH.\n";
  const pid_t pid = fork();
  if (pid < 0) return CannotStart(command);
  if (pid > 0) return pid;
  if (orphan_signal == 0) {
    setsid();
  } else {
    prctl(PR_SET_PDEATHSIG, orphan_signal);
  }
  dup2(streams.input >= 0 ? streams.input : open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(streams.output, STDOUT_FILENO);
  dup2(streams.errors, STDERR_FILENO);
  closefrom(STDERR_FILENO + 1);
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_DFL);
  execvp(arguments[0], arguments.data());
  std::ignore = write(STDERR_FILENO, missing.data(), missing.size());
  _exit(kNotFound);
}

std::vector<pid_t> Children() {
  std::vector<pid_t> children;
  std::ifstream list(absl::StrCat("/proc/self/task/", getpid(), "/children"));
  for (pid_t pid = 0; list >> pid;) children.push_back(pid);
  return children;
}

}  // namespace

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

// Once the file is replaced, the link has another name.
Path ThisProgram() {
  static const Path kPath = std::filesystem::read_symlink("/proc/self/exe");
  return kPath;
}

void SleepFor(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

absl::StatusOr<std::unique_ptr<Child>> Child::Start(const Words& command, int orphan_signal) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return CannotStart(command);
  const absl::StatusOr<pid_t> pid =
      Spawn(command, {.output = ends[1], .errors = ends[1]}, orphan_signal);
  close(ends[1]);
  if (pid.ok()) return std::unique_ptr<Child>(new Child(*pid, ends[0]));
  close(ends[0]);
  return pid.status();
}

Child::~Child() {
  Signal(SIGKILL);
  for (const Stopwatch waited; !ExitStatus() && waited.Seconds() < kSecondsToDie;) SleepFor(0.001);
  close(output_);
}

std::string Child::Read(double seconds) const {
  pollfd ready = {output_, POLLIN};
  if (poll(&ready, 1, static_cast<int>(seconds * 1000)) <= 0) return "";
  char buffer[1 << 16];
  const ssize_t count = read(output_, buffer, sizeof buffer);
  if (count <= 0) SleepFor(seconds);
  return {buffer, static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

std::optional<int> Child::ExitStatus() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_)
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return status_;
}

void Child::Signal(int signal) {
  if (!ExitStatus()) kill(pid_, signal);
}

absl::StatusOr<std::string> OutputOf(const Words& command, const std::string& input,
                                     double timeout_seconds) {
  const Streams files = {.input = memfd_create("input", MFD_CLOEXEC),
                         .output = memfd_create("output", MFD_CLOEXEC),
                         .errors = memfd_create("errors", MFD_CLOEXEC)};
  const absl::Cleanup closer = [&] {
    close(files.input);
    close(files.output);
    close(files.errors);
  };
  const auto text = [](int file) {
    return ReadFile(absl::StrCat("/proc/self/fd/", file), INT32_MAX).value_or("");
  };
  if (pwrite(files.input, input.data(), input.size(), 0) != std::ssize(input))
    return CannotStart(command);
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(command, files, SIGKILL));
  Child child(pid, -1);
  for (const Stopwatch waited; !child.ExitStatus(); SleepFor(0.01)) {
    if (waited.Seconds() > timeout_seconds)
      return absl::UnavailableError(
          absl::StrFormat("%s has not answered for %g seconds.", command[0], timeout_seconds));
  }
  if (child.ExitStatus() == 0) return text(files.output);
  return absl::UnavailableError(absl::StrCat(
      command[0],
      " failed: ", absl::StripAsciiWhitespace(text(files.errors) + text(files.output))));
}

absl::Status StartDetached(const Words& command, int input, const Path& log) {
  RETURN_IF_ERROR(AppendToFile(log, ""));
  const int output = open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  const absl::Cleanup closer = [output] { close(output); };
  return Spawn(command, {input, output, output}, 0).status();
}

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void KillChildren() {
  for (const Stopwatch waited; !Children().empty() && waited.Seconds() < kSecondsToDie;
       SleepFor(0.001)) {
    for (const pid_t child : Children()) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, WNOHANG);
    }
  }
}

}  // namespace octavo
