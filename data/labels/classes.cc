#include "data/labels/classes.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "data/tables/cells.h"

namespace octavo {
namespace {

bool AreNumbersBelow(const std::vector<std::string>& names, int64_t limit) {
  return std::ranges::all_of(names, [&](const std::string& name) {
    int64_t number = 0;
    return absl::SimpleAtoi(name, &number) && number >= 0 && number < limit;
  });
}

// Single letters are left alone, since the classes may be an alphabet.
absl::Status CheckLetterCase(const std::vector<std::string>& classes) {
  std::unordered_map<std::string, std::string> by_lower_case;
  for (const std::string& name : classes) {
    const auto [twin, is_new] = by_lower_case.emplace(absl::AsciiStrToLower(name), name);
    if (is_new || name.size() == 1) continue;
    return BadInput(
        "data.train has the labels '%s' and '%s', which differ only in letter case. If they are "
        "one class, spell them alike. If they are two, list all classes in model.classes.",
        Shown(twin->second), Shown(name));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> NumberedClasses(int64_t count) {
  std::vector<std::string> classes(count);
  for (int64_t i = 0; i < count; ++i) classes[i] = absl::StrCat(i);
  return classes;
}

std::string ClassKey(const std::string& name) {
  return TruthValueIn(name) ? absl::AsciiStrToLower(name) : Composed(name);
}

bool IsMissingLabel(const std::string& label, const DataContext& context) {
  return label.empty() || (context.version != DataVersion::kFirst && MarksMissingValue(label) &&
                           std::ranges::count(context.classes, label) == 0);
}

int ClassCollector::Add(const std::string& name) {
  const bool as_stored = version_ == DataVersion::kFirst;
  const auto [entry, is_new] =
      numbers_.try_emplace(as_stored ? name : ClassKey(name), names_.size());
  if (is_new) names_.push_back(as_stored ? name : Composed(name));
  // Of several spellings, the name does not depend on which came first.
  if (!as_stored && TruthValueIn(name))
    names_[entry->second] = std::max(names_[entry->second], name);
  return entry->second;
}

void ClassCollector::Finish(pb::Index& index) && {
  if (numbers_.empty()) return;
  // Each with its value, its name and its number so far.
  std::vector<std::tuple<int64_t, std::string, int>> order;
  bool integers = true;
  for (const auto& [key, number] : numbers_)
    integers &= absl::SimpleAtoi(key, &std::get<0>(order.emplace_back(0, names_[number], number)));
  if (!integers) {
    std::vector<std::string> texts;
    for (const auto& [value, name, number] : order) {
      if (!NumberIn(name)) texts.push_back(name);
    }
    std::ranges::sort(texts);
    if (!texts.empty() && 2 * texts.size() < order.size())
      index.add_notices(
          "Among labels that are numbers, " + Listed(texts) +
          " counts as a class too. If it marks a missing label, leave the label empty.");
    for (auto& entry : order) std::get<0>(entry) = 0;
  }
  std::ranges::sort(order);
  std::vector<double> places(order.size());
  for (const auto& [value, name, number] : order) {
    places[number] = index.classes_size();
    index.add_classes(name);
  }
  for (double& label : *index.mutable_labels()) {
    if (!std::isnan(label)) label = places[static_cast<size_t>(label)];
  }
}

absl::StatusOr<std::vector<std::string>> ChooseClasses(const pb::Model::Classes& spec,
                                                       const std::vector<std::string>& found) {
  constexpr int kMostFractions = 20;
  if (!spec.names().empty())
    return std::vector<std::string>(spec.names().begin(), spec.names().end());
  const auto is_fraction = [](const std::string& name) {
    return NumberIn(name) && name.find_first_of(".,") != std::string::npos;
  };
  if (!spec.has_count() && std::ranges::count_if(found, is_fraction) > kMostFractions) {
    return BadInput(
        "data.train has labels such as %s, which look like values, not classes. To predict values, "
        "set train.loss to mse.",
        Listed(found, "and", 3));
  }
  if (!spec.has_count() && found.size() < 2) {
    return BadInput(
        "data.train has only the class %s, so there is nothing to tell apart. Check its labels, or "
        "name the folder that holds a folder for each class.",
        Listed(found));
  }
  if (!spec.has_count()) RETURN_IF_ERROR(CheckLetterCase(found));
  if (!spec.has_count() || spec.count() == std::ssize(found)) return found;
  if (AreNumbersBelow(found, spec.count())) return NumberedClasses(spec.count());
  return BadInput(
      "model.classes is %d, but the training data has %s: %s. Set it to that, or remove it.",
      spec.count(), Counted(std::ssize(found), "class"), Listed(found));
}

absl::StatusOr<std::vector<double>> PlacesAmong(const std::vector<std::string>& found,
                                                const std::vector<std::string>& classes,
                                                const std::string& key, bool listed) {
  std::unordered_map<std::string, int32_t> known;
  for (int32_t i = 0; i < std::ssize(classes); ++i) known[ClassKey(classes[i])] = i;
  for (int32_t i = 0; i < std::ssize(classes); ++i) known[classes[i]] = i;
  const bool by_number = listed && AreNumbersBelow(found, INT32_MAX) &&
                         std::ranges::none_of(classes, [](const std::string& name) {
                           return AreNumbersBelow({name}, INT64_MAX);
                         });
  if (by_number && !AreNumbersBelow(found, std::ssize(classes))) {
    return BadInput(
        "%s has the label %s, but numeric labels count from 0 through the %s of model.classes. If "
        "yours count from 1, put one more name first.",
        key, found.back(), Counted(std::ssize(classes), "name"));
  }
  std::vector<double> places;
  std::vector<std::string> unknown;
  for (const std::string& name : found) {
    const std::string spelling = known.contains(name) ? name : ClassKey(name);
    if (!by_number && !known.contains(spelling)) unknown.push_back(name);
    places.push_back(by_number ? std::stoi(name) : known[spelling]);
  }
  if (unknown.empty()) return places;
  return BadInput(
      "%s has labels that the model lacks: %s. Its classes are %s. Rename or remove them, or train "
      "a model with them in model.classes.",
      key, Listed(unknown), Listed(classes));
}

absl::StatusOr<std::vector<double>> ValuesOf(const std::vector<std::string>& found,
                                             const std::string& key) {
  std::vector<double> values;
  for (const std::string& name : found) {
    const std::optional<double> value = NumberIn(name);
    if (!value)
      return BadInput(
          "%s has the label '%s', and the loss mse needs numbers. Use cross_entropy for classes.",
          key, Shown(name));
    values.push_back(*value);
  }
  return values;
}

}  // namespace octavo
