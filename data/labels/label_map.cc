#include "data/labels/label_map.h"

#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/mask_values.h"
#include "base/text.h"

namespace octavo {

ColourNames ReadLabelMap(const Path& masks) {
  const Path folder = Absolute(masks / "").parent_path();
  std::ifstream file(Exists(folder / "labelmap.txt") ? folder / "labelmap.txt"
                                                     : folder.parent_path() / "labelmap.txt");
  ColourNames names;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, ':');
    const std::vector<std::string> channels = absl::StrSplit(parts.size() > 1 ? parts[1] : "", ',');
    Rgb colour = {};
    bool valid = !line.starts_with('#') && channels.size() == colour.size() && IsUtf8(parts[0]);
    for (size_t i = 0; valid && i < colour.size(); ++i) {
      int level = 0;
      valid = absl::SimpleAtoi(channels[i], &level);
      colour[i] = static_cast<uint8_t>(level);
    }
    if (valid) names.emplace_back(MaskValueOf(colour), Composed(parts[0]));
  }
  return names;
}

}  // namespace octavo
