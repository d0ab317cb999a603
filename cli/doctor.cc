#include "diagnostics/doctor.h"

#include <tuple>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "cli/command.h"

namespace octavo {

absl::StatusOr<Report> DoctorCommand(const Flags& flags, Communicator& communicator) {
  constexpr const char* kVerdicts[] = {"ok", "absent", "warning", "failed"};
  pb::Placement::Device device = pb::Placement::AUTO;
  std::ignore = pb::Placement::Device_Parse(absl::AsciiStrToUpper(flags.device), &device);
  ASSIGN_OR_RETURN(const std::vector<Finding> findings, Examine(communicator, device));
  Report report;
  std::vector<std::vector<std::string>> rows;
  for (const Finding& finding : findings) {
    report.json["checks"].push_back({{"name", finding.subject},
                                     {"status", kVerdicts[finding.verdict]},
                                     {"message", finding.text}});
    rows.push_back({finding.subject, kVerdicts[finding.verdict], finding.text});
    if (finding.verdict == Finding::kFailed) report.exit_code = 3;
  }
  report.json["ok"] = report.exit_code == 0;
  report.text = Table(rows);
  return report;
}

}  // namespace octavo
