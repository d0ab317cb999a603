#include "orchestrator/job/override.h"

#include <span>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "orchestrator/job/reader.h"

namespace octavo {
namespace {

struct Assignment {
  std::vector<std::string> parts = {""};
  std::optional<std::string> value;
};

// Dots and the equals sign do not count within double quotes.
Assignment Split(const std::string& text) {
  Assignment assignment;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && !assignment.value; ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
    } else if (text[i] == '=' && !quoted) {
      assignment.value = text.substr(i + 1);
    } else if (text[i] == '.' && !quoted) {
      assignment.parts.emplace_back();
    } else {
      assignment.parts.back() += text[i];
    }
  }
  return assignment;
}

class Overrider {
 public:
  using Parts = std::span<const std::string>;

  Overrider(Job& job, const std::string& place, const YamlValue& value)
      : job_(job), place_(place), value_(value), reader_(job, "", [place](int) { return place; }) {}

  void InMessage(Parts parts, const Scope& scope) {
    const Slot slot = reader_.Find(parts[0], scope, 0);
    if (slot.field == nullptr) return;
    google::protobuf::Message* message = slot.scope->message;
    const google::protobuf::Reflection& reflection = *message->GetReflection();
    const bool removes = value_.kind == YamlValue::kNull;
    if (parts.size() == 1) {
      job_.SetPlace(slot.key(), place_);
      return removes ? reflection.ClearField(message, slot.field) : reader_.ReadField(value_, slot);
    }
    if (RuleOf(*slot.field).keyed()) return InEntries(parts.subspan(1), slot);
    if (slot.field->is_repeated()) return InList(parts.subspan(1), slot);
    if (slot.field->message_type() == nullptr) return NoKeysUnder(slot.key());
    if (!reflection.HasField(*message, slot.field)) {
      if (removes) return;
      job_.SetPlace(slot.key(), place_);
    }
    InMessage(parts.subspan(1),
              {reflection.MutableMessage(message, slot.field), slot.key(), slot.scope});
  }

 private:
  void InEntries(Parts parts, Slot slot) {
    const std::string key = JoinKey(slot.key(), parts[0]);
    if (parts.size() == 1 && value_.kind != YamlValue::kNull)
      return reader_.ReadEntry(parts[0], value_, slot);
    google::protobuf::Message& entry = LastEntry(slot, parts[0]);
    if (parts.size() == 1)
      return slot.scope->message->GetReflection()->RemoveLast(slot.scope->message, slot.field);
    const Field* field = entry.GetDescriptor()->field(1);
    job_.SetPlace(key, place_);
    if (field->message_type() == nullptr)
      return job_.Complain(key, "has no keys under it. Put a name with dots in double quotes.");
    InMessage(parts.subspan(1), {entry.GetReflection()->MutableMessage(&entry, field), key});
  }

  void InList(Parts parts, Slot slot) {
    google::protobuf::Message* message = slot.scope->message;
    const google::protobuf::Reflection& reflection = *message->GetReflection();
    const int size = reflection.FieldSize(*message, slot.field);
    const bool removes = value_.kind == YamlValue::kNull;
    const bool appends = parts.size() == 1 && parts[0] == "+" && !removes;
    const std::string key = JoinKey(slot.key(), parts[0]);
    int index = size;
    if (!appends && (!absl::SimpleAtoi(parts[0], &index) || index < 0 || index >= size)) {
      job_.SetPlace(key, place_);
      return job_.Complain(
          key, "does not exist: the list has %s, counted from 0. Append one with %s.+=VALUE.",
          Counted(size, "item"), slot.key());
    }
    if (parts.size() > 1) {
      if (slot.field->message_type() == nullptr) return NoKeysUnder(key);
      return InMessage(
          parts.subspan(1),
          {reflection.MutableRepeatedMessage(message, slot.field, index), key, slot.scope});
    }
    if (!removes) return reader_.ReadItem(value_, slot, index);
    for (int i = index; i + 1 < size; ++i) {
      reflection.SwapElements(message, slot.field, i, i + 1);
      job_.SetPlace(absl::StrCat(slot.key(), ".", i),
                    job_.PlaceOf(absl::StrCat(slot.key(), ".", i + 1)));
    }
    reflection.RemoveLast(message, slot.field);
  }

  void NoKeysUnder(const std::string& key) {
    job_.SetPlace(key, place_);
    job_.Complain(key, "is one value, with no keys under it. Write %s=VALUE.", key);
  }

  Job& job_;
  const std::string& place_;
  const YamlValue& value_;
  JobReader reader_;
};

}  // namespace

void Override(const std::string& assignment, Job& job) {
  const std::string place = "--set " + assignment;
  const Assignment split = Split(assignment);
  if (!split.value || split.value->empty()) {
    return job.Add(place + ": there is no value. Write KEY=VALUE, or KEY=null to remove a key.");
  }
  const absl::StatusOr<YamlValue> value =
      ParseYaml(*split.value, [&](int) { return std::string(place); });
  if (!value.ok()) return job.Add(std::string(value.status().message()));
  Overrider(job, place, *value).InMessage(split.parts, {&job.spec, ""});
}

}  // namespace octavo
