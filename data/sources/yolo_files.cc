#include "data/sources/yolo_files.h"

#include <yaml-cpp/yaml.h>

#include <cstring>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "data/sources/text_lines.h"

namespace octavo {
namespace {

constexpr int kMostClasses = 100'000;

bool IsYaml(const Path& path) { return path.extension() == ".yaml" || path.extension() == ".yml"; }

std::vector<std::string> OneOrMany(const YAML::Node& node) {
  if (!node || node.IsNull()) return {};
  return node.IsScalar() ? std::vector{node.Scalar()} : node.as<std::vector<std::string>>();
}

absl::StatusOr<YoloSettings> ParseYoloYaml(const Path& path, const std::string& text) try {
  const YAML::Node root = YAML::Load(text);
  const YAML::Node names = root["names"];
  if (!names || names.size() == 0 || names.size() > kMostClasses)
    return BadInput("%s has no list under 'names'. Add the classes' names.", path.string());
  YoloSettings settings = {
      .has_keypoints = root["kpt_shape"].IsDefined(),
      .root = root["path"].IsDefined() && root["path"].IsScalar() ? root["path"].Scalar() : "",
      .train = OneOrMany(root["train"]),
      .validation = OneOrMany(root["val"])};
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i])
      return BadInput("%s has no name for the class %d. Number them from 0.", path.string(), i);
    settings.names.push_back(names[i].as<std::string>());
  }
  return settings;
} catch (const YAML::Exception& error) {
  return BadInput("%s:%d: %s. Fix it.", path.string(), error.mark.line + 1, error.msg);
}

// An error is a sentence about the line.
absl::StatusOr<Annotation> ParseYoloLine(const std::string& line, const YoloSettings& settings) {
  constexpr double kFurthest = 1.5;
  std::vector<double> numbers;
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    if (!absl::SimpleAtod(word, &numbers.emplace_back()) || !std::isfinite(numbers.back()))
      return BadInput(
          "'%s' is no number. Write numbers with a decimal point, and spaces between them.",
          Shown(std::string(word)));
  }
  const size_t count = numbers.size();
  const bool is_box = count == 5 || (count > 5 && settings.has_keypoints);
  if (!is_box && (count < 7 || count % 2 == 0))
    return BadInput(
        "it has %s. Give the class and then a box's centre, width and height, or the points of a "
        "polygon.",
        Counted(std::ssize(numbers), "number"));
  const double label = numbers[0], classes = settings.names.empty()
                                                 ? kMostClasses
                                                 : static_cast<double>(settings.names.size());
  if (label < 0 || label >= classes || label != std::trunc(label))
    return BadInput(
        "its class is %g, but must be a whole number from 0 to %g. Fix it, or the list of names.",
        label, classes - 1);
  if (is_box) numbers.resize(5);
  if (std::any_of(numbers.begin() + 1, numbers.end(),
                  [](double x) { return std::abs(x) > kFurthest; }))
    return BadInput(
        "its numbers are not shares of the image, from 0 to 1. Divide pixels by the width and the "
        "height.");
  if (is_box)
    return Annotation{
        {numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4]},
        static_cast<int32_t>(label)};
  double least[] = {HUGE_VAL, HUGE_VAL}, most[] = {-HUGE_VAL, -HUGE_VAL};
  for (size_t i = 0; i + 1 < count; ++i) {
    least[i % 2] = std::min(least[i % 2], numbers[i + 1]);
    most[i % 2] = std::max(most[i % 2], numbers[i + 1]);
  }
  return Annotation{{least[0], least[1], most[0] - least[0], most[1] - least[1]},
                    static_cast<int32_t>(label)};
}

}  // namespace

absl::StatusOr<YoloSettings> YoloSettings::Read(const Path& path) {
  ASSIGN_OR_RETURN(std::vector<std::string> lines, ReadLines(path));
  if (IsYaml(path)) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path, int64_t{1} << 24));
    return ParseYoloYaml(path, text);
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (lines.empty() || std::ranges::count(lines, "") > 0 || !std::ranges::all_of(lines, IsUtf8))
    return BadInput("%s must have a class's name on each line, in UTF-8. Fix it.", path.string());
  return YoloSettings{.names = std::move(lines)};
}

Path YoloSettings::FindNear(Path folder) {
  constexpr int kMostLevels = 3;
  const auto names_classes = [](const Path& path) {
    if (path.filename() == "classes.txt" || path.extension() == ".names") return true;
    if (!IsYaml(path)) return false;
    const std::vector<std::string> lines = ReadLines(path).value_or(std::vector<std::string>());
    return std::ranges::any_of(
               lines, [](const std::string& line) { return line.starts_with("names:"); }) &&
           std::ranges::any_of(lines,
                               [](const std::string& line) { return line.starts_with("train:"); });
  };
  for (int level = 0; level < kMostLevels; ++level, folder = folder.parent_path()) {
    const std::vector<Path> entries = EntriesOf(folder);
    if (const auto found = std::ranges::find_if(entries, names_classes); found != entries.end())
      return *found;
  }
  return {};
}

Path YoloLabelsOf(const Path& image) {
  const std::string beside = Path(image).replace_extension(".txt");
  const size_t at = beside.rfind("/images/");
  if (at == std::string::npos || Exists(beside)) return beside;
  return std::string(beside).replace(at + 1, std::strlen("images"), "labels");
}

absl::StatusOr<std::vector<Annotation>> ReadYoloLabels(const Path& path,
                                                       const YoloSettings& settings) {
  constexpr size_t kMostObjects = 10'000;
  ASSIGN_OR_RETURN(const std::vector<std::string> lines, ReadLines(path));
  std::vector<Annotation> annotations;
  std::set<std::string> seen;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() || !seen.insert(lines[i]).second) continue;
    const absl::StatusOr<Annotation> annotation = ParseYoloLine(lines[i], settings);
    RETURN_IF_ERROR(At(absl::StrFormat("%s:%d", path.string(), i + 1), annotation.status()));
    annotations.push_back(*annotation);
    if (annotations.size() > kMostObjects)
      return BadInput("%s is past the limit of %s. Cut the image into tiles.", path.string(),
                      Counted(kMostObjects, "object"));
  }
  return annotations;
}

}  // namespace octavo
