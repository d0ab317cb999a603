#pragma once

namespace octavo {

// A run records the rules by which it reads its data, and keeps to them for good, so that its
// samples, split and fingerprint stay as they were. New runs take the latest.
enum class DataVersion {
  // Values are rounded to float32, labels and masks count as they are stored, images are known by
  // name and size, and a hold-out draws each sample on its own. Of two equal scores, the first is
  // best. A folder is listed once for each link to it.
  kFirst = 1,
  kLatest = 2
};

}  // namespace octavo
