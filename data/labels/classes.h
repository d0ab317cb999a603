// Classes have names, and a model's outputs follow their order.
#pragma once

#include <unordered_map>

#include "data/dataset.h"

namespace octavo {

// "0", "1" and so on.
std::vector<std::string> NumberedClasses(int64_t count);

// What all spellings of one name share. Its Unicode form makes no difference, and neither does the
// letter case of a truth value.
std::string ClassKey(const std::string& name);

// Whether a label stands for a missing one, as `NA` does unless the job has a class of that name.
bool IsMissingLabel(const std::string& label, const DataContext& context);

// Numbers classes as they turn up, and puts them in order at the end.
class ClassCollector {
 public:
  explicit ClassCollector(DataVersion version) : version_(version) {}

  int Add(const std::string& name);
  // Gives `index` the classes, by value if all are integers and else bytewise, and renumbers its
  // labels to match.
  void Finish(pb::Index& index) &&;

 private:
  DataVersion version_;
  std::unordered_map<std::string, int> numbers_;  // By key.
  std::vector<std::string> names_;                // By number.
};

// The classes of a new model, from the job and the labels `found` in its training data.
absl::StatusOr<std::vector<std::string>> ChooseClasses(const pb::Model::Classes& spec,
                                                       const std::vector<std::string>& found);

// The place in `classes` of each of `found`. If the job has `listed` those, numeric labels count
// through them. An error's message begins with `key`.
absl::StatusOr<std::vector<double>> PlacesAmong(const std::vector<std::string>& found,
                                                const std::vector<std::string>& classes,
                                                const std::string& key, bool listed);
// The number that each of `found` spells, for a regression on data that has classes.
absl::StatusOr<std::vector<double>> ValuesOf(const std::vector<std::string>& found,
                                             const std::string& key);

}  // namespace octavo
