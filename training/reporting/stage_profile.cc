#include "training/reporting/stage_profile.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/text.h"

namespace octavo {
namespace {

using Times = std::vector<std::pair<std::string, double>>;

Times Phases(const StageProfile& profile) {
  Times phases;
  double rest = profile.seconds;
  for (const char* name : {"data", "prepare", "forward", "backward", "exchange", "update"}) {
    const auto found = profile.times.phases.find(name);
    rest -=
        phases.emplace_back(name, found == profile.times.phases.end() ? 0 : found->second).second;
  }
  phases.insert(phases.end(),
                {{"checkpoint", profile.checkpoint_seconds}, {"idle", std::max(rest, 0.0)}});
  return phases;
}

Times SlowestOps(const StageProfile& profile) {
  Times ops(profile.times.ops.begin(), profile.times.ops.end());
  std::ranges::stable_sort(ops, std::greater(), &Times::value_type::second);
  return ops;
}

double Whole(const StageProfile& profile) { return profile.seconds + profile.checkpoint_seconds; }

}  // namespace

Json ToJson(const StageProfile& profile) {
  Json json = {{"stage", profile.label},
               {"steps", profile.steps},
               {"seconds", Whole(profile)},
               {"onednn_share", profile.times.in_library / Whole(profile)}};
  for (const auto& [name, seconds] : Phases(profile)) json["phases"][name] = seconds;
  for (const auto& [name, seconds] : SlowestOps(profile)) json["ops"][name] = seconds;
  return json;
}

std::string ProfileText(const StageProfile& profile) {
  constexpr double kLeastShown = 0.002;
  if (profile.steps == 0) return "";
  const auto table = [&](const char* heading, const Times& times, double least) {
    std::vector<std::vector<std::string>> rows = {{heading, "ms a step", "share"}};
    for (const auto& [name, seconds] : times) {
      if (seconds >= least * Whole(profile))
        rows.push_back(
            {name, absl::StrFormat("%.3f", 1000 * seconds / static_cast<double>(profile.steps)),
             absl::StrFormat("%.1f%%", 100 * seconds / Whole(profile))});
    }
    return Table(rows) + "\n";
  };
  return absl::StrFormat("%s, over %s: %.0f%% of the time is inside oneDNN.\n\n", profile.label,
                         Counted(profile.steps, "step"),
                         100 * profile.times.in_library / Whole(profile)) +
         table("phase", Phases(profile), 0) + table("op", SlowestOps(profile), kLeastShown);
}

}  // namespace octavo
