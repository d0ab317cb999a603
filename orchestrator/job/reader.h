// Reads YAML into a job's messages by reflection. Problems are noted in the job, and reading goes
// on.
#pragma once

#include <string>

#include "base/files.h"
#include "orchestrator/job/job.h"
#include "orchestrator/job/scalars.h"
#include "orchestrator/job/yaml_tree.h"

namespace octavo {

// A message of the job, its key, and the message that holds it.
struct Scope {
  google::protobuf::Message* message;
  std::string key;
  const Scope* outer = nullptr;
};

// A field of a message of the job.
struct Slot {
  const Scope* scope;
  const Field* field;

  std::string key() const { return JoinKey(scope->key, KeyOf(*field)); }
};

// The entry of that name in a list that is written as a map. It is moved or added to the end.
google::protobuf::Message& LastEntry(Slot slot, const std::string& name);

class JobReader {
 public:
  // Relative paths start from `folder`.
  JobReader(Job& job, Path folder, LineNamer place)
      : job_(job), folder_(std::move(folder)), place_(std::move(place)) {}

  void ReadMessage(const YamlValue& value, const Scope& scope);
  // Replaces what the field holds.
  void ReadField(const YamlValue& value, Slot slot);
  // Replaces a single value or an item of a list, whose size as `index` appends.
  void ReadItem(const YamlValue& value, Slot slot, int index);
  // Sets one key of a list that is written as a map, and makes it the last.
  void ReadEntry(const std::string& name, const YamlValue& value, Slot slot);
  // The field that `name` means in a message. If there is none, it notes that and `field` is null.
  Slot Find(const std::string& name, const Scope& scope, int line);

 private:
  void ReadMap(const YamlValue& value, const Scope& scope);
  void ReadScalar(const YamlValue& value, Slot slot, int index, const std::string& key);

  Job& job_;
  Path folder_;
  LineNamer place_;
};

}  // namespace octavo
