#pragma once

#include "proto/plan.pb.h"

namespace octavo {

// What this process has to offer. `threads` is 0 unless the user has chosen.
pb::RankReport ReportThisRank(int threads);

}  // namespace octavo
