#include "orchestrator/job/reader.h"

#include "base/text.h"
#include "formats/hub/hub_name.h"

namespace octavo {
namespace {

std::string Mentioned(const YamlValue& value) {
  if (value.kind == YamlValue::kScalar) return "'" + Shown(value.text) + "'";
  return value.kind == YamlValue::kNull   ? "empty"
         : value.kind == YamlValue::kList ? "a list"
                                          : "a map";
}

// The fields that may be written in a message: its own, and its holder's that may stand inside it.
std::vector<Slot> SlotsIn(const Scope& scope) {
  std::vector<Slot> slots;
  for (const Field* field : FieldsOf(*scope.message)) slots.push_back({&scope, field});
  if (scope.outer == nullptr) return slots;
  for (const Field* field : FieldsOf(*scope.outer->message)) {
    if (RuleOf(*field).inside()) slots.push_back({scope.outer, field});
  }
  return slots;
}

std::vector<std::string> Names(const std::vector<Slot>& slots) {
  std::vector<std::string> names(slots.size());
  std::ranges::transform(slots, names.begin(), [](Slot slot) { return KeyOf(*slot.field); });
  return names;
}

// The key of `message` under which `name` is a key, if there is just one or just one is in use.
std::string HomeOf(const std::string& name, const google::protobuf::Message& message) {
  std::vector<std::string> homes;
  for (const Field* field : FieldsOf(message)) {
    if (field->message_type() == nullptr || field->message_type()->FindFieldByName(name) == nullptr)
      continue;
    if (field->containing_oneof() != nullptr && message.GetReflection()->HasField(message, field))
      return KeyOf(*field);
    homes.push_back(KeyOf(*field));
  }
  return homes.size() == 1 ? homes[0] : "";
}

// The field whose entries a map written in place of a whole message holds, or null.
const Field* BareEntries(const YamlValue& map, const google::protobuf::Message& message) {
  if (map.items.size() == 1 &&
      message.GetDescriptor()->FindFieldByName(map.items[0].key) != nullptr)
    return nullptr;
  for (const Field* field : FieldsOf(message)) {
    if (RuleOf(*field).bare() && RuleOf(*field).keyed()) return field;
  }
  return nullptr;
}

// The field that a value written in place of a whole message goes to, or null.
const Field* BareField(const YamlValue& value, const google::protobuf::Message& message) {
  const Field* first = nullptr;
  for (const Field* field : FieldsOf(message)) {
    if (!RuleOf(*field).bare() || RuleOf(*field).keyed()) continue;
    if (first == nullptr) first = field;
    const bool list_of_names = field->is_repeated() && field->cpp_type() == Field::CPPTYPE_STRING;
    if (value.kind == YamlValue::kList ? field->is_repeated()
                                       : !list_of_names && ParseScalar(value.text, *field).ok()) {
      return field;
    }
  }
  return first;
}

// An empty value leaves a key out, but "- flatten:" chooses a kind.
bool ChoosesWhenEmpty(const Field& field) {
  return field.message_type() != nullptr && field.containing_oneof() != nullptr &&
         field.containing_oneof()->name() == "kind";
}

}  // namespace

google::protobuf::Message& LastEntry(Slot slot, const std::string& name) {
  google::protobuf::Message* holder = slot.scope->message;
  const google::protobuf::Reflection& reflection = *holder->GetReflection();
  const Field& key = *slot.field->message_type()->field(0);
  const int size = reflection.FieldSize(*holder, slot.field);
  for (int i = 0; i < size; ++i) {
    if (GetScalar(reflection.GetRepeatedMessage(*holder, slot.field, i), key, 0) != Scalar(name))
      continue;
    if (i + 1 == size) return *reflection.MutableRepeatedMessage(holder, slot.field, i);
    reflection.SwapElements(holder, slot.field, i, i + 1);
  }
  google::protobuf::Message& entry = *reflection.AddMessage(holder, slot.field);
  SetScalar(entry, key, 0, name);
  return entry;
}

Slot JobReader::Find(const std::string& name, const Scope& scope, int line) {
  const std::vector<Slot> slots = SlotsIn(scope);
  for (const Slot slot : slots) {
    if (KeyOf(*slot.field) == name) return slot;
  }
  const std::string key = JoinKey(scope.key, Shown(name));
  const bool joined = name.find_first_of(":=") != std::string::npos;
  job_.SetPlace(key, place_(line));
  if (const std::string home = HomeOf(name, *scope.message); !home.empty()) {
    job_.Complain(key, "is not a key here. Put it under '%s'.", home);
    job_.Distrust(JoinKey(scope.key, home));
    return {&scope, nullptr};
  }
  job_.Complain(key, "is not a key. %s",
                joined          ? "Write 'key: value', with a space after the colon."
                : slots.empty() ? scope.key + " has no settings."
                                : Suggestion(name, Names(slots)));
  if (const auto meant = Nearest(name, Names(slots))) job_.Distrust(JoinKey(scope.key, *meant));
  return {&scope, nullptr};
}

void JobReader::ReadMessage(const YamlValue& value, const Scope& scope) {
  if (value.kind == YamlValue::kNull) return;
  if (value.kind == YamlValue::kMap) {
    const Field* entries = BareEntries(value, *scope.message);
    return entries != nullptr ? ReadField(value, {&scope, entries}) : ReadMap(value, scope);
  }
  if (const Field* bare = BareField(value, *scope.message)) return ReadField(value, {&scope, bare});
  if (value.kind == YamlValue::kScalar &&
      scope.message->GetDescriptor()->FindOneofByName("kind") != nullptr) {
    return ReadMap({.items = {{.key = value.text, .line = value.line}}}, scope);
  }
  job_.Complain(scope.key, "is %s, but must be a map with the keys %s.", Mentioned(value),
                Listed(Names(SlotsIn(scope))));
}

void JobReader::ReadMap(const YamlValue& value, const Scope& scope) {
  std::map<const Field*, int> lines;
  for (const YamlValue& item : value.items) {
    const Slot slot = Find(item.key, scope, item.line);
    if (slot.field == nullptr) continue;
    const auto* alternatives = slot.field->containing_oneof();
    const Field* rival =
        alternatives == nullptr
            ? nullptr
            : scope.message->GetReflection()->GetOneofFieldDescriptor(*scope.message, alternatives);
    job_.SetPlace(slot.key(), place_(item.line));
    if (!lines.emplace(slot.field, item.line).second) {
      job_.Complain(slot.key(), "is given twice, first on line %d. Remove one.", lines[slot.field]);
    } else if (rival != nullptr &&
               (item.kind != YamlValue::kNull || ChoosesWhenEmpty(*slot.field))) {
      job_.Complain(slot.key(), "cannot stand beside '%s'. Keep one of them.", rival->name());
    } else {
      ReadField(item, slot);
    }
  }
}

void JobReader::ReadField(const YamlValue& value, Slot slot) {
  const Field& field = *slot.field;
  slot.scope->message->GetReflection()->ClearField(slot.scope->message, &field);
  job_.SetPlace(slot.key(), place_(value.line));
  if (value.kind == YamlValue::kNull && !ChoosesWhenEmpty(field)) return;
  if (RuleOf(field).keyed()) {
    if (value.kind != YamlValue::kMap)
      return job_.Complain(slot.key(), "is %s, but must be a map, as in {name: value}.",
                           Mentioned(value));
    std::set<std::string> names;
    for (const YamlValue& item : value.items) {
      ReadEntry(item.key, item, slot);
      if (!names.insert(item.key).second)
        job_.Complain(JoinKey(slot.key(), item.key), "is given twice. Remove one.");
    }
    return;
  }
  if (!field.is_repeated() || value.kind != YamlValue::kList) return ReadItem(value, slot, 0);
  for (const YamlValue& item : value.items) {
    ReadItem(item, slot,
             slot.scope->message->GetReflection()->FieldSize(*slot.scope->message, &field));
  }
}

void JobReader::ReadEntry(const std::string& name, const YamlValue& value, Slot slot) {
  const std::string key = JoinKey(slot.key(), name);
  job_.SetPlace(key, place_(value.line));
  if (!IsUtf8(name))
    return job_.Complain(slot.key(), "has a key that is not UTF-8 text. Save the job as UTF-8.");
  const Scope entry = {&LastEntry(slot, name), key};
  const Field* field = entry.message->GetDescriptor()->field(1);
  entry.message->GetReflection()->ClearField(entry.message, field);
  if (field->message_type() == nullptr) return ReadScalar(value, {&entry, field}, 0, key);
  ReadMessage(value, {entry.message->GetReflection()->MutableMessage(entry.message, field), key});
}

void JobReader::ReadItem(const YamlValue& value, Slot slot, int index) {
  const Field& field = *slot.field;
  const std::string key = field.is_repeated() ? absl::StrCat(slot.key(), ".", index) : slot.key();
  job_.SetPlace(key, place_(value.line));
  if (field.message_type() == nullptr) return ReadScalar(value, slot, index, key);
  google::protobuf::Message* holder = slot.scope->message;
  const google::protobuf::Reflection& reflection = *holder->GetReflection();
  google::protobuf::Message* message =
      !field.is_repeated() ? reflection.MutableMessage(holder, &field)
      : index == reflection.FieldSize(*holder, &field)
          ? reflection.AddMessage(holder, &field)
          : reflection.MutableRepeatedMessage(holder, &field, index);
  message->Clear();
  ReadMessage(value, {message, key, slot.scope});
}

void JobReader::ReadScalar(const YamlValue& value, Slot slot, int index, const std::string& key) {
  const Field& field = *slot.field;
  if (RuleOf(field).tree()) {
    if (value.kind != YamlValue::kMap)
      return job_.Complain(key, "is %s, but must be a map.", Mentioned(value));
    return SetScalar(*slot.scope->message, field, index, JsonText(ToJson(value)));
  }
  absl::StatusOr<Scalar> scalar = value.kind == YamlValue::kScalar
                                      ? ParseScalar(value.text, field)
                                      : BadInput("but must be %s.", Expected(field));
  if (scalar.ok() && RuleOf(field).path() && !(RuleOf(field).hub() && IsHubName(value.text))) {
    const char* home = value.text.starts_with("~/") ? std::getenv("HOME") : nullptr;
    scalar = ParseScalar(
        Absolute(home != nullptr ? Path(home + value.text.substr(1)) : folder_ / value.text),
        field);
  }
  if (!scalar.ok())
    return job_.Complain(key, "is %s, %s", Mentioned(value), scalar.status().message());
  SetScalar(*slot.scope->message, field, index, *scalar);
}

}  // namespace octavo
