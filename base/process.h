// Other programs, as children of this one.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

// A program and its arguments. No shell sees them.
using Words = std::vector<std::string>;

std::string HostName();
Path ThisProgram();
void SleepFor(double seconds);

// A child that is killed with the object, if it has not ended by then.
class Child {
 public:
  // Its output and its errors come to Read. If this process dies, it gets `orphan_signal`.
  static absl::StatusOr<std::unique_ptr<Child>> Start(const Words& command, int orphan_signal);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Waits at most so long for some output.
  std::string Read(double seconds) const;
  // As a shell gives it, once it has ended.
  std::optional<int> ExitStatus();
  void Signal(int signal);

 private:
  friend absl::StatusOr<std::string> OutputOf(const Words& command, const std::string& input,
                                              double timeout_seconds);
  Child(pid_t pid, int output) : pid_(pid), output_(output) {}

  pid_t pid_;
  int output_;
  std::optional<int> status_;
};

// Its standard output, given that input. If it fails, the error holds what it said.
absl::StatusOr<std::string> OutputOf(const Words& command, const std::string& input = "",
                                     double timeout_seconds = 60);

// Starts a program that outlives this one and its terminal, with `input` as its standard input.
absl::Status StartDetached(const Words& command, int input, const Path& log);

// From now on, descendants that lose their parents become this process's children.
void AdoptOrphans();
// Kills and collects every child, and then theirs.
void KillChildren();

}  // namespace octavo
