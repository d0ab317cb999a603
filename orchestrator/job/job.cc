#include "orchestrator/job/job.h"

#include "absl/strings/str_join.h"

namespace octavo {
namespace {

std::string Above(const std::string& key) {
  const size_t dot = key.rfind('.');
  return dot == std::string::npos ? "" : key.substr(0, dot);
}

std::string LeadingKey(const absl::Status& status) {
  const std::string message(status.message());
  return message.substr(0, message.find_first_of(" :"));
}

}  // namespace

void Job::SetPlace(const std::string& key, const std::string& place) {
  places_.erase(places_.lower_bound(key + "."), places_.lower_bound(key + "/"));
  places_[key] = place;
}

std::string Job::PlaceOf(std::string key) const {
  while (!key.empty() && !places_.contains(key)) key = Above(key);
  return places_.contains(key) ? places_.at(key) : "the job";
}

absl::Status Job::Locate(const absl::Status& status) const {
  const std::string key = LeadingKey(status);
  const bool is_key =
      pb::JobSpec::descriptor()->FindFieldByName(key.substr(0, key.find('.'))) != nullptr;
  return is_key ? At(PlaceOf(key), status) : status;
}

void Job::Complain(const absl::Status& status) {
  if (!status.ok()) Note(LeadingKey(status), std::string(status.message()));
}

void Job::Note(const std::string& key, const std::string& message) {
  if (!Trusts(key)) return;
  problems_.push_back(PlaceOf(key) + ": " + message);
  Distrust(key);
}

bool Job::Trusts(const std::string& key) const {
  const auto under = distrusted_.lower_bound(key + ".");
  if (under != distrusted_.end() && under->starts_with(key + ".")) return false;
  for (std::string above = key; !distrusted_.contains(above); above = Above(above)) {
    if (above.empty()) return true;
  }
  return false;
}

absl::Status Job::Problems() const {
  constexpr size_t kMostShown = 50;
  if (problems_.empty()) return absl::OkStatus();
  const size_t shown = std::min(problems_.size(), kMostShown);
  std::string text = absl::StrJoin(problems_.data(), problems_.data() + shown, "\n");
  if (shown < problems_.size())
    absl::StrAppend(&text, "\nAnd ", problems_.size() - shown, " more.");
  return absl::InvalidArgumentError(text);
}

std::string JoinKey(const std::string& above, const std::string& part) {
  return above.empty() ? part : above + "." + part;
}

const pb::Rule& RuleOf(const google::protobuf::FieldDescriptor& field) {
  return field.options().GetExtension(pb::rule);
}

std::vector<const google::protobuf::FieldDescriptor*> FieldsOf(
    const google::protobuf::Message& message) {
  std::vector<const google::protobuf::FieldDescriptor*> fields(
      message.GetDescriptor()->field_count());
  for (int i = 0; i < std::ssize(fields); ++i) fields[i] = message.GetDescriptor()->field(i);
  return fields;
}

void ForEachMessage(
    google::protobuf::Message& message, const std::string& key,
    const std::function<void(google::protobuf::Message&, const std::string&)>& visit) {
  visit(message, key);
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (const auto* field : FieldsOf(message)) {
    if (field->message_type() == nullptr) continue;
    const std::string inner = JoinKey(key, KeyOf(*field));
    if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        ForEachMessage(*reflection.MutableRepeatedMessage(&message, field, i),
                       absl::StrCat(inner, ".", i), visit);
      }
    } else if (reflection.HasField(message, field)) {
      ForEachMessage(*reflection.MutableMessage(&message, field), inner, visit);
    }
  }
}

}  // namespace octavo
