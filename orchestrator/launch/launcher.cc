#include "orchestrator/launch/launcher.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace octavo {

std::string SupervisorScript(const pb::JobSpec& job, const Words& command, const Path& program) {
  std::string script = "set -e\n";
  for (const pb::Launch::Entry& entry : job.launch().env())
    absl::StrAppend(&script, "export ", entry.key(), "=", ShellQuoted(entry.value()), "\n");
  if (!job.launch().setup().empty()) {
    script += "trap 'echo \"error: launch.setup failed at: $BASH_COMMAND\" >&2; exit 2' ERR\n";
    script += AsLines({job.launch().setup().begin(), job.launch().setup().end()}) + "\n";
  }
  return absl::StrCat(script, "exec ", ShellCommand({program, "supervise", job.output()}),
                      command.empty() ? "" : " -- " + ShellCommand(command), "\n");
}

std::string PlainName(const pb::JobSpec& job) {
  constexpr size_t kLongest = 30;
  std::string name = absl::AsciiStrToLower(job.name().substr(0, kLongest));
  std::ranges::replace_if(name, std::not_fn(absl::ascii_isalnum), '-');
  return name.empty() || !absl::ascii_isalpha(name[0]) ? "job-" + name : name;
}

}  // namespace octavo
