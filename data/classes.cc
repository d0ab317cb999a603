#include "data/classes.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/numbers.h"
#include "base/text.h"

namespace octavo {
namespace {

class RelabelledSource final : public Source {
 public:
  RelabelledSource(Facts facts, SourcePtr inner, std::vector<int32_t> labels)
      : Source(std::move(facts)), inner_(std::move(inner)), labels_(std::move(labels)) {}

  absl::Status Read(int64_t index, char* sample, char* label) const override {
    RETURN_IF_ERROR(inner_->Read(index, sample, label));
    ClassOf(label) = labels_[ClassOf(label)];
    return absl::OkStatus();
  }

 private:
  SourcePtr inner_;
  std::vector<int32_t> labels_;
};

bool AreNumbersBelow(const std::vector<std::string>& names, int64_t limit) {
  return std::ranges::all_of(names, [&](const std::string& name) {
    int64_t number = 0;
    return absl::SimpleAtoi(name, &number) && number >= 0 && number < limit;
  });
}

}  // namespace

std::vector<std::string> NumberedClasses(int64_t count) {
  std::vector<std::string> classes(count);
  for (int64_t i = 0; i < count; ++i) classes[i] = absl::StrCat(i);
  return classes;
}

absl::StatusOr<std::vector<std::string>> ChooseClasses(const pb::Model::Classes& spec,
                                                       const std::vector<std::string>& found) {
  if (!spec.names().empty())
    return std::vector<std::string>(spec.names().begin(), spec.names().end());
  if (!spec.has_count() && found.size() < 2) {
    return BadInput(
        "data.train has only the class %s, so there is nothing to tell apart. Check its labels.",
        Listed(found));
  }
  if (!spec.has_count() || spec.count() == std::ssize(found)) return found;
  if (AreNumbersBelow(found, spec.count())) return NumberedClasses(spec.count());
  return BadInput(
      "model.classes is %d, but the training data has %s: %s. Set it to that, or remove it.",
      spec.count(), Counted(std::ssize(found), "class"), Listed(found));
}

absl::StatusOr<SourcePtr> WithClasses(SourcePtr source, const std::vector<std::string>& classes,
                                      const std::string& key) {
  if (source->facts().classes == classes) return source;
  std::unordered_map<std::string, int32_t> places;
  for (int32_t i = 0; i < std::ssize(classes); ++i) places[classes[i]] = i;
  // Numeric labels cannot name a class, so they count through a list of names.
  const bool by_number = AreNumbersBelow(source->facts().classes, INT32_MAX) &&
                         std::ranges::none_of(classes, [](const std::string& name) {
                           return AreNumbersBelow({name}, INT64_MAX);
                         });
  if (by_number && !AreNumbersBelow(source->facts().classes, std::ssize(classes))) {
    return BadInput(
        "%s has the label %s, but numeric labels count from 0 through the %s of model.classes. If "
        "yours count from 1, put one more name first.",
        key, source->facts().classes.back(), Counted(std::ssize(classes), "name"));
  }
  std::vector<int32_t> labels;
  std::vector<std::string> unknown;
  for (const std::string& name : source->facts().classes) {
    if (!by_number && !places.contains(name)) unknown.push_back(name);
    labels.push_back(by_number ? std::stoi(name) : places[name]);
  }
  if (!unknown.empty()) {
    return BadInput(
        "%s has labels that the model lacks: %s. Its classes are %s. Remove those "
        "samples, or train a model with them in model.classes.",
        key, Listed(unknown), Listed(classes));
  }
  Source::Facts facts = source->facts();
  facts.classes = classes;
  return std::make_shared<RelabelledSource>(std::move(facts), std::move(source), std::move(labels));
}

}  // namespace octavo
