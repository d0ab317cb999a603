#include "cli/complete.h"

#include "absl/strings/str_split.h"
#include "orchestrator/job/job.h"
#include "orchestrator/job/scalars.h"

namespace octavo {
namespace {

bool HasShortForm(const google::protobuf::Descriptor& message) {
  for (int i = 0; i < message.field_count(); ++i) {
    if (RuleOf(*message.field(i)).bare()) return true;
  }
  return message.FindOneofByName("kind") != nullptr;
}

// The keys of the message that `typed` has reached, each with what may follow it.
std::vector<std::string> JobKeysAt(const std::string& typed) {
  const std::string prefix = typed.substr(0, typed.rfind('.') + 1);
  const google::protobuf::Descriptor* message = pb::JobSpec::descriptor();
  bool in_list = false;
  for (const absl::string_view part : absl::StrSplit(prefix, '.', absl::SkipEmpty())) {
    if (std::exchange(in_list, false)) continue;
    const Field* field = message->FindFieldByName(std::string(part));
    if (field == nullptr || field->message_type() == nullptr) return {};
    in_list = field->is_repeated();
    if (RuleOf(*field).keyed()) field = field->message_type()->field(1);
    if ((message = field->message_type()) == nullptr) return {};
  }
  std::vector<std::string> keys;
  for (int i = 0; !in_list && i < message->field_count(); ++i) {
    const google::protobuf::Descriptor* inner = message->field(i)->message_type();
    const bool has_keys = inner != nullptr && inner->field_count() > 0;
    const std::string key = prefix + KeyOf(*message->field(i));
    if (has_keys) keys.push_back(key + ".");
    if (!has_keys || HasShortForm(*inner)) keys.push_back(key + "=");
  }
  return keys;
}

std::vector<std::string> ValuesOf(const CLI::Option& option, const std::string& typed) {
  if (option.check_lname("set")) return JobKeysAt(typed);
  // CLI11 describes choices as TEXT:{a,b}.
  const std::string type = option.get_type_name();
  if (!type.ends_with('}')) return {};
  return absl::StrSplit(type.substr(type.find('{')), absl::ByAnyChar("{,}"), absl::SkipEmpty());
}

std::vector<std::string> Candidates(const CLI::App& app, const std::vector<std::string>& words) {
  std::vector<std::string> found;
  const CLI::App* scope = &app;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (words.size() > 1 && command->get_name() == words[0]) scope = command;
    if (words.size() == 1 && !command->get_group().empty()) found.push_back(command->get_name());
  }
  for (const CLI::Option* option : scope->get_options()) {
    if (option->get_lnames().empty()) continue;
    if (words.size() > 1 && option->check_name(words.end()[-2]) && option->get_expected_min() > 0)
      return ValuesOf(*option, words.back());
    if (words.back().starts_with('-')) found.push_back("--" + option->get_lnames()[0]);
  }
  return found;
}

}  // namespace

std::vector<std::string> Completions(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty()) return {};
  std::vector<std::string> found = Candidates(app, words);
  std::erase_if(found, [&](const std::string& word) { return !word.starts_with(words.back()); });
  return found;
}

}  // namespace octavo
