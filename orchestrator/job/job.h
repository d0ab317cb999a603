// A job, with where each of its keys was written and what is wrong with them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace octavo {

// Keys are dotted paths such as "train.stages.0.steps".
class Job {
 public:
  pb::JobSpec spec;

  // `place` is "file:line" or a flag. It replaces the places of the keys under `key`.
  void SetPlace(const std::string& key, const std::string& place);
  // That of the key, or else of the nearest key above it.
  std::string PlaceOf(std::string key) const;
  // Whether a file or a flag has given that very key.
  bool States(const std::string& key) const { return places_.contains(key); }
  // Puts the place before an error whose message begins with a key.
  absl::Status Locate(const absl::Status& status) const;

  // Notes a problem, unless it may only follow from an earlier one with that key. The text
  // continues a sentence that begins with the key.
  template <class... Args>
  void Complain(const std::string& key, const absl::FormatSpec<Args...>& format,
                const Args&... args) {
    Note(key, (key.empty() ? "The job" : key) + " " + absl::StrFormat(format, args...));
  }
  // The same, for an error whose message begins with a key.
  void Complain(const absl::Status& status);
  // Notes a problem that belongs to no key.
  void Add(std::string problem) { problems_.push_back(std::move(problem)); }
  // Says that a key's value is not what the user meant, for a reason already noted.
  void Distrust(const std::string& key) { distrusted_.insert(key); }
  // Whether nothing at, above or under the key has a problem.
  bool Trusts(const std::string& key) const;
  // All problems, a line each.
  absl::Status Problems() const;

 private:
  void Note(const std::string& key, const std::string& message);

  std::map<std::string, std::string> places_;
  std::set<std::string> distrusted_;
  std::vector<std::string> problems_;
};

std::string JoinKey(const std::string& above, const std::string& part);

// The key that stands for a field.
inline std::string KeyOf(const google::protobuf::FieldDescriptor& field) {
  return std::string(field.name());
}

const pb::Rule& RuleOf(const google::protobuf::FieldDescriptor& field);

// Calls visit(message, its key) for `message` and then for each message in it.
void ForEachMessage(
    google::protobuf::Message& message, const std::string& key,
    const std::function<void(google::protobuf::Message&, const std::string&)>& visit);

std::vector<const google::protobuf::FieldDescriptor*> FieldsOf(
    const google::protobuf::Message& message);

}  // namespace octavo
