#include "base/log.h"

#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <mutex>

#include "absl/time/clock.h"

namespace octavo {
namespace {

constexpr char kEraseLine[] = "\r\033[K";

struct Sink {
  std::mutex mutex;
  std::ofstream file;
  std::string before_file;
  bool transient = false;
};

Sink& TheSink() {
  static auto* sink = new Sink;
  return *sink;
}

}  // namespace

void LogLine(const std::string& line) {
  LogQuietly(line);
  Sink& sink = TheSink();
  const std::lock_guard lock(sink.mutex);
  absl::FPrintF(stderr, "%s%s\n", sink.transient ? kEraseLine : "", line);
  sink.transient = false;
}

void LogQuietly(const std::string& line) {
  const std::string stamped =
      absl::FormatTime("%Y-%m-%d %H:%M:%S ", absl::Now(), absl::LocalTimeZone()) + line + "\n";
  Sink& sink = TheSink();
  const std::lock_guard lock(sink.mutex);
  if (sink.file.is_open()) {
    sink.file << stamped << std::flush;
  } else {
    sink.before_file += stamped;
  }
}

void LogToFile(const std::string& path) {
  Sink& sink = TheSink();
  const std::lock_guard lock(sink.mutex);
  sink.file = std::ofstream(path, std::ios::app);
  sink.file << sink.before_file << std::flush;
  sink.before_file.clear();
}

bool LogIsTerminal() { return isatty(STDERR_FILENO) == 1; }

void ShowTransientLine(const std::string& line) {
  Sink& sink = TheSink();
  const std::lock_guard lock(sink.mutex);
  absl::FPrintF(stderr, "%s%s", kEraseLine, line);
  sink.transient = true;
}

}  // namespace octavo
