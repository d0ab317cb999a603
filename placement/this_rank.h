#pragma once

#include "proto/plan.pb.h"

namespace octavo {

// The least of the host's memory and the limits of this process's control group and those above.
int64_t UsableMemory();

// What this process has to offer. `threads` is 0 unless the user has chosen.
pb::RankReport ReportThisRank(int threads);

}  // namespace octavo
