#pragma once

#include <functional>

#include "cli/command.h"

namespace octavo {

// What a command line asks for, ready to run on every rank.
using Invocation = std::function<absl::StatusOr<Report>(Communicator&)>;

// A bad command line gives an invocation that fails, and --help one that reports the help.
Invocation ParseCommandLine(int argc, const char* const* argv);

// The launch.timeout_seconds of the job that it names, or the default if there is none to be read.
double TimeoutOfCommandLine(int argc, const char* const* argv);

// For `octavo complete WORDS`, which the shells' scripts call: a line for each suggestion.
Report CompleteCommandLine(const std::vector<std::string>& words);

}  // namespace octavo
