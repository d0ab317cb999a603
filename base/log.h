// The log: standard error, and a file once one is named. Safe from any thread.
#pragma once

#include <string>

#include "absl/strings/str_format.h"

namespace octavo {

void LogLine(const std::string& line);

template <class... Args>
void Log(const absl::FormatSpec<Args...>& format, const Args&... args) {
  LogLine(absl::StrFormat(format, args...));
}

template <class... Args>
void Warn(const absl::FormatSpec<Args...>& format, const Args&... args) {
  LogLine("warning: " + absl::StrFormat(format, args...));
}

// Appends the lines logged so far, and all later ones, to the file at `path`.
void LogToFile(const std::string& path);

// Writes a line to that file only.
void LogQuietly(const std::string& line);

// Whether standard error is a terminal.
bool LogIsTerminal();

// Shows a line on the terminal that the next line of any kind replaces.
void ShowTransientLine(const std::string& line);

}  // namespace octavo
